"""Runs a method in eager PyTorch, for the self-check to compare with."""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from rushlight.compiler.capture import Example
from rushlight.compiler.frontend.entry import Entry
from rushlight.compiler.frontend.exporting import summarize
from rushlight.compiler.frontend.fx import all_nodes, placeholders, stored_value
from rushlight.compiler.frontend.snapshot import preserved
from rushlight.compiler.frontend.tensors import to_array
from rushlight.compiler.frontend.trees import fill
from rushlight.compiler.frontend.weights import Weights
from rushlight.compiler.ir.graph import Method
from rushlight.errors import CompileError
from rushlight.format.dtypes import Array
from rushlight.format.program import Tree


def record_example(
    entry: Entry, program: ExportedProgram, method: Method, weights: Weights
) -> Example:
    assert entry.example is not None
    module = entry.program.module() if entry.module is None else entry.module
    states = weights.states(program)
    call = entry.example.copy()
    leaves = call.leaves
    with preserved(module, [stored_value(program, name) for name in states]):
        try:
            result = module(*call.args, **call.kwargs)
        except Exception as error:
            raise CompileError(
                f"The method {entry.name!r} fails on its example inputs in eager PyTorch. "
                f"{summarize(error)}\nGive inputs that it accepts, or pass check=False."
            ) from error
        return Example(
            entry.name,
            _arrays(method.arguments, entry.example.leaves),
            _arrays(method.result, pytree.tree_leaves(result)),
            _arrays(method.arguments, leaves),
            {
                state.name: to_array(operator.attrgetter(name)(module))
                for name, state in states.items()
            },
            narrowest_float(program),
        )


def record_intermediates(entry: Entry, program: ExportedProgram) -> dict[str, Array]:
    """The graph has been made functional, so running it changes nothing."""
    assert entry.example is not None
    given = iter(entry.example.copy().leaves)
    inputs = [
        next(given) if spec.kind == InputKind.USER_INPUT else stored_value(program, spec.target)
        for spec in program.graph_signature.input_specs
    ]
    interpreter = torch.fx.Interpreter(program.graph_module, garbage_collect_values=False)
    interpreter.run(*inputs)
    return {
        node.name: to_array(value)
        for node, value in interpreter.env.items()
        if node.op == "call_function" and isinstance(value, torch.Tensor)
    }


def narrowest_float(program: ExportedProgram) -> str:
    fakes = [node.meta.get("val") for node in (*placeholders(program.graph), *all_nodes(program))]
    dtypes = {fake.dtype for fake in fakes if isinstance(fake, torch.Tensor)}
    narrow = (name for name in ("bfloat16", "float16") if getattr(torch, name) in dtypes)
    return next(narrow, "float32")


def _arrays(tree: Tree, leaves: Iterable[Any]) -> Any:
    return fill(tree, (to_array(x) if isinstance(x, torch.Tensor) else x for x in leaves))
