"""Runs a module in eager PyTorch several times in a row, to see what its attributes do."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.attributes.carrying import form_of
from rushlight.compiler.frontend.attributes.doubles import Tripwire
from rushlight.compiler.frontend.attributes.lineage import Lineage
from rushlight.compiler.frontend.attributes.ownership import Slot, namespaces_of, parts_of, slots_in
from rushlight.compiler.frontend.attributes.snapshot import Snapshot, contents_of, preserved
from rushlight.compiler.frontend.exported.entry import Call

Parts: TypeAlias = list[tuple[str, object]]
Makers: TypeAlias = Mapping[Slot, Callable[[], object]]
"""Attributes, each with a maker of a fresh value for it."""


@dataclass(frozen=True)
class Turn:
    """One call."""

    answer: Hashable | None
    """How its results, and all that it wrote, were made. None if it failed."""
    parts: dict[Slot, Parts]
    """Of each attribute that is no longer as it was at first."""
    summaries: dict[Slot, Hashable]
    """The same, where a tensor that comes from data counts only by its form."""


class Rehearsal:
    """Every run begins from the module's present state, and leaves that as it was."""

    def __init__(self, module: torch.nn.Module, written: Sequence[torch.Tensor]) -> None:
        self._module, self._written = module, written

    def changes(self, call: Call) -> list[Slot] | None:
        """None if the module does not take the call."""
        with preserved(self._module, self._written) as first, suppress(Exception):
            call = call.copy()
            self._module(*call.args, **call.kwargs)
            return first.changed()
        return None

    def run(self, calls: Sequence[Call]) -> list[Turn]:
        lineage = Lineage()
        with preserved(self._module, self._written) as first, torch.random.fork_rng(devices=[]):
            return [self._turn(call, first, lineage) for call in calls]

    def run_forgetting(
        self, calls: Sequence[Call], kept: Collection[Slot], given: Makers
    ) -> list[Turn]:
        """As a program would, which begins each call afresh but for what is `kept`."""
        lineage, turns = Lineage(), []
        with preserved(self._module, self._written) as first, torch.random.fork_rng(devices=[]):
            for call in calls:
                first.restore(sparing=kept)
                for slot, make in given.items():
                    slot.set(make())
                turns.append(self._turn(call, first, lineage))
        return turns

    def read_among(self, slots: Collection[Slot], call: Call, second: Turn) -> list[Slot]:
        """Some of those on which the `second` of two calls depends, if it does on any."""
        if not slots:
            return []
        wires, lineage = {slot: Tripwire() for slot in slots}, Lineage()
        with preserved(self._module, self._written) as first, torch.random.fork_rng(devices=[]):
            self._turn(call, first, lineage)
            for slot, wire in wires.items():
                slot.set(wire)
            turn = self._turn(call, first, lineage)
        others = (parts for slot, parts in turn.parts.items() if slot not in wires)
        spread = {id(part) for parts in others for _, part in parts}
        read = [slot for slot, wire in wires.items() if wire.is_tripped or id(wire) in spread]
        return read or (list(slots) if turn.answer != second.answer else [])

    def _turn(self, call: Call, first: Snapshot, lineage: Lineage) -> Turn:
        call, answer = call.copy(), None
        lineage.begin_call(call.leaves)
        with suppress(Exception):
            # Control flow would otherwise go through the compiler, which cannot follow a mode.
            with torch.compiler.set_stance("force_eager"), lineage:
                result = self._module(*call.args, **call.kwargs)
            left = [*pytree.tree_leaves(result), *call.leaves]
            for wire in (leaf for leaf in left if isinstance(leaf, Tripwire)):
                wire.is_tripped = True
            answer = tuple(map(lineage.describe, left))
        parts = {slot: parts_of(slot.get()) for slot in first.changed()}
        return Turn(answer, parts, {s: _summary(p, first, lineage) for s, p in parts.items()})


def _summary(parts: Parts, first: Snapshot, lineage: Lineage) -> Hashable:
    """It reaches into the objects that the calls have made."""
    seen = set(first.owners)
    spaces = [space for _, part in parts for space in namespaces_of(part, seen)]
    inner = [x for space in spaces for s in slots_in(space) for x in parts_of(s.get(), s.path)]
    return tuple(
        (place, form_of(x) if lineage.is_from_data(x) else lineage.describe(x), contents_of(x))
        for place, x in (*parts, *inner)
    )
