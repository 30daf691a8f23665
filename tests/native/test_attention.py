"""Attention that a model spells out runs as one kernel, and means exactly what it did."""

import math
import zlib

import pytest
import torch
from torch.export import Dim
from torch.nn import functional

from rushlight.compiler.loops.templates.steps import Product
from rushlight.format import kernel_text
from tests.harness import (
    LOWERED_BACKENDS,
    assert_matches,
    check_against_eager,
    compile_and_load,
    steps_of,
    to_numpy,
)

pytestmark = pytest.mark.parametrize("backend", LOWERED_BACKENDS)

CAUSAL = torch.ones(70, 70, dtype=torch.bool).tril()
SCORES = {
    "bare": lambda s, mask, bias: s,
    "scaled and masked": lambda s, mask, bias: (s / 3).masked_fill(mask, -math.inf),
    "softly masked": lambda s, mask, bias: s.masked_fill(mask, -1e9),
    "capped and biased": lambda s, mask, bias: (s / 5).tanh() * 5 + bias * 2 + mask,
    "causal": lambda s, mask, bias: s.where(CAUSAL[: s.shape[-2], : s.shape[-1]], -math.inf),
}


def operands(queries, keys, leading=(2, 3)):
    mask = torch.rand(queries, keys) > 0.6
    mask[1] = True
    shapes = (queries, 19), (keys, 19), (keys, 23)
    return *(torch.randn(*leading, *shape) for shape in shapes), mask, torch.randn(keys)


def attending(score):
    def attend(query, key, value, mask, bias):
        return (score(query @ key.mT, mask, bias).softmax(-1) @ value).relu()

    return attend


@pytest.mark.parametrize("score", SCORES)
def test_any_function_of_the_scores_at_any_size(score, backend, kernels):
    calls = [operands(*sizes) for sizes in ((37, 66), (2, 3), (69, 17))]
    queries, keys = Dim("queries", max=69), Dim("keys", max=69)
    dynamic = {2: queries}, {2: keys}, {2: keys}, {0: queries, 1: keys}, {0: keys}
    model = check_against_eager(
        attending(SCORES[score]), *calls, backend=backend, dynamic_shapes=dynamic
    )
    assert "attend" in steps_of(model)
    assert "product" not in steps_of(model)
    if backend == "native":
        assert {"AttentionByBlock", "AttentionByRow"} <= set(kernels)
        assert Product.__name__ not in kernels


@pytest.mark.parametrize("leading", [(), (5,)])
def test_a_mask_hides_a_key_that_is_not_finite(leading, backend, kernels):
    query, key, value, mask, bias = operands(20, 211, leading)
    key[..., 7, :], mask[:, 7] = math.nan, True
    attend = attending(SCORES["scaled and masked"])
    model = check_against_eager(attend, (query, key, value, mask, bias), backend=backend)
    assert "AttentionByBlock" in kernels if backend == "native" else "attend" in steps_of(model)


def test_only_a_mask_of_flags_hides_a_key_that_is_not_finite_from_torchs_attention(backend):
    def attend(query, key, value, is_seen):
        masks = is_seen, torch.where(is_seen, 0, -math.inf)
        return [functional.scaled_dot_product_attention(query, key, value, x) for x in masks]

    query, key, value, *_ = operands(3, 12, (1, 1))
    inputs = query, key, value, torch.arange(12).view(1, 12) != 7
    model, (unspoilt, _) = compile_and_load(attend, inputs, backend=backend), attend(*inputs)
    key[..., 7, :] = math.nan
    assert_matches(model(*to_numpy(inputs)), [unspoilt, attend(*inputs)[1]])


@pytest.mark.parametrize("is_spelled_out", [False, True])
def test_padding_is_skipped_unless_its_values_are_not_finite(is_spelled_out, backend):
    def attend(query, key, value, is_padding):
        if is_spelled_out:
            return attending(SCORES["scaled and masked"])(query, key, value, is_padding, None)
        return functional.scaled_dot_product_attention(query, key, value, ~is_padding)

    query, key, value, *_ = operands(211, 300, (6, 1))
    is_padding = torch.arange(300) >= torch.tensor([300, 151, 1, 0, 7, 7]).view(6, 1, 1, 1)
    is_padding[..., 3] = True
    value[4, 0, 200, 2], value[5, 0, 299, 22] = math.inf, math.nan
    model = check_against_eager(attend, (query, key, value, is_padding), backend=backend)
    assert "attend" in steps_of(model)
    if backend == "native":
        assert b"seen--" in zlib.decompress(model.program.assets[kernel_text.ASSET])


def test_rounding_does_not_pile_up_over_many_keys(backend):
    """Added in one chain, these values would be off by 2e-4 of their mean."""
    query, key = torch.zeros(9, 8), torch.zeros(20000, 8)
    inputs = query, key, key + 0.1
    model = compile_and_load(
        lambda q, k, v: (q @ k.mT).softmax(-1) @ v, inputs, backend=backend, check=False
    )
    assert model(*to_numpy(inputs)) == pytest.approx(0.1, rel=1e-5)
    assert "attend" in steps_of(model)


def test_operands_broadcast_and_there_may_be_no_keys(backend, kernels):
    def attend(query, key, value, kept):
        return (query @ key[kept].mT).softmax(-1) @ value[:, :, kept]

    shapes = (3, 9, 8), (30, 8), (2, 1, 30, 5)
    calls = [(*map(torch.randn, shapes), torch.rand(30) < share) for share in (0.5, 0)]
    model = check_against_eager(attend, *calls, backend=backend)
    assert "AttentionByBlock" in kernels if backend == "native" else "attend" in steps_of(model)


@pytest.mark.parametrize(
    "attend",
    [
        lambda x: (weights := (x @ x.mT).softmax(-1), weights @ x),
        lambda x: (x @ x.mT).softmax(0) @ x,
        lambda x: (weights := (x @ x.mT).softmax(-1)) @ x + weights,
    ],
    ids=["returned", "another axis", "added"],
)
def test_weights_that_must_exist_are_not_fused_away(attend, backend, kernels):
    model = check_against_eager(attend, (torch.randn(12, 12),), backend=backend)
    assert steps_of(model).count("product") == 2
    assert backend != "native" or kernels.count("Product") == 2


def test_a_mask_that_layers_share_is_stored_without_its_broadcast_axes(backend):
    def masked(x, padding):
        mask = torch.where(padding.expand(300, 300), -1e9, 0.0).exp()
        return (x + mask).sum(1), (x * mask).sum(0)

    inputs = torch.randn(300, 300), torch.rand(300) > 0.5
    model = check_against_eager(masked, inputs, backend=backend)
    assert model.program.functions[-1].handle.memory.arena_bytes < 9000
