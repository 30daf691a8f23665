"""The classes that name an operator's arguments agree with what runs it."""

import inspect
from dataclasses import fields

import pytest
import torch

from rushlight.compiler.ir.graph import Block, Node
from rushlight.compiler.ir.operators import _CLASSES, Convolution, Layer, Linear, Loop, Pad
from rushlight.reference.ops import OPERATORS
from tests.compiler.graphs import tensor

ANNOTATIONS = {
    "Tensor": {"Value", "Operand"},
    "Optional[Tensor]": {"Value | None"},
    "List[Tensor]": {"list[Value]"},
    "List[int]": {"list[Dim]", "list[int]"},
    "int": {"int", "Dim", "DType"},
    "Optional[int]": {"int | None", "Dim | None", "DType | None", "None"},
    "bool": {"bool"},
    "float": {"float", "Operand"},
    "Optional[float]": {"Operand | None"},
    "number": {"Operand"},
    "Optional[number]": {"Operand | None"},
    "Optional[List[int]]": {"list[int] | None"},
    "Optional[bool]": {"None"},
    "Optional[Device]": {"None"},
}


@pytest.mark.parametrize("op", [op for op in _CLASSES if op.startswith("aten::")])
def test_fields_follow_the_schema(op):
    name, _, overload = op.removeprefix("aten::").partition(".")
    schema = getattr(getattr(torch.ops.aten, name), overload or "default")._schema
    for field, argument in zip(fields(_CLASSES[op]), schema.arguments, strict=True):
        assert field.type in ANNOTATIONS[str(argument.type)], field.name


@pytest.mark.parametrize("op", [op for op in _CLASSES if op.startswith("rushlight::")])
def test_fields_of_own_operators_are_the_parameters_in_numpy(op):
    names = [field.name for field in fields(_CLASSES[op])]
    assert names == list(inspect.signature(OPERATORS[op]).parameters)


def test_a_node_is_read_only_as_its_own_class_or_a_base():
    layer = Linear(tensor(2, 3), tensor(4, 3), None)
    node = Node(layer.op, layer.args, [tensor(2, 4)])
    assert Layer.of(node) == Linear.read(node) == layer
    assert Convolution.of(node) is None


def test_a_loop_parts_what_it_carries_from_what_it_stacks():
    first, carried, row = tensor(2), tensor(2), tensor(3)
    node = Node(Loop.op, [4, True, first], [], [Block(results=[False, carried, row])])
    loop = Loop.read(node)
    assert (loop.next_condition, loop.next_values, loop.rows) == (False, [carried], [row])
    assert loop.args == node.args


def test_the_sides_of_a_pad_run_forwards():
    assert Pad(tensor(5, 6, 7), [1, 2, 3, 4], 0).sides == ([0, 3, 1], [0, 4, 2])
