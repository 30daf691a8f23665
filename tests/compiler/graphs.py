"""Small graphs built by hand, and the optimised graph of a model."""

from contextlib import nullcontext

import numpy as np
import torch

from rushlight.compiler import frontend
from rushlight.compiler.ir.graph import Block, Method, Module, Node, Value
from rushlight.compiler.passes.table import GRAPH_PASSES, run_passes
from rushlight.format.program import Tree, TreeKind
from tests.captures import CapturedOnce
from tests.harness import as_module, check_against_eager


def tensor(*shape, dtype="float32", name=""):
    return Value(np.dtype(dtype), shape, name)


def like(op, first, *args):
    """A node whose output has the type of its first operand."""
    return Node(op, [first, *args], [Value(first.dtype, first.shape)])


def module_of(params, nodes, results, symbols=()):
    def leaves(values):
        return tuple(Tree(TreeKind.TENSOR, index=index) for index in range(len(values)))

    names = tuple(f"x{index}" for index in range(len(params)))
    method = Method(
        "forward",
        Block(list(params), list(symbols), list(nodes), list(results)),
        Tree(TreeKind.DICT, leaves(params), names),
        Tree(TreeKind.TUPLE, leaves(results)),
    )
    return Module("test", [method])


class Net(torch.nn.Module):
    """`function(self, *args)`, where each keyword is a submodule or a buffer."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            add = self.add_module if isinstance(part, torch.nn.Module) else self.register_buffer
            add(name, part)

    def forward(self, *args):
        return self.function(self, *args)


def captured(source, args=(), check=False):
    options = {"dynamic_shapes": None, "context": None, "check": check}
    with source.in_use() if isinstance(source, CapturedOnce) else nullcontext():
        return frontend.capture(as_module(source), args, None, **options)


def optimised(source, args=(), disable=()):
    """The body of the first method, after the graph passes."""
    module = captured(source, args).module
    run_passes(module, GRAPH_PASSES, frozenset(disable))
    return module.methods[0].body


def operators(model):
    """What a loaded model's bytecode calls, in order, by short names such as "add"."""
    names = [
        function.operators[instruction.x].name
        for function in model.program.functions
        for instruction in function.instructions
        if instruction.opcode.name == "OP"
    ]
    return [name.partition("::")[2].partition(".")[0] for name in names]


def checked_operators(source, *args, disable=()):
    """Holds the model to eager, and gives the operators that were left to run."""
    return operators(check_against_eager(source, args, backend="reference", disable=disable))


def weight_bytes(model):
    return sum(weight.stored.nbytes for weight in model.program.weights)
