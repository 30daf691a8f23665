"""How a model wants its sentences, or pairs of them. The core follows these settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from rushlight.tasks.assets import Asset
from rushlight.tasks.chat import ChatTemplate, Message
from rushlight.tasks.sandbox import refuse_messages

TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")

_ROLES_BY_COUNT = {1: ("user",), 2: ("query", "document")}


class TruncationWarning(UserWarning):
    """A text has more tokens than the model takes, or than it may make."""


@dataclass(frozen=True)
class TextRecipe(Asset):
    NAME = "text.json"
    VERSION = 2

    pad_id: int | None
    """None if any padding would change the model's answer."""
    pad_type_id: int = 0
    pad_side: str = "right"
    max_length: int | None = None
    lowercase: bool = False
    truncation_side: str = "right"
    has_token_types: bool = True
    needs_pairs: bool = False
    prompt: str = ""
    """Goes before each text, or is the system message."""
    message_format: Literal["flat", "structured"] | None = None
    """If given, texts go through the chat template: as strings, or as lists of typed parts."""
    template_variables: Mapping[str, object] = field(default_factory=dict)
    keeps_template_end: bool = True
    """Whether a text that is cut short still ends as the template does."""

    def messages(self, texts: Sequence[str]) -> list[Message]:
        """For one text, or a pair."""
        turns = [("system", self.prompt)] if self.prompt else []
        turns += zip(_ROLES_BY_COUNT[len(texts)], texts, strict=True)
        is_flat = self.message_format == "flat"
        return [
            {"role": role, "content": text if is_flat else [{"type": "text", "text": text}]}
            for role, text in turns
        ]

    def render(self, template: ChatTemplate, texts: Sequence[str]) -> str:
        for token in template.control_tokens:
            if any(token in text for text in texts):
                refuse_messages(f"one holds the control token {token}. Leave it out.")
        return template.render(self.messages(texts), self.template_variables)


class Wrapping(TypedDict):
    pieces: list[str]
    """Before, between and after the texts."""
    trims: bool
    """Whether a text loses the white space at its ends."""
    reserved: list[str]
    """It is not right for a text that holds one of these."""
    needs_text: bool
    """Nor then for a blank one."""


@dataclass(frozen=True)
class Wrappings(Asset):
    """What `TextRecipe.render` does to one text and to a pair, so that the core needs no Jinja."""

    NAME = "text-wrappings.json"

    alone: Wrapping | None
    paired: Wrapping | None
