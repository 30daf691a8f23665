"""Faults that showed as a kernel's stray access, and the check that finds them."""

from contextlib import nullcontext

import pytest
import torch
from torch.export import Dim

import rushlight
from rushlight.compiler.loops.context import Context
from tests.harness import BACKENDS, PARTIAL_BACKENDS, check_against_eager
from tests.random_graphs.access import STRAY_ACCESS, checking_accesses

SHAPES = ({0: Dim("n")}, None)


def constant_along_an_axis(x, row):
    limit = torch.exp(torch.ones_like(x))
    counted = torch.full_like(x, x.shape[0]).cos()
    spread = row.tanh().expand(x.shape[0], 3).sigmoid()
    first = x.gather(0, torch.zeros_like(x, dtype=torch.int64))
    return (
        torch.where(x > limit, limit, x),
        (counted * x).sum() + counted.sum(),
        (spread * x[:, None]).sum(0) + spread.sum(0),
        spread.sum(1, keepdim=True).T * row[:, None],
        (first * x).sum(),
    )


@pytest.mark.parametrize("backend", [*BACKENDS, *PARTIAL_BACKENDS], indirect=True)
def test_a_value_that_is_constant_along_a_dynamic_axis(backend):
    inputs = [torch.zeros(8), torch.tensor([0, 0.7, 2, 5]), *map(torch.rand, (100_000, 1, 0))]
    calls = [(x, torch.randn(3)) for x in inputs]
    with checking_accesses() if backend == "native" else nullcontext():
        check_against_eager(constant_along_an_axis, *calls, backend=backend, dynamic_shapes=SHAPES)


def test_the_check_finds_a_buffer_that_is_one_element_short(monkeypatch):
    def allocate_too_little(self, *arguments):
        field = allocate(self, *arguments)
        field.buffer.count -= 1
        return field

    allocate = Context.allocate
    monkeypatch.setattr(Context, "allocate", allocate_too_little)
    with checking_accesses(), pytest.raises(rushlight.ExecutionError, match=STRAY_ACCESS):
        check_against_eager(lambda x: x.cumsum(0).sum(), (torch.ones(16),), backend="native")
