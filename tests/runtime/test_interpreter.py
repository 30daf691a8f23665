import numpy as np
import pytest

from rushlight import ExecutionError, FileError
from rushlight.format.layouts import Panels
from rushlight.format.program import Weight, WeightRef
from rushlight.reference.ops import OPERATORS
from tests.runtime.assembly import (
    ADD,
    MUL,
    floats,
    function,
    loaded,
    method,
    program,
    signature,
    tensor,
)

X = tensor("x", 2)
UNARY = method(signature([X], [X]))


@pytest.mark.parametrize(("start", "expected"), [(1, 1 + 0 + 1 + 2 + 3), (0, 0)])
def test_a_loop_counts_its_trips_and_may_make_none(start, expected):
    code = function(
        1,
        1,
        *[("STORE", 1), ("LOADC", 0), ("LOADC", 4)],
        *[("LOAD", 1), ("OP", "aten::Bool.Tensor", 1, 1), ("MOVE", 1)],
        ("LOOP", 8, 3),
        *[("STOREN", 1, 2), ("LOADC", True), ("MOVE", 2), ("MOVE", 1), ("LOADC", 1), ADD],
        ("JMP", -7),
    )
    scalar = tensor("x")
    result = loaded(program([method(signature([scalar], [scalar]))], [code]))(start)
    assert type(result) is np.ndarray
    assert result == expected


def test_a_branch_calls_a_function_and_sizes_are_not_counted():
    outer = function(
        2,
        1,
        *[("LOADC", 2), ("OP", "aten::remainder.int", 2, 1), ("JF", 2), ("CALL", 1)],
    )
    double = function(1, 1, ("LOADC", 2), MUL)
    x = tensor("x", "n")
    model = loaded(program([method(signature([x], [x], n=(0, None)))], [outer, double]))
    assert model(floats(1, 2)).tolist() == [1, 2]
    assert model(floats(1, 2, 3)).tolist() == [2, 4, 6]
    assert model.region_calls == {"reference": 1}


def test_lists_pack_and_unpack_in_order():
    code = function(2, 1, ("LIST_CONSTRUCT", 0, 2), ("LIST_UNPACK", 2), "DROP")
    model = loaded(program([method(signature([X, tensor("y", 2)], [X]))], [code]))
    assert model(floats(1, 2), floats(3, 4)).tolist() == [1, 2]


def test_a_packed_weight_is_converted_once_for_all_clones(monkeypatch):
    matrix = np.arange(6, dtype=np.float32).reshape(3, 2)
    conversions = []
    unpack = Panels.unpack
    monkeypatch.setattr(Panels, "unpack", lambda *a: conversions.append(1) or unpack(*a))
    model = loaded(
        program(
            [method(signature([], [tensor("w", 3, 2)]))],
            [function(0, 1, ("LOADC", WeightRef(0)))],
            weights=(Weight("w", (3, 2), Panels().pack(matrix), Panels()),),
        )
    )
    assert not conversions
    model()[:] = -1
    np.testing.assert_array_equal(model.clone()(), matrix)
    assert len(conversions) == 1


@pytest.mark.filterwarnings("error")
def test_overflow_is_silent_as_in_pytorch():
    model = loaded(program([UNARY], [function(1, 1, ("LOADC", 1e30), MUL)]))
    with np.errstate(all="raise"):
        assert np.isinf(model(floats(1e30, 1e30))).all()


@pytest.mark.parametrize("kind", [ExecutionError, IndexError, ValueError, MemoryError])
def test_a_failure_names_the_operator_and_its_origin_once(monkeypatch, kind):
    def fail(x):
        raise kind("no good")

    monkeypatch.setitem(OPERATORS, "aten::neg", fail)
    inner = function(1, 1, ("OP", "aten::neg", 1, 1), origins=("head (net.py:7)", ""))
    with pytest.raises(ExecutionError) as failure:
        loaded(program([UNARY], [function(1, 1, ("CALL", 1)), inner]))(floats(1, 2))
    assert str(failure.value) == "aten::neg failed in head (net.py:7): no good"


def test_missing_operators_are_listed_together_at_load():
    code = function(1, 1, ("OP", "aten::novel", 1, 1), ("OP", "rushlight::newer", 1, 1))
    with pytest.raises(FileError, match="aten::novel, rushlight::newer"):
        loaded(program([UNARY], [code]))
