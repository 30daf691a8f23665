"""Calls torch.export and its decompositions, and explains their failures."""

import inspect
import io
import logging
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram

from rushlight.compiler.frontend.attributes import trace_faithfully
from rushlight.compiler.frontend.decompositions import decomposition_table
from rushlight.compiler.frontend.decompositions.random import attention_decompositions
from rushlight.compiler.frontend.decompositions.registry import Decompositions
from rushlight.compiler.frontend.exported.declared import declarations
from rushlight.compiler.frontend.exported.entry import Call, Entry
from rushlight.compiler.frontend.exported.fakes import expr_of
from rushlight.compiler.frontend.exported.fx import input_nodes, stored_value, user_inputs
from rushlight.compiler.frontend.exported.origins import recording_helper_frames, user_frame
from rushlight.compiler.frontend.exported.resizing import at_other_sizes, enlarge, shapes_of
from rushlight.compiler.frontend.exported.tensors import check_tensor
from rushlight.compiler.frontend.exported.weights import refuse_shared_buffers
from rushlight.compiler.frontend.exporting.piecewise import decompose_piecewise
from rushlight.compiler.frontend.exporting.preparation import prepared
from rushlight.compiler.frontend.exporting.repeats import Repeats
from rushlight.compiler.frontend.exporting.repeats.expansion import expand_repeats
from rushlight.compiler.frontend.exporting.repeats.marks import RepeatError
from rushlight.compiler.frontend.exporting.shortcuts import taking_shortcuts
from rushlight.compiler.frontend.exporting.tracing import decomposing_sizes, exporting_sizes
from rushlight.compiler.frontend.importing import recurrent
from rushlight.compiler.frontend.libraries import library_decompositions
from rushlight.compiler.frontend.stand_ins import standing_in
from rushlight.errors import CompileError

_REMEDIES = {
    "data-dependent": "Python code cannot branch on a tensor's values. Use torch.cond, "
    "torch.while_loop or torch.where, or state what is known with torch._check.",
    "Constraints violated": "The model does not allow the sizes that dynamic_shapes declares. "
    "Narrow them, or use Dim.AUTO.",
    "dynamic_shapes": "Give dynamic_shapes one entry for each argument, as torch.export takes it.",
    "cache_utils": "A transformers cache cannot be returned. Set model.config.use_cache = False.",
    "is not functional": "A branch or a loop body cannot change a tensor in place. Return the new "
    "value, and write it afterwards.",
    "register_buffer": "Keep each tensor that the model changes in a buffer.",
}
_GENERAL_REMEDY = "Check that the model runs on the example inputs and that torch.export takes it."
_SUMMARY_LINES = 6


@contextmanager
def quietly() -> Iterator[None]:
    """Hides torch's warnings about its own insides, and the graphs that it prints on failure."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def export(module: torch.nn.Module, call: Call, dynamic_shapes: object) -> Entry:
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        check_tensor(tensor, f"The model's tensor {name!r}")
    call = _in_signature_order(module, call)
    declared = declarations(module, call, dynamic_shapes)
    trace = partial(_trace, module, dynamic_shapes=dynamic_shapes)

    traced = enlarge(call, declared, automatic=False)
    generous = enlarge(call, declared, automatic=True)
    if shapes_of(generous) != shapes_of(traced):
        # An axis of size 1 that is marked Dim.AUTO may be dynamic, or may be there to broadcast.
        with suppress(CompileError):
            if _accepts(program := trace(generous), call):
                return Entry("forward", program, call, module, declared, trace)
    try:
        return Entry("forward", trace(traced), call, module, declared, trace)
    except CompileError as error:
        if shapes_of(traced) == shapes_of(call):
            raise
        raise CompileError(
            f"{error}\nExport cannot trace a dynamic dimension of size 0 or 1, so the example "
            "was repeated along it. Give an example in which each has a size of 2 or more."
        ) from error.__cause__


def decompose(program: ExportedProgram) -> ExportedProgram:
    """The program made functional, and reduced to the operators that Rushlight implements."""
    for spec, _ in input_nodes(program):
        if spec.target and isinstance(tensor := stored_value(program, spec.target), torch.Tensor):
            check_tensor(tensor, f"The model's tensor {spec.target!r}")
    with taking_shortcuts():
        table = {
            **decomposition_table(),
            **library_decompositions(program),
            **recurrent.DECOMPOSITIONS,
            **attention_decompositions(program),
        }
        decomposed = _apply(table, program)
    expand_repeats(decomposed)
    return decomposed


def _apply(table: Decompositions, program: ExportedProgram) -> ExportedProgram:
    try:
        with prepared(program), decomposing_sizes(program), recording_helper_frames():
            return decompose_piecewise(program, table) or program.run_decompositions(table)
    except Exception as error:
        refuse_shared_buffers(program)
        raise _explain("PyTorch could not decompose the exported program", error) from error


def summarize(error: Exception) -> str:
    """The first lines of one of torch's long messages."""
    lines = [line.strip()[:400] for line in str(error).strip().split("\n\n")[0].splitlines()]
    return f"{type(error).__name__}: " + "\n  ".join(lines[:_SUMMARY_LINES])


def _trace(module: torch.nn.Module, call: Call, dynamic_shapes: object) -> ExportedProgram:
    others = at_other_sizes(call, declarations(module, call, dynamic_shapes))
    trace = partial(Repeats(module).trace, partial(_export, module, call, dynamic_shapes))
    while True:
        with quietly(), suppress(RepeatError):
            return trace_faithfully(module, call, others, trace)


def _export(module: torch.nn.Module, call: Call, dynamic_shapes: Any) -> ExportedProgram:
    inputs = call.copy()
    try:
        with recording_helper_frames(), standing_in(module), exporting_sizes(), taking_shortcuts():
            return torch.export.export(
                module, inputs.args, inputs.kwargs, dynamic_shapes=dynamic_shapes, strict=False
            )
    except CompileError:
        raise
    except Exception as error:
        raise _explain(f"torch.export could not capture {type(module).__name__}", error) from error


def _explain(failure: str, error: Exception) -> CompileError:
    place, _ = user_frame("".join(traceback.format_tb(error.__traceback__)))
    remedy = next((text for cue, text in _REMEDIES.items() if cue in str(error)), _GENERAL_REMEDY)
    return CompileError(f"{failure}{f' at {place}' if place else ''}. {summarize(error)}\n{remedy}")


def _in_signature_order(module: torch.nn.Module, call: Call) -> Call:
    signature = inspect.signature(module.forward)
    try:
        signature.bind(*call.args, **call.kwargs)
    except TypeError as error:
        raise CompileError(
            f"The example inputs do not fit {type(module).__name__}.forward: {error}. "
            "Give them as in compile(model, (x,))."
        ) from error
    ordered = {name: call.kwargs[name] for name in signature.parameters if name in call.kwargs}
    return Call(call.args, ordered | call.kwargs)


def _accepts(program: ExportedProgram, call: Call) -> bool:
    """Whether the call's sizes agree wherever the program fixes them or makes them equal."""
    sizes: dict[object, int] = {}
    for node, shape in zip(user_inputs(program), shapes_of(call), strict=True):
        for traced, size in zip(getattr(node.meta.get("val"), "shape", ()), shape, strict=True):
            expr = expr_of(traced)
            if size != (expr if expr.is_number else sizes.setdefault(expr, size)):
                return False
    return True
