"""Turns each method's `updates` into in-place nodes.

unwinding   finds the writes that an update amounts to, while the graph is still functional
scheduling  puts each write as late as it can go
hazards     makes the writes real, and copies what they would overwrite too soon
checks      moves what can refuse a call ahead of the first write to state
"""

import numpy as np

from rushlight.compiler.ir.graph import Constant, Method, Module, Node, State, Value
from rushlight.compiler.passes.state.checks import checks_ahead_of
from rushlight.compiler.passes.state.hazards import make_writes_real
from rushlight.compiler.passes.state.scheduling import sink_writes
from rushlight.compiler.passes.state.unwinding import Write, plan_writes
from rushlight.format.dtypes import BOOL

_WRITE_FLAG = "<writing>"


def write_updates_in_place(module: Module) -> None:
    """Writes only the parts of a tensor that change."""
    _lower_updates(module, unwind=True)


def copy_updates_back(module: Module) -> None:
    """Overwrites each tensor that still has an update with the whole of its final value."""
    _lower_updates(module, unwind=False)


def _lower_updates(module: Module, unwind: bool) -> None:
    for method in module.methods:
        writes = plan_writes(method, unwind)
        if writes:
            sink_writes(method.body, writes)
            _guard_state(module, method, writes)
            make_writes_real(method.body, writes)


def _guard_state(module: Module, method: Method, writes: dict[Node, Write]) -> None:
    """Runs all possible checks, and then raises the write flag, before state first changes."""
    body = method.body
    states = set(body.params[: len(method.states)])
    for position, node in enumerate(body.nodes):
        if node in writes and writes[node].param in states:
            module.write_flag = module.write_flag or State(_WRITE_FLAG, np.zeros((), BOOL))
            flag = Value(BOOL, (), _WRITE_FLAG)
            body.params.insert(len(method.states), flag)
            method.states.append(module.write_flag)
            raise_flag = Node("aten::copy_", [flag, Constant(np.ones((), BOOL)), False], [])
            body.nodes[position:position] = [*checks_ahead_of(body, position, writes), raise_flag]
            return
