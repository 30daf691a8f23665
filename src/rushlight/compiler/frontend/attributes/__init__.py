"""Tracing for a module that changes its own attributes.

Export sees one call, and forgets what that left for the next. So each attribute that a call
changes is shown not to affect the answer, or is carried in a buffer, or the model is refused.
"""

from collections.abc import Callable, Sequence

import torch
from torch.export import ExportedProgram

from rushlight.compiler.frontend.attributes.carrying import name_nested_states
from rushlight.compiler.frontend.attributes.planning import plan_for, refusal
from rushlight.compiler.frontend.attributes.watching import Plan, Watch
from rushlight.compiler.frontend.exported.entry import Call
from rushlight.compiler.frontend.exported.fx import stored_value, written_in_place
from rushlight.errors import CompileError


def trace_faithfully(
    module: torch.nn.Module,
    call: Call,
    resized: Sequence[Call],
    trace: Callable[[], ExportedProgram],
) -> ExportedProgram:
    """`resized` holds the call at other sizes, if any are dynamic. Eager need not take them."""
    watch = Watch(module, Plan())
    try:
        program = watch.trace(trace)
    except CompileError:
        if not (plan := plan_for(module, call, resized, watch, list(module.parameters()))):
            raise
    else:
        written = [stored_value(program, name) for name in written_in_place(program)]
        may_change = watch.forgotten or resized
        if not (may_change and (plan := plan_for(module, call, resized, watch, written))):
            return name_nested_states(module, program)
    try:
        return name_nested_states(module, Watch(module, plan).trace(trace))
    except CompileError as error:
        if not plan.carried:
            raise
        paths = [leaf.path for leaf in plan.carried]
        raise CompileError(f"{refusal(module, paths)}\nAs state: {error}") from error.__cause__
