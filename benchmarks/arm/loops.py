"""Finds the loops in clang's assembly for Arm, by the comments that it gives each block."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from rushlight.sdk.toolchain import Source, Toolchain

_FUNCTION = re.compile(r"^(\w+):.*?^\.Lfunc_end", re.DOTALL | re.MULTILINE)
_BLOCK = re.compile(r"^(?=\.LBB|// %bb)", re.MULTILINE)
_INSTRUCTION = re.compile(r"^\t([a-z].*)", re.MULTILINE)
_SPILL = re.compile(r"\s[qdsh]\d+,.*(Spill|Reload)")


@dataclass
class Loop:
    function: str
    parent: "Loop | None" = None
    is_innermost: bool = False
    instructions: list[str] = field(default_factory=list)
    """Of all its own blocks, on either side of any branch."""

    @property
    def spills(self) -> int:
        """How often a vector register goes to the stack or comes back."""
        return sum(bool(_SPILL.search(line)) for line in self.instructions)

    def nested(self, trips: Sequence[int]) -> "Loop":
        """So many trips of it, within one of its parent, and so on while there is a parent."""
        if not (trips and self.parent):
            return self
        instructions = self.parent.instructions + self.instructions * trips[0]
        return Loop(self.function, self.parent.parent, instructions=instructions).nested(trips[1:])


@cache
def loops_of(source: Source) -> list[Loop]:
    assembly = Toolchain.find("aarch64-linux").assembly(source)
    return [
        loop for found in _FUNCTION.finditer(assembly) for loop in _loops_in(found[1], found[0])
    ]


def _loops_in(function: str, text: str) -> Iterator[Loop]:
    loops: dict[str, Loop] = {}

    def headed_by(block: str) -> Loop:
        return loops.setdefault(block, Loop(function))

    for block in _BLOCK.split(text):
        if header := re.match(r"\.L(BB\w+).*This (Inner )?Loop Header", block, re.DOTALL):
            loop = headed_by(header[1])
            loop.is_innermost = bool(header[2])
            if parents := re.findall(r"Parent Loop (BB\w+)", block):
                loop.parent = headed_by(parents[-1])
        elif member := re.search(r"in Loop: Header=(BB\w+)", block):
            loop = headed_by(member[1])
        else:
            continue
        loop.instructions += _INSTRUCTION.findall(block)
    yield from loops.values()
