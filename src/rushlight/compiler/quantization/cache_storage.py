"""Stores a cache's rows as float16, or as int8 with a scale for each.

What only moves rows is done to each stored part. So a row is rounded once, on its way in, and is
widened by whatever computes with it.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.effects import write_targets
from rushlight.compiler.ir.graph import Block, Method, Module, Node, State, Value, replaced
from rushlight.compiler.ir.operators import Concatenate, Multiply, Operator, Slice, SliceScatter
from rushlight.compiler.ir.tape import Tape, resized
from rushlight.format.dtypes import FLOAT16, FLOAT32

_INT8 = np.dtype("int8")
_STEPS, _LEAST_PEAK = 127, 1e-30

_Parts: TypeAlias = list[Value]
"""The rounded rows, and then their scales if they have any."""


def narrow_states(module: Module, states: Collection[State], form: str) -> None:
    parts = {state: _stored_parts(state, form) for state in states}
    for method in module.methods:
        _Narrowing(form).rewrite(method, parts)


def _stored_parts(state: State, form: str) -> list[State]:
    shape = state.initial.shape
    rounded = replace(state, initial=np.zeros(shape, form))
    scales = replace(
        state, name=f"{state.name}.scales", initial=np.zeros((*shape[:-1], 1), FLOAT32)
    )
    return [rounded, scales] if form == "int8" else [rounded]


class _Narrowing:
    def __init__(self, form: str) -> None:
        self._form, self._tape = form, Tape()
        self._held: dict[Value, _Parts] = {}
        self._rounded: dict[Value, _Parts] = {}
        self._makers: dict[Value, Node] = {}

    def rewrite(self, method: Method, parts: dict[State, list[State]]) -> None:
        body, inputs = method.body, method.inputs
        params: dict[State, Value] = {}
        for state, param in zip(method.states, body.params, strict=False):
            if state in parts:
                own = {x: Value(x.initial.dtype, x.initial.shape, x.name) for x in parts[state]}
                self._held[param] = list(own.values())
            params |= own if state in parts else {state: param}
        method.states, body.params = list(params), [*params.values(), *inputs]

        writes = {n: c for n, c in write_targets(body.nodes).items() if c[0].operand in self._held}
        targets = {view for chain in writes.values() for view in chain[:-1]}
        for node in body.nodes:
            self._tape.origin = node.origin
            self._makers |= dict.fromkeys(node.outputs, node)
            if node in writes:
                self._move(writes[node])
            elif node in targets:
                continue
            elif _moves_rows(node) and not self._held.keys().isdisjoint(operands(node)):
                self._move([node])
            else:
                self._widen_for(Block(nodes=[node]))
                self._tape.nodes.append(node)
        results = Block(results=body.results)
        self._widen_for(results)
        body.nodes, body.results = self._tape.nodes, results.results

    def _move(self, nodes: list[Node]) -> None:
        """Repeats the nodes for each part. A write must directly follow the views of its target."""
        parts = {x: self._parts_of(x) for x in Block(nodes=nodes).free() if isinstance(x, Value)}
        outputs = [output for node in nodes for output in node.outputs]
        self._held |= {output: [] for output in outputs}
        for stored in zip(*parts.values(), strict=True):
            dtype, width = stored[0].dtype, stored[0].shape[-1]
            own = {x: Value(dtype, resized(x.shape, -1, width)) for x in outputs}
            values = dict(zip(parts, stored, strict=True)) | own
            for node in nodes:
                moved = [own[output] for output in node.outputs]
                self._tape.nodes.append(
                    replace(node, args=replaced(node.args, values), outputs=moved)
                )
            for output, part in own.items():
                self._held[output].append(part)

    def _parts_of(self, x: Value) -> _Parts:
        if x not in self._held and x not in self._rounded:
            self._rounded[x] = self._round(x)
        return self._held.get(x) or self._rounded[x]

    def _round(self, x: Value) -> _Parts:
        tape, maker = self._tape, self._makers.get(x)
        if maker and _moves_rows(maker) and (rows := Slice.of(maker)):
            start, count = rows.start or 0, x.shape[-2]
            return [tape.narrow(part, -2, start, count) for part in self._parts_of(rows.x)]
        sizes = tape.map("aten::abs", x)
        if self._form == "float16":
            tape.require_at_most(
                tape.add("aten::amax", [sizes, list(range(x.rank)), False], FLOAT32, ()),
                float(np.finfo(FLOAT16).max),
                "a key or a value is beyond the range of float16, or is not a number. Compile the "
                'model with cache="float32" (--cache float32)',
            )
            return [tape.convert(x, FLOAT16)]
        peaks = tape.add("aten::amax", [sizes, [-1], True], FLOAT32, resized(x.shape, -1, 1))
        peaks = tape.map("aten::clamp", peaks, _LEAST_PEAK, None)
        scales = tape.map(Multiply.op, peaks, 1 / _STEPS)
        steps = tape.map("aten::round", tape.map("aten::div.Tensor", x, scales))
        return [tape.convert(steps, _INT8), scales]

    def _widen_for(self, reader: Block) -> None:
        for x in reader.free():
            if isinstance(x, Value) and x in self._held:
                rounded, *scales = self._held[x]
                wide = self._tape.convert(rounded, FLOAT32)
                reader.replace({x: self._tape.map(Multiply.op, wide, *scales) if scales else wide})


def _moves_rows(node: Node) -> bool:
    match Operator.of(node):
        case Slice(dim=axis, step=1) | SliceScatter(dim=axis, step=1) | Concatenate(dim=axis):
            return axis in (-2, node.output.rank - 2)
    return node.op == "aten::clone"
