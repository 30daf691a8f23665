"""A graph is decomposed an operator at a time only where no write can be missed."""

import math
from unittest.mock import patch

import pytest
import torch
from torch.export import Dim, ExportedProgram

from tests.harness import check_against_eager


def like_operands(x):
    """Both come from one traced piece."""
    return (x + 1).flatten().exp().sub_((x * 2).flatten().exp()).relu_()


def write_through_the_only_view(x):
    return x.exp().t()[1:].mul_(2) + 1


def other_strides(x):
    return torch.log_softmax(x.t(), 1).reshape(-1), torch.std_mean(x, 0)


def write_through_a_view(x):
    (y := x.exp())[0].mul_(2)
    return y


def write_under_a_view(x):
    row = (y := x.exp()).reshape(-1)
    return y.mul_(2), row


def write_to_a_part(x):
    first, second = (y := x.exp()).chunk(2, 1)
    return first.add_(second), y + 1


def write_to_an_input(x):
    return x.contiguous().add_(1)


def hidden_write_to_an_input(x):
    return x.conj_physical().add_(1)


def write_to_a_given_result(x):
    torch.sin(x, out=(y := x.exp()))
    return y


def write_to_a_diagonal(x):
    torch.einsum("ii->i", (y := x.exp())[:3, :3]).mul_(2)
    return y


def write_through_decomposed_views(x):
    """Their decompositions must be views too."""
    (y := x.exp()).detach().t()[None].transpose(1, 2).squeeze(0).split(2, 1)[0].neg_()
    return y


def write_under_windows(x):
    windows = (y := x.exp()).unfold(1, 2, 2)
    return y.mul_(2), windows + 1


def read_beside_a_write(x):
    return x.exp()[1:].mul_(2).as_strided((2, 4), (4, 1), 0) + 1


def like_numbers(x):
    signs = [x.clone().copysign_(y) for y in (0.0, -0.0, math.nan)]
    return *signs, *(torch.rsub((x > 0).long(), y) for y in (1, 1.0))


PIECEWISE = like_operands, like_numbers, write_through_the_only_view, other_strides
WHOLE = (
    write_through_a_view,
    write_under_a_view,
    write_to_a_part,
    write_through_decomposed_views,
    write_to_a_diagonal,
    write_under_windows,
    read_beside_a_write,
    write_to_an_input,
    hidden_write_to_an_input,
    write_to_a_given_result,
)


@pytest.mark.parametrize("function", [*PIECEWISE, *WHOLE])
def test_the_result_is_eagers(function):
    calls, sizes = [[torch.randn(rows, 4)] for rows in (3, 5)], [{0: Dim("rows", min=3, max=9)}]
    whole = ExportedProgram.run_decompositions
    with patch.object(ExportedProgram, whole.__name__, autospec=True, side_effect=whole) as torchs:
        check_against_eager(function, *calls, backend="reference", dynamic_shapes=sizes)
    assert torchs.called == (function in WHOLE)
