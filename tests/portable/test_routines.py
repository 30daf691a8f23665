"""Nests at the sizes where the core changes its way: one element, a part of a group, many areas."""

import math

import pytest
import torch
from torch.export import Dim
from torch.nn import functional as F

from rushlight.format.routines import disassemble
from tests.harness import check_against_eager, compile_program, steps_of

SIZES = [(5, 7), (3, 2049), (2100, 3), (37, 64), (1, 1), (1, 33), (70, 1)]
EMPTY = [(0, 4), (4, 0)]
BOTH_AXES = {0: Dim.AUTO, 1: Dim.AUTO}


def check(function, sizes, make=lambda size: (torch.randn(size),)):
    calls = list(map(make, sizes))
    shapes = (BOTH_AXES,) * len(calls[0])
    return check_against_eager(function, *calls, backend="portable", dynamic_shapes=shapes)


def test_reductions_in_each_direction():
    def reduced(x):
        centred = (x - x.mean(1, keepdim=True)) * x.amax(0)
        return x.amin(1), x.argmax(0), x.argmin(), x.softmax(0), x.log_softmax(1), centred

    check(reduced, SIZES)


def test_sums_truths_and_scans_of_any_size():
    def totals(x):
        spread = x[:, :1].sum(1, keepdim=True).expand_as(x)
        scans = x.cumsum(0), x.cumsum(1), (x > 0).cumsum(1), spread.cumsum(1)
        return x.sum(0), x.sum(1), (x > 2).any(1), (x > -2).all(0), *scans

    check(totals, SIZES)
    check(lambda x: (x.sum(0), x.sum(1), (x > 0).all(0), x.cumsum(1)), [SIZES[0], *EMPTY])


def test_reductions_and_loads_under_branches():
    def joined(x):
        beside = torch.cat([x.sum(1, keepdim=True), x, x.amax(1, keepdim=True)], 1)
        padded = F.pad(x, (2, 1, 1, 2), value=-1.0)
        return beside, padded.amax(0), x.tril().sum(1), x.flip(0, 1).roll(2, 1).softmax(1)

    check(joined, SIZES[:4])


def test_scatters_that_meet_at_one_place():
    def scattered(x, places):
        row, column = places % x.shape[0], places % x.shape[1]
        return (
            x.scatter_add(0, row, x),
            x.scatter_reduce(1, column, 2 * x, "amax"),
            x.scatter(1, column, x + 1),
            (x > 0).scatter_add(1, column, x > 1),
            places.to(torch.int8).scatter_add(1, column, 50 * places.to(torch.int8)),
        )

    check(scattered, SIZES, lambda size: (torch.randn(size), torch.randint(3, size)))


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32], ids=str)
def test_narrow_integers_wrap_at_each_step(dtype):
    def wrapped(x, y):
        totals = x.sum(1, dtype=dtype), x.prod(0, dtype=dtype), x.cumsum(1, dtype=dtype)
        return (x * y).float(), (x * y) // 3, (x + y) > y, x << (y & 7), -x, *totals

    check(wrapped, SIZES[:4], lambda size: (*(torch.randint(1 << 40, (2, *size)) | 1).to(dtype),))


def test_writes_that_overlap_what_they_read():
    def shifted(x):
        x[1:] = x[:-1].clone()
        x[:, 1:] += x[:, :-1].clone()
        x -= x.mean(1, keepdim=True)
        return x.copy_(x.flip(1)).sum(0)

    check(shifted, SIZES[:4])


def test_a_size_that_only_one_branch_finds():
    def chosen(x):
        return torch.cond(x.sum() > 0, lambda x: x[x > 0].sum(), lambda x: x.amax(), (x,))

    calls = [(torch.randn(3000) + shift,) for shift in (-1, 1, -1)]
    check_against_eager(chosen, *calls, backend="portable")


def test_epilogues_that_are_not_plain_on_products_of_awkward_sizes():
    def products(a, b):
        return [
            *((a @ b) + a[:, :1], (a @ (b + 1)) * b.amax(0), (a.flip(0) @ b).T + 1),
            *((a.flip(1) @ b).clamp(1, -1), a[:1].expand(9, -1) @ b),
        ]

    sizes = (5, 6, 7), (3, 40, 2100), (300, 3, 2), (1, 1, 1), (7, 2500, 17)
    model = check(products, sizes, lambda size: (torch.randn(size[:2]), torch.randn(size[1:])))
    assert steps_of(model).count("product") == 5


def test_clamps_keep_nan_and_the_sign_of_zero():
    def inverted(x):
        return 1 / x.relu(), 1 / x.clamp(max=0), 1 / F.relu6(x), x.clamp(min=math.nan)

    x = torch.tensor([0.0, 1, -1, math.nan, math.inf] * 8)
    check_against_eager(inverted, (x,), backend="portable")


@pytest.mark.parametrize(
    "function", [torch.sum, lambda x: x.view(-1, 2).sum(0), lambda x: x.view(2, -1).softmax(1)]
)
def test_the_blocks_of_a_long_sum_do_not_each_visit_every_term(function):
    """A loop covers the ranges of all the elements in its area, so each range begins at zero."""
    steps, _ = compile_program(function, (torch.ones(600_000),), backend="portable").file.functions
    routines = [[*disassemble(x)] for x in steps.constants if isinstance(x, bytes)]
    starts = [
        lines[int(line.partition("start=%")[2].partition(",")[0])]
        for lines in routines
        for line in lines
        if "= loop " in line
    ]
    assert len(starts) >= 2
    assert all(start.endswith("= constant 0") for start in starts)
