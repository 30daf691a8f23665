"""Derives the table from traces of the template, one for each short sequence of roles."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import TypeAlias

from rushlight.compiler.chat.slots import BLANKS, InexpressibleError, Rules, Slot, Slots
from rushlight.compiler.chat.tracing import Tracer
from rushlight.tasks.chat_table import ChatTable
from rushlight.tasks.own_text import MessageGuard

Kinds: TypeAlias = tuple[str, ...]

ROLES = ("user", "assistant", "system", "tool")
REASONED = "reasoned"
LONGEST_TRACE = 16

_INSTRUCTIONS = "instructions"
# A template that computes with no number above this is taken to treat all lengths alike.
_SMALL_NUMBER = 4


@dataclass
class _Turn:
    parts: list[str | Slot]
    rules: Rules = field(compare=False)


_Trace: TypeAlias = list[tuple[str, _Turn]]


def derive_table(tracer: Tracer, guard: MessageGuard, only_in_turn: bool) -> ChatTable:
    """`only_in_turn` leaves out all but conversations in which the user and the model alternate."""
    _trace(tracer, ("user",), "")
    divider = _find_divider(tracer, guard)
    replies = ("assistant", REASONED) if divider else ("assistant",)
    sequences = [*_in_turn(replies), *(() if only_in_turn else _out_of_turn(replies))]
    traces: dict[Kinds, _Trace | None] = dict.fromkeys(sequences)
    counts = False
    for kinds in traces:
        with suppress(InexpressibleError):
            traces[kinds] = _trace(tracer, kinds, divider)
            counts |= tracer.largest_number > max(len(kinds) + 1, _SMALL_NUMBER)
    turns = _agreed_turns(traces)
    slots = (part for turn in turns.values() for part in turn.parts if isinstance(part, Slot))
    strips = sorted({"".join(sorted(side)) for slot in slots for side in (slot.left, slot.right)})
    return ChatTable(
        {key: _stored(turn, strips) for key, turn in turns.items()},
        strips,
        BLANKS,
        divider,
        guard.reply_markers,
        LONGEST_TRACE if counts else None,
    )


def keys_of(kinds: Kinds) -> list[str]:
    is_instructed = kinds[0] == "system" and len(kinds) > 1
    rest, prefix = kinds[is_instructed:], "instructed " * is_instructed
    keys = [f"{prefix}{a} {b}" for a, b in zip(("start", *rest), rest, strict=False)]
    return [*[_INSTRUCTIONS] * is_instructed, *keys[:-1], f"{keys[-1]} last"]


def _in_turn(replies: Kinds) -> Iterator[Kinds]:
    for length, first, pair in product(
        range(1, LONGEST_TRACE + 1), ((), ("system",)), product(replies, repeat=2)
    ):
        yield first + (("user", pair[0], "user", pair[1]) * LONGEST_TRACE)[:length]


def _out_of_turn(replies: Kinds) -> Iterator[Kinds]:
    kinds = dict.fromkeys((*ROLES, *replies))
    for start, count in (((), 1), ((), 2), ((), 3), (("user",), 3)):
        for first, rest in product(((), ("system",)), product(kinds, repeat=count)):
            yield first + start + rest


def _find_divider(tracer: Tracer, guard: MessageGuard) -> str:
    """What the template looks for in a past reply, so as to drop the thoughts before it."""
    with suppress(InexpressibleError):
        _, (_, reply), _ = _trace(tracer, ("user", "assistant", "user"), "")
        hidden = set(guard.controls) - set(guard.reply_markers)
        for needle in sorted(reply.rules.reserved - hidden):
            with suppress(InexpressibleError):
                _trace(tracer, ("user", REASONED, "user"), needle)
                return needle
    return ""


def _trace(tracer: Tracer, kinds: Kinds, divider: str) -> _Trace:
    slots, keys, messages = Slots(divider), keys_of(kinds), []
    for place, kind in enumerate(kinds):
        thought = slots.spell(Slot("thought", place)) + divider if kind == REASONED else ""
        role = "assistant" if thought else kind
        messages.append({"role": role, "content": thought + slots.spell(Slot("text", place))})
    continues = messages[-1]["role"] == "assistant"
    parts = tracer.trace(messages, {"add_generation_prompt": not continues}, slots)
    turns = [_Turn([], slots.rules[place]) for place in range(len(kinds))]
    place = first = int(keys[0] == _INSTRUCTIONS)
    for part in parts:
        turn = turns[min(place, len(turns) - 1)]
        if isinstance(part, str) or part.kind == "date":
            turn.parts.append(part)
        elif part.kind == "text" and first and part.name == 0:
            turn.parts.append(Slot("text", _INSTRUCTIONS, part.left, part.right))
        elif part.kind == "text" and part.name == place:
            turn.parts.append(Slot("text", "message", part.left, part.right))
            place += 1
            if continues and place == len(turns):
                _leave_open(turn, part)
                break
        else:
            raise InexpressibleError("repeats messages, drops them or changes their order")
    if place < len(turns):
        raise InexpressibleError("leaves out a message")
    return list(zip(keys, turns, strict=True))


def _leave_open(turn: _Turn, reply: Slot) -> None:
    """As `ChatTemplate.ask` does, which puts a mark and a space after the reply."""
    is_trimmed = " " in reply.right
    turn.parts[-1] = Slot("text", "message", reply.left, frozenset(BLANKS * is_trimmed))
    turn.rules.needs_text |= is_trimmed


def _agreed_turns(traces: Mapping[Kinds, _Trace | None]) -> dict[str, _Turn]:
    """Takes each trace's turns, unless the table would then render some other sequence wrongly."""
    keys = {kinds: set(keys_of(kinds)) for kinds in traces}
    users = defaultdict[str, set[Kinds]](set)
    for kinds in traces:
        for key in keys[kinds]:
            users[key].add(kinds)
    turns: dict[str, _Turn] = {}
    for trace in filter(None, traces.values()):
        wider = dict(trace) | turns
        touched = {kinds for key in wider.keys() - turns.keys() for kinds in users[key]}
        covered = [traces[kinds] for kinds in touched if keys[kinds] <= wider.keys()]
        if all(other and all(wider[key] == turn for key, turn in other) for other in covered):
            turns = wider
            for key, turn in (pair for other in covered for pair in other or ()):
                turns[key].rules.add(turn.rules)
    return turns


def _stored(turn: _Turn, strips: Sequence[str]) -> dict[str, object]:
    def stored(part: str | Slot) -> object:
        if isinstance(part, str):
            return part
        if part.kind == "date":
            return {"date": part.name}
        left, right = (strips.index("".join(sorted(side))) for side in (part.left, part.right))
        return {"of": part.name, "left": left, "right": right}

    rules = {"reserved": sorted(turn.rules.reserved), "needs_text": turn.rules.needs_text}
    return {"parts": list(map(stored, turn.parts))} | {k: v for k, v in rules.items() if v}
