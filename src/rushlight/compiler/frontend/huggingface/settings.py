"""Holds a file of settings to its table, so that no key is passed over in silence."""

import shlex
import warnings
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from rushlight.errors import CompileError, CompileWarning
from rushlight.tasks.refusals import Refusal


class UnfollowedError(CompileError):
    """A setting changes some call's result, in a way that Rushlight does not reproduce."""


@dataclass(frozen=True)
class Table:
    """Every key that a library saves in one kind of file, in one of three groups."""

    file: str
    applied: str = ""
    inert: str = ""
    """These cannot change a result."""
    refused: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    """Each with the values, besides null, at which it does nothing."""
    is_closed: bool = False
    """Whether its library acts on every key that it loads, so that an unknown one must matter."""

    @property
    def keys(self) -> set[str]:
        return {*keys_in(self.applied), *keys_in(self.inert), *self.refused}

    def review(self, settings: object, also_applied: Container[str] = ()) -> None:
        if not isinstance(settings, Mapping):
            raise UnfollowedError(f"The model's {self.file} is not a JSON object.")
        known = self.keys
        unknown = [key for key in settings if key not in known and key not in also_applied]
        if unknown and not self.is_closed:
            caution(
                f"The model's {self.file} has {', '.join(unknown)}, which Rushlight does not know "
                "and does not apply."
            )
        for key, value in settings.items():
            is_active = key in self.refused and value not in (None, *self.refused[key])
            if is_active or (key in unknown and self.is_closed):
                self.refuse(key, value)

    def refuse(self, key: str, value: object) -> NoReturn:
        raise UnfollowedError(
            f"The model's {self.file} sets {key} to {value!r:.80}, which Rushlight does not follow."
        )


def keys_in(text: str) -> list[str]:
    """They stand apart by spaces, and may have comments among them."""
    return shlex.split(text, comments=True)


def caution(message: str) -> None:
    warnings.warn(message, CompileWarning, stacklevel=3)


def refusing(kind: type[Refusal], reason: object) -> dict[str, bytes]:
    """The assets that refuse a kind of call. Whoever compiles the model is told at once."""
    refusal = kind(str(reason))
    caution(str(refusal))
    return refusal.as_assets()
