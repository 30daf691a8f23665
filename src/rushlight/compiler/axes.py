"""Dynamic and fixed axes as the command line names them, with no need of torch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from rushlight.errors import CompileError

_SETTING = re.compile(
    r"(?P<input>\w+):(?P<axis>\d+)="
    r"(?:(?P<size>[1-9]\d*)|(?P<name>[A-Za-z_]\w*)(?::(?P<low>\d*)\.\.(?P<high>\d*))?)",
    re.ASCII,
)


@dataclass(frozen=True)
class DynamicAxis:
    name: str
    low: int
    high: int | None


class AxisSettings(dict[tuple[str, int], DynamicAxis | int]):
    """By input and axis, a named range or a fixed size."""

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Self:
        settings = cls()
        for text in texts:
            match = _SETTING.fullmatch(text)
            if match is None:
                raise CompileError(
                    f"Cannot read --dynamic {text!r}. Write INPUT:AXIS=NAME:LOW..HIGH, as in "
                    "input_ids:0=batch:1..8, or fix a size with INPUT:AXIS=SIZE."
                )
            place = match["input"], int(match["axis"])
            if place in settings:
                raise CompileError(f"--dynamic sets axis {place[1]} of {place[0]} twice.")
            settings[place] = int(match["size"]) if match["size"] else _dynamic_axis(match)
        return settings


def _dynamic_axis(match: re.Match[str]) -> DynamicAxis:
    low, high = int(match["low"] or 1), int(match["high"]) if match["high"] else None
    if high is not None and high <= max(low, 1):
        raise CompileError(
            f"The range in --dynamic {match[0]!r} must end above its start, and above 1. "
            "Fix a size with INPUT:AXIS=SIZE."
        )
    return DynamicAxis(match["name"], low, high)
