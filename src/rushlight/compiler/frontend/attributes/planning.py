"""Decides which changing attributes are state, and which are only caches or records."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import torch

from rushlight.compiler.frontend.attributes.carrying import Leaf, form_of, number_type
from rushlight.compiler.frontend.attributes.doubles import SymbolicDict
from rushlight.compiler.frontend.attributes.ownership import CONTAINERS, MISSING, Slot, parts_of
from rushlight.compiler.frontend.attributes.rehearsal import Makers, Rehearsal
from rushlight.compiler.frontend.attributes.watching import Plan, Watch
from rushlight.compiler.frontend.exported.entry import Call
from rushlight.errors import CompileError

_MOST_NAMED = 4


def refusal(module: torch.nn.Module, paths: Sequence[str]) -> str:
    named = ", ".join(f"`{path}`" for path in paths[:_MOST_NAMED])
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return (
        f"{type(module).__name__} changes {named}{more} during a call, in a way that later calls "
        "depend on and a compiled model cannot keep. Make it a buffer: give it its first value in "
        "__init__ with self.register_buffer(name, tensor), keep that shape and dtype, and choose "
        "by it with torch.where or torch.cond, not with `if`."
    )


def plan_for(
    module: torch.nn.Module,
    call: Call,
    resized: Sequence[Call],
    watch: Watch,
    written: Sequence[torch.Tensor],
) -> Plan:
    """`watch` has made a first trace, or tried to."""
    rehearsal = Rehearsal(module, written)
    others, changed = [], set(watch.forgotten)
    for other in resized:
        if (slots := rehearsal.changes(other)) is not None:
            others.append(other)
            changed.update(slots)
            if not changed:
                break
    if not changed:
        return Plan()
    if rehearsal.changes(call) is None:
        if watch.forgotten:
            raise CompileError(refusal(module, sorted(slot.path for slot in watch.forgotten)))
        return Plan()
    return _Planner(module, rehearsal, call, others, watch).plan()


class _Planner:
    def __init__(
        self,
        module: torch.nn.Module,
        rehearsal: Rehearsal,
        call: Call,
        others: Sequence[Call],
        watch: Watch,
    ) -> None:
        self._module, self._rehearsal, self._watch = module, rehearsal, watch
        self._calls = [call, call, *others, *([call] if others else [])]
        self._turns = once, twice, *_ = rehearsal.run(self._calls)
        changed = (slot for turn in self._turns for slot in turn.parts)
        self._changed = list(dict.fromkeys([*changed, *sorted(watch.from_data, key=str)]))
        self._moving = [
            slot
            for slot in self._changed
            if slot in watch.from_data or once.summaries.get(slot) != twice.summaries.get(slot)
        ]
        """No few calls show all that these will do, as with a count that reaches a limit."""

    def plan(self) -> Plan:
        leaves = {slot: found for slot in self._changed if (found := self._leaves(slot))}
        in_buffers = {slot for slot in leaves if slot.namespace.is_registry}
        in_buffers -= self._watch.forgotten
        plain = [slot for slot in leaves if not slot.namespace.is_registry]
        # A cache's key is a number that stays put, and a trace cannot branch on a carried one.
        likely = [s for s in plain if s in self._moving or not any(x.number for x in leaves[s])]
        culprits: list[Slot] = []
        for carried in dict.fromkeys(map(tuple, ([], likely, plain))):
            kept = {*in_buffers, *carried}
            if not (culprits := self._needed_beyond(kept)):
                return Plan([x for slot in carried for x in leaves[slot]], self._emptied(kept))
        raise CompileError(refusal(self._module, [slot.path for slot in culprits]))

    def _leaves(self, slot: Slot) -> list[Leaf]:
        """Its tensors and numbers that change. None, unless they all keep their forms."""
        first = parts_of(slot.get())
        later = [turn.parts.get(slot, first) for turn in self._turns]
        if any([place for place, _ in parts] != [place for place, _ in first] for parts in later):
            return []
        leaves = []
        for history in zip(first, *later, strict=True):
            place, values = history[0][0], [value for _, value in history]
            if len(forms := set(map(form_of, values))) > 1:
                return []
            is_same = all(value is values[0] for value in values)
            if forms == {None}:
                if not (is_same or isinstance(values[0], CONTAINERS)):
                    return []
            elif not is_same or slot in self._moving:
                # An int may be the first value of a float, as the zero of a sum is.
                if len(numbers := set(map(number_type, values[1:]))) > 1:
                    return []
                leaves.append(Leaf(slot, place, numbers.pop()))
        return leaves

    def _needed_beyond(self, kept: Collection[Slot]) -> list[Slot]:
        """Attributes that the answers depend on, if keeping these is not enough."""
        moving = [slot for slot in self._moving if slot not in kept]
        if read := self._rehearsal.read_among(moving, self._calls[0], self._turns[1]):
            return read
        return [] if self._answers_hold(kept, {}) else [s for s in self._changed if s not in kept]

    def _answers_hold(self, kept: Collection[Slot], given: Makers) -> bool:
        turns = self._rehearsal.run_forgetting(self._calls, kept, given)
        pairs = zip(self._turns, turns, strict=True)
        return all(eager.answer in (None, forgetful.answer) for eager, forgetful in pairs)

    def _emptied(self, kept: Collection[Slot]) -> Makers:
        """Empty values for the caches that follow the sizes, if the module takes any."""
        settled = self._turns[1].summaries
        caches = [
            slot
            for slot in self._changed
            if slot not in kept and slot not in self._moving
            if slot.get() is not None and slot.get() is not MISSING
            if any(turn.summaries.get(slot) != settled.get(slot) for turn in self._turns[2:])
        ]
        # Layers of one class empty alike, so a deep model costs no more trials than a shallow one.
        kinds: dict[tuple[type, str], list[Slot]] = defaultdict(list)
        # Keys go first, since a table may be emptied only once its key says that it is stale.
        for slot in sorted(caches, key=lambda slot: isinstance(slot.get(), torch.Tensor)):
            kinds[slot.namespace.kind, slot.name].append(slot)
        emptied: Makers = {}
        for slots in kinds.values():
            choices = ({**emptied, **dict.fromkeys(slots, x)} for x in _empties(slots[0].get()))
            emptied = next((x for x in choices if self._answers_hold(kept, x)), emptied)
        return emptied


def _empties(value: object) -> list[Callable[[], object]]:
    """A key may be compared for equality, or be the greatest size so far."""
    if isinstance(value, dict):
        return [SymbolicDict]
    if isinstance(value, torch.Tensor):
        return [lambda: None, lambda: torch.empty((0,) * value.ndim, dtype=value.dtype)]
    return [lambda: None, *([int] if number_type(value) else [])]
