"""What Python knows of the options of `predict` and `generate`. The core checks their values."""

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
