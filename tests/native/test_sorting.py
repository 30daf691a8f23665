"""Rows long enough for every path of the sort, against eager's exact answers."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.harness import LOWERED_BACKENDS, compile_program, load_on

ROWS, LENGTH = torch.export.Dim("rows"), torch.export.Dim("length", min=3)


def orderings(x):
    return [
        *(x.sort(stable=True), x.sort(stable=True, descending=True), x.median(1), x.nanmedian(1)),
        *(x.cummax(1), x.cummin(1), x.cummax(0)),
    ]


def selections(x):
    length = x.shape[1]
    return [x.topk(3), x.topk(length // 3, largest=False), x.kthvalue(length - 2)]


def selections_by_sorting(x):
    """Where eager may choose any of several equal values, its stable sort says which."""
    up, down = x.sort(stable=True), x.sort(stable=True, descending=True)
    length = x.shape[1]
    parts = (down, slice(3)), (up, slice(length // 3)), (up, length - 3)
    return [[result[:, part] for result in ordered] for ordered, part in parts]


def awkward_rows(length, dtype):
    random, steps = np.random.default_rng(length), np.arange(length)
    bits = np.dtype(f"i{dtype.itemsize}")
    ends = np.iinfo(bits)
    any_bits = random.integers(ends.min, ends.max, length, bits, endpoint=True)
    edges = np.array([0, 1, -1, ends.min, ends.max], bits).view(dtype)
    if dtype.kind == "f":
        edges = np.append(edges, np.array([np.inf, -np.inf], dtype))
    rows = [
        *(random.normal(0, 1000, length), random.integers(-3, 4, length)),
        *(steps, -steps, 0 * steps, np.minimum(steps, length - steps)),
        *(any_bits.view(dtype), random.choice(edges, length)),
        (any_bits >> random.integers(0, ends.bits, length).astype(bits)).view(dtype),  # many passes
    ]
    return np.stack([row.astype(dtype) for row in rows])


def assert_same(actual, expected):
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        np.testing.assert_array_equal(got, wanted.numpy(), strict=True)
        np.testing.assert_array_equal(np.signbit(got), np.signbit(wanted.numpy()))


@pytest.fixture(scope="module", params=["float32", "float64", "int64"])
def models(request):
    dtype = np.dtype(request.param)
    example = torch.from_numpy(awkward_rows(30, dtype))
    program = compile_program(
        lambda x: orderings(x) + selections(x), [example], dynamic_shapes=[(ROWS, LENGTH)]
    )
    return dtype, [load_on(tier, program, threads=3) for tier in LOWERED_BACKENDS]


def assert_orders(models, x):
    tensor = torch.from_numpy(x)
    for model in models:
        assert_same(model(x), orderings(tensor) + selections_by_sorting(tensor))


@pytest.mark.parametrize("length", [6, 24, 25, 255, 256, 1000, 70_001])
def test_order_ties_and_nan_are_eagers(models, length):
    dtype, tiers = models
    assert_orders(tiers, awkward_rows(length, dtype))


def test_a_selection_recovers_from_a_misleading_sample(models):
    """Of so many rows, some have samples that miss the wanted rank, on either side."""
    dtype, tiers = models
    assert_orders(tiers, np.random.default_rng(0).normal(0, 1000, (3000, 256)).astype(dtype))
