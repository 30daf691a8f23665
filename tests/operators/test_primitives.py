"""The NumPy operators, called as bytecode calls them."""

import inspect
import math

import numpy as np
import pytest
import torch

from rushlight import ExecutionError
from rushlight.compiler.frontend.decompositions import decomposition_table
from rushlight.format.dtypes import CODE_OF_DTYPE, INT32
from rushlight.reference.ops import OPERATORS


def aten(name, *arguments):
    return OPERATORS[name if "::" in name else f"aten::{name}"](*arguments)


def test_every_operator_takes_the_arguments_of_its_schema():
    for name, implementation in OPERATORS.items():
        if not name.startswith("rushlight::"):
            base, _, overload = name.partition(".")
            arguments = torch._C._get_schema(base, overload).arguments
            assert inspect.signature(implementation).bind(*arguments), name


def test_the_decomposition_table_is_a_fresh_copy():
    decomposition_table().clear()
    assert torch.ops.aten.silu.default in decomposition_table()
    assert torch.ops.aten.linear.default not in decomposition_table()


def test_size_arithmetic_is_pythons():
    names = "add.int", "mul.int", "floordiv.int", "remainder.int", "prim::min.int", "prim::max.int"
    assert [aten(name, -7, 2) for name in names] == [-5, -14, -4, 1, -7, 2]
    assert aten("size.int", np.zeros((2, 3)), -1) == 3
    with pytest.raises(ExecutionError, match="division by zero"):
        aten("remainder.int", 7, 0)


def test_only_one_element_becomes_a_number():
    assert aten("Bool.Tensor", np.array([[2.0]])) is True
    assert type(aten("_local_scalar_dense", np.array(2, np.int8))) is int
    with pytest.raises(ExecutionError, match=r"shape \(2,\)"):
        aten("Bool.Tensor", np.ones(2))


def test_empty_takes_a_scalar_type_code_and_clone_copies():
    empty = aten("empty.memory_format", (2, 0), CODE_OF_DTYPE[INT32], None, None, None, None)
    assert (empty.shape, empty.dtype) == ((2, 0), INT32)
    x = np.ones(3)
    assert not np.shares_memory(aten("clone", x, None), x)


def test_copy_broadcasts_and_converts_into_a_fresh_array():
    x = np.zeros((2, 2), np.int32)
    assert aten("copy", x, np.array([1.9, -2.9]), False).tolist() == [[1, -2], [1, -2]]
    assert not x.any()


def test_dropout_drops_only_in_training():
    x = np.ones(1000, np.float32)
    assert (aten("dropout", x, 0.75, False) == 1).all()
    assert set(aten("dropout", x, 0.75, True).tolist()) == {0, 4}


def test_set_row_writes_one_row_in_place():
    stack = np.zeros((3, 2))
    aten("rushlight::set_row", stack, 1, np.array([5.0, 6]))
    assert stack.tolist() == [[0, 0], [5, 6], [0, 0]]


def test_check_indices_names_the_index_and_the_bound():
    aten("rushlight::check_indices", np.array([-3, 2]), 3, True)
    with pytest.raises(ExecutionError, match=r"index -3 .* size 3"):
        aten("rushlight::check_indices", np.array([2, -3]), 3, False)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("index_put_", lambda index: ([index], np.array([5.0, 6]), False), [5, 1, 6]),
        ("index_put_", lambda index: ([index], np.array(5.0), True), [6, 1, 6]),
        ("scatter_.src", lambda index: (0, index, np.array([5.0, 6])), [5, 1, 6]),
        ("scatter_.value", lambda index: (0, index, 5), [5, 1, 5]),
        ("scatter_add_", lambda index: (0, index, np.array([5.0, 6])), [6, 1, 7]),
    ],
)
def test_a_write_happens_in_place_or_not_at_all(name, arguments, expected):
    whole = np.ones((3, 2))
    column = aten("select.int", whole, 1, 0)
    with pytest.raises(ExecutionError, match=r"index 3 .* size 3"):
        aten(name, column, *arguments(np.array([0, 3])))
    assert (whole == 1).all()
    assert aten(name, column, *arguments(np.array([0, 2]))) is column
    assert whole.T.tolist() == [expected, [1, 1, 1]]


def test_copy_writes_through_a_view_of_one_element():
    whole = np.zeros(3, np.int32)
    aten("copy_", aten("select.int", whole, 0, -1), np.array(2.9), False)
    assert whole.tolist() == [0, 0, 2]


@pytest.mark.parametrize(("stride", "offset"), [([2], 0), ([1], 2), ([-1], 0), ([1], -1)])
def test_as_strided_stays_inside_its_operand(stride, offset):
    with pytest.raises(ExecutionError, match="has 4"):
        aten("as_strided", np.zeros(4), [3], stride, offset)


@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_the_error_functions_are_accurate_in_float64(name):
    x = np.concatenate([np.linspace(-6, 26, 4001), np.logspace(-300, 0, 301)])
    np.testing.assert_allclose(aten(name, x), [getattr(math, name)(v) for v in x], rtol=2e-13)
