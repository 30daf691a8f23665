from itertools import product

import pytest
import torch
from torch.nn import functional

from rushlight.compiler.ir.symbolic import Symbol, substitute
from rushlight.format.windows import Axis

AXES = [
    Axis(kernel, stride, dilation, padding, padding)
    for kernel, stride, dilation in product(range(1, 5), range(1, 5), (1, 2))
    for padding in range(kernel // 2 + 1)
]


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_positions_are_those_of_torch_s_pooling(ceil_mode):
    for axis, size in product(AXES, range(1, 10)):
        window = axis.kernel, axis.stride, axis.before, axis.dilation
        try:
            count = functional.max_pool1d(torch.ones(1, size), *window, ceil_mode).shape[-1]
        except RuntimeError:
            count = 0
        assert max(axis.positions(size, ceil_mode), 0) == count, (axis, size)


def test_the_extent_is_that_of_torch_s_transposed_convolution():
    for axis in AXES:
        x, weight = torch.ones(1, 1, 5), torch.ones(1, 1, axis.kernel)
        y = functional.conv_transpose1d(
            x, weight, None, axis.stride, axis.before, 0, 1, axis.dilation
        )
        assert axis.extent(5) == y.shape[-1], axis


def test_uneven_padding_counts_on_both_sides():
    axis = Axis(3, stride=2, before=0, after=1)
    assert (axis.positions(8), axis.extent(4)) == (4, 8)


def test_symbolic_sizes_follow_the_same_rule():
    n = Symbol("n", low=1)
    for axis, size in product(AXES, (8, 9)):
        for rule in (axis.positions, axis.extent, lambda x, a=axis: a.positions(x, ceil_mode=True)):
            assert substitute(rule(n.dim), {n: size}) == rule(size), axis
