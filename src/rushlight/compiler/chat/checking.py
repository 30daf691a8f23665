"""Holds a table, as the core renders it, to the template that it came from."""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rushlight.compiler.chat.slots import InexpressibleError
from rushlight.compiler.chat.table import LONGEST_TRACE, REASONED, ROLES, derive_table, keys_of
from rushlight.compiler.chat.tracing import Tracer
from rushlight.errors import InputError
from rushlight.runtime.library import open_core
from rushlight.tasks.binding.jobs import Job, Session
from rushlight.tasks.binding.values import Value, from_value
from rushlight.tasks.chat import ChatTemplate, Message
from rushlight.tasks.chat_table import ChatTable
from rushlight.tasks.own_text import GuardedText, MessageGuard

_CONVERSATIONS = 120
_WORDS = (
    "A light burns.",
    "Zoë 東京 😀",
    "<b>&'\"\\{}%s",
    "UPPER",
    "7",
    " ",
    "\n",
    "\t\u3000\x1f",
    "",
)


def checked_table(template: ChatTemplate) -> ChatTable:
    """If none agrees with the template, this has only a `flaw`."""
    tracer, guard = Tracer(template), MessageGuard(template)
    words = tracer.constants, guard.controls
    try:
        for only_in_turn in (False, True):
            table = derive_table(tracer, guard, only_in_turn)
            session = Session(table.as_assets())
            if all(_agree(session, guard, each) for each in conversations(table, *words)):
                return table
    except InexpressibleError as error:
        return ChatTable(flaw=str(error))
    return ChatTable(flaw="is more than text round each message")


def render_by_table(session: Session, messages: Sequence[Message]) -> GuardedText:
    job, given = Job(session), Value(messages)
    text, edges = from_value(job.call(open_core().rl_render_by_table, given.pointer))
    return GuardedText(text, list(zip(edges[::2], edges[1::2], strict=True)))


def conversations(table: ChatTable, *rare_words: Sequence[str]) -> Iterator[list[Message]]:
    """Random ones, in orders that the table takes."""
    draws = random.Random(0)
    groups = [_WORDS] * 8 + [group for group in rare_words if group]

    def text() -> str:
        return "".join(draws.choice(draws.choice(groups)) for _ in range(draws.randint(1, 3)))

    for number in range(_CONVERSATIONS):
        kinds = ["system"] * (number % 2)
        for _ in range(draws.randint(1, 6) if number % 20 > 1 else 2 * LONGEST_TRACE):
            ends = {keys_of((*kinds, kind))[-1]: kind for kind in (*ROLES, REASONED)}
            if known := [kind for key, kind in ends.items() if _has_turn(table, key)]:
                kinds.append(draws.choice(known))
        yield [
            {"role": "assistant", "content": text() + table.divider + text()}
            if kind == REASONED
            else {"role": kind, "content": text()}
            for kind in kinds or ["user"]
        ]


def _has_turn(table: ChatTable, key: str) -> bool:
    return key in table.turns or key.removesuffix(" last") in table.turns


def _agree(session: Session, guard: MessageGuard, messages: Sequence[Message]) -> bool:
    """The table may refuse what the template takes."""
    ours = None
    with suppress(InputError):
        ours = render_by_table(session, messages).text
        return ours == guard.ask(messages).text
    return ours is None
