"""Gives the operators of an old file the meanings that they had when it was written.

The upgraders are the .asm files beside this one. Only an old file causes this import.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from rushlight.errors import FileError
from rushlight.format.assembler import Source, assemble, code_lines, parse
from rushlight.format.opcodes import Instruction, Opcode
from rushlight.format.program import (
    ATEN_OPERATOR_VERSION,
    OWN_OPERATOR_VERSION,
    Function,
    Operator,
    ProgramFile,
)

_DIRECTIVE = re.compile(r"upgrade (\S+) for (aten|rushlight) (\d+)\.\.(\d+)")


@dataclass(frozen=True, eq=False)
class Upgrader:
    """Stands for `operator` in files whose version, by one of the two counters, is in `versions`.

    Its own operators have the meanings of the first version after those.
    """

    operator: str
    counter: str
    """"aten" or "rushlight"."""
    versions: range
    source: Source


def parse_upgraders(text: str) -> list[Upgrader]:
    """Each is a line such as `upgrade aten::gelu for aten 0..9`, and then a function."""
    blocks: list[tuple[re.Match[str], list[str]]] = []
    for line in code_lines(text):
        if directive := _DIRECTIVE.fullmatch(line):
            blocks.append((directive, []))
        elif blocks:
            blocks[-1][1].append(line)
        else:
            raise SyntaxError(f"expected `upgrade OPERATOR for COUNTER FIRST..LAST`, not {line!r}")
    return [
        Upgrader(match[1], match[2], range(int(match[3]), int(match[4]) + 1), parse(lines))
        for match, lines in blocks
    ]


@cache
def all_upgraders() -> tuple[Upgrader, ...]:
    texts = (
        path.read_text("utf-8") for path in files(__name__).iterdir() if path.name[-4:] == ".asm"
    )
    return tuple(upgrader for text in texts for upgrader in parse_upgraders(text))


def by_precedence(upgraders: Iterable[Upgrader]) -> list[Upgrader]:
    """Where both counters apply, ATen's upgrader wins: it is kept current in our own."""
    return sorted(upgraders, key=lambda x: (x.counter != "aten", x.operator, x.versions.start))


def upgrade(program: ProgramFile) -> ProgramFile:
    """Appends the upgraders that a verified program needs, and has its bytecode CALL them.

    No instruction moves, so jumps and origins hold. Machine code already has the old meanings.
    """
    if not program.is_outdated:
        return program
    versions = {"aten": program.aten_operator_version, "rushlight": program.own_operator_version}
    linker = _Linker(program, all_upgraders())
    for index, function in enumerate(program.functions):
        linker.functions[index] = linker.redirect(function, versions)
    return replace(
        program,
        functions=tuple(linker.functions),
        aten_operator_version=ATEN_OPERATOR_VERSION,
        own_operator_version=OWN_OPERATOR_VERSION,
    )


class _Linker:
    """Grows a function table by one function for each upgrader and count of arguments in use."""

    def __init__(self, program: ProgramFile, upgraders: Iterable[Upgrader]) -> None:
        self.functions = list(program.functions)
        self._name = program.name
        self._linked: dict[tuple[Upgrader, int], int] = {}
        self._upgraders: dict[str, list[Upgrader]] = {}
        for upgrader in by_precedence(upgraders):
            self._upgraders.setdefault(upgrader.operator, []).append(upgrader)

    def redirect(self, function: Function, versions: dict[str, int]) -> Function:
        """`versions` holds the counters by which the function may be out of date."""
        targets = {
            x: self._link(upgrader, row)
            for x, row in enumerate(function.operators)
            if (upgrader := self._find(row.name, versions))
        }
        if not targets:
            return function
        # The old rows go, since their operators may no longer exist.
        kept = [x for x in range(len(function.operators)) if x not in targets]
        renumbered = {old: new for new, old in enumerate(kept)}

        def rewrite(instruction: Instruction) -> Instruction:
            if instruction.opcode not in (Opcode.OP, Opcode.OPN):
                return instruction
            if instruction.x in renumbered:
                return instruction._replace(x=renumbered[instruction.x])
            row = function.operators[instruction.x]
            if instruction.opcode == Opcode.OPN and instruction.n != row.argument_count:
                raise self._misfit(row, "a varying number of arguments")
            return Instruction(Opcode.CALL, targets[instruction.x])

        return replace(
            function,
            instructions=tuple(map(rewrite, function.instructions)),
            operators=tuple(function.operators[x] for x in kept),
        )

    def _find(self, name: str, versions: dict[str, int]) -> Upgrader | None:
        candidates = self._upgraders.get(name, ())
        return next((u for u in candidates if versions.get(u.counter, -1) in u.versions), None)

    def _link(self, upgrader: Upgrader, row: Operator) -> int:
        source, count = upgrader.source, row.argument_count
        if count not in source.argument_counts or row.result_count != source.result_count:
            raise self._misfit(row, f"{count} arguments for {row.result_count} result(s)")
        if (upgrader, count) not in self._linked:
            index = self._linked[upgrader, count] = len(self.functions)
            self.functions.append(assemble(source, count))
            # Later changes apply to an upgrader as they do to a file, which chains them.
            written_for = {upgrader.counter: upgrader.versions.stop}
            self.functions[index] = self.redirect(self.functions[index], written_for)
        return self._linked[upgrader, count]

    def _misfit(self, row: Operator, usage: str) -> FileError:
        return FileError(
            f"The model {self._name!r} gives {row.name} {usage}, which that operator did not "
            "take at the version that the file records. Export or compile the model again."
        )
