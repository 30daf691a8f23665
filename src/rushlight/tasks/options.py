"""Checks the options of `predict` and `generate`."""

import math
from numbers import Integral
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
        raise OptionError(f"{name} must be a whole number {rule}, not {value!r:.80}.")
