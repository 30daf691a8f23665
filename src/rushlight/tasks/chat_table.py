"""A chat template as the text round each role, which core/c/tasks/chat renders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rushlight.tasks.assets import Asset

DATE_FIELDS = ("d", "m", "Y", "b", "B")


@dataclass(frozen=True)
class ChatTable(Asset):
    NAME = "chat-table.json"

    turns: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """What each message adds, by a key such as "user assistant", "instructed start user last".

    A key has the kind of the message before, and the message's own. A kind is a role, or
    "reasoned" for a reply that holds the divider. "instructed" is for conversations that go on
    from a system message, which the key "instructions" describes, and which adds nothing itself.

    Each has `parts`, and the rules `reserved` and `needs_text` for the message's text. A part is a
    text, {"date": field}, or {"of": "message" or "instructions", "left": n, "right": n}, whose
    numbers choose among the `strips`.
    """
    strips: Sequence[str] = ()
    blanks: str = ""
    """Under `needs_text`, a text must hold more than these."""
    divider: str = ""
    """A reply loses all that comes before this, and the divider too."""
    reply_markers: Sequence[str] = ()
    most_messages: int | None = None
    flaw: str = ""
    """Why there are no turns. It follows "The template"."""
