"""Checks the options of `predict` and `generate`."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import TypeGuard

from rushlight.errors import InputError

PROGRESS = "progress"
"""The option by which a task is given a function, to tell what share of an input is done."""


class OptionError(InputError):
    """The options are at fault, so no other input would fare better."""


class UnfitError(InputError):
    """The input is sound, but the file was compiled for other sizes or arguments."""


def flag_of(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def is_whole_number(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def require_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if not (is_whole_number(value) and least <= value <= most):
        rule = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise _unlike(name, f"a whole number {rule}", value)


def require_number(name: str, value: object, rule: str, holds: Callable[[float], bool]) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and holds(number)):
        raise _unlike(name, f"a number {rule}", value)


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    if value not in (known := list(choices)):
        raise _unlike(name, f"one of {', '.join(map(str, known))}", value)


def _unlike(name: str, wanted: str, value: object) -> OptionError:
    return OptionError(f"{name} must be {wanted}, not {value!r:.80}.")
