"""Keeps only the latest rows of a cache that is read through a window, in a ring.

A model is traced with a row for every position. Here row `p` moves to slot `p % capacity`.
Attention for a few tokens reads the ring where it lies, under a mask in the slots' order. A long
run would write over rows that it still needs, so it reads a copy of the window, and then its own.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.graph import Method, Module, Node, State, Value, Window
from rushlight.compiler.ir.operators import Attention, Slice, SliceScatter
from rushlight.compiler.ir.symbolic import Dim, is_at_most, maximum, minimum
from rushlight.compiler.ir.tape import Tape, resized
from rushlight.format.dtypes import INT64

_ROWS = -2


class _Access(NamedTuple):
    """A method writes some rows of a cache, and then reads the rows that end with those."""

    window: Window
    write: Node
    read: Node
    attentions: list[Node]
    """The readers, if the rows go back to the first and only a mask hides those out of reach."""


def keep_only_windows(module: Module) -> None:
    accesses = {method: dict(_accesses(method)) for method in module.methods}
    others = {x for method in module.methods for x in method.states if x not in accesses[method]}
    rings = {x: each.window for found in accesses.values() for x, each in found.items()}
    rings = {state: window for state, window in rings.items() if state not in others}
    for state, window in rings.items():
        shape = list(state.initial.shape)
        shape[_ROWS] = window.capacity
        state.initial = np.zeros(shape, state.initial.dtype)
    furthest = State("kv_cache.furthest", np.zeros((), INT64))
    for method, found in accesses.items():
        if own := [access for state, access in found.items() if state in rings]:
            _use_rings(method, own)
            _refuse_lost_rows(method, furthest, min(rings.values()))


def _accesses(method: Method) -> list[tuple[State, _Access]]:
    readers: defaultdict[Value, list[Node]] = defaultdict(list)
    for node in method.body.walk():
        for value in dict.fromkeys(operands(node)):
            readers[value].append(node)
    found = []
    for state, param in zip(method.states, method.body.params, strict=False):
        window, final = state.cache and state.cache.window, method.updates.get(param, param)
        match readers[param], readers[final]:
            case [write], [read] if window and SliceScatter.of(write) and Slice.of(read):
                attentions = [] if Slice.read(read).start else readers[read.output]
                if all(map(_is_masked_attention, attentions)):
                    found.append((state, _Access(window, write, read, attentions)))
    reads = {access.read.output for _, access in found}
    return [
        (state, access)
        for state, access in found
        if all({x.key, x.value} <= reads for x in map(Attention.read, access.attentions))
    ]


def _is_masked_attention(node: Node) -> bool:
    match Attention.of(node):
        case Attention(key=key, mask=Value() as mask, is_causal=False):
            return mask.shape[-1:] == key.shape[_ROWS:-1]
    return False


def _use_rings(method: Method, accesses: list[_Access]) -> None:
    rings = {node: _Ring(x) for x in accesses for node in (x.write, *x.attentions)}
    reads = {access.read for access in accesses}
    tape, replacements = Tape(), dict[Value, Value]()
    for node in method.body.nodes:
        tape.origin, ring = node.origin, rings.get(node)
        if ring and (attention := Attention.of(node)):
            assert attention.mask is not None
            replace(attention, mask=ring.arrange(tape, attention.mask)).overwrite(node)
            tape.nodes.append(node)
        elif ring:
            replacements |= ring.write_and_read(tape)
        elif node not in reads:
            tape.nodes.append(node)
    method.body.nodes = tape.nodes
    method.replace(replacements)


class _Ring:
    def __init__(self, access: _Access) -> None:
        self._access, (self._capacity, reach) = access, access.window
        write = SliceScatter.read(access.write)
        self._slots, self._new, self._start = write.x, write.part, write.start or 0
        self._count = self._new.shape[_ROWS]
        self._stop = self._start + self._count
        self._earlier = minimum(self._start, reach - 1) if access.attentions else reach - 1
        self._is_read_in_place = bool(access.attentions) and is_at_most(
            self._count + reach - 1, self._capacity
        )

    def write_and_read(self, tape: Tape) -> dict[Value, Value]:
        """What stands for the cache after the write, and for the rows that were read."""
        slots, new = self._slots, self._new
        written = slots
        slots.shape = resized(slots.shape, _ROWS, self._capacity)
        row = self._count - minimum(self._count, self._capacity)
        for slot, count in self._spans(self._start + row, self._count - row):
            part = tape.narrow(new, _ROWS, row, count)
            scatter = SliceScatter(written, part, slots.rank + _ROWS, slot, slot + count)
            written, row = tape.map(scatter.op, written, *scatter.args[1:]), row + count
        if self._is_read_in_place:
            seen = tape.narrow(written, _ROWS, 0, minimum(self._stop, self._capacity))
        else:
            spans = self._spans(self._start - self._earlier, self._earlier)
            seen = tape.join([*(tape.narrow(slots, _ROWS, *span) for span in spans), new], _ROWS)
        return {self._access.write.output: written, self._access.read.output: seen}

    def arrange(self, tape: Tape, mask: Value) -> Value:
        """From a column for each position, to one for each row that is read."""
        if not self._is_read_in_place:
            return tape.narrow(mask, -1, self._start - self._earlier, self._earlier + self._count)
        filled = minimum(self._stop, self._capacity)
        of_this_lap = minimum((self._stop - 1) % self._capacity + 1, filled)
        newer = tape.narrow(mask, -1, self._stop - of_this_lap, of_this_lap)
        older = tape.narrow(mask, -1, self._stop - filled, filled - of_this_lap)
        return tape.join([newer, older], -1)

    def _spans(self, first: Dim, count: Dim) -> list[tuple[Dim, Dim]]:
        """The first slot and the length of each part of a run of rows, which may wrap once."""
        slot = first % self._capacity
        before_the_end = minimum(count, self._capacity - slot)
        spans = [(slot, before_the_end), (0, count - before_the_end)]
        return [(slot, length) for slot, length in spans if length != 0]


def _refuse_lost_rows(method: Method, furthest: State, least: Window) -> None:
    """`furthest` counts the positions written since the last call at 0."""
    (position,) = (symbol.dim for symbol in method.body.symbols if symbol.name == "position")
    stop, goes_on = position + method.inputs[0].shape[0], minimum(position, 1)
    tape, param = Tape(), Value(INT64, (), furthest.name)
    written = tape.map("aten::mul.Scalar", param, goes_on)
    tape.require_at_most(
        written,
        maximum(position + least.rewind + 1, least.capacity),
        "the cache no longer holds what comes before this position. Start at 0, or at most "
        f"{least.rewind} positions before the furthest that was written",
    )
    method.updates[param] = tape.map("aten::clamp", written, stop, None)
    method.body.nodes[:0] = tape.nodes
    method.body.params.insert(len(method.states), param)
    method.states.append(furthest)
