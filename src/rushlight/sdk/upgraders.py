"""The upgraders, assembled into the core's own tables."""

import struct
from collections.abc import Iterable
from itertools import chain

from rushlight.format.assembler import assemble
from rushlight.format.generated.program_generated import TermKind
from rushlight.format.program import Function
from rushlight.format.terms import TermWriter
from rushlight.format.upgraders import Upgrader, by_precedence
from rushlight.sdk.code import Code, braced


def upgrader_table(upgraders: Iterable[Upgrader]) -> str:
    """An rl_upgraders, which follows program.h."""
    tables, rows = _Tables(), []
    for upgrader in by_precedence(upgraders):
        versions, counter = upgrader.versions, f"RL_COUNTER_{upgrader.counter.upper()}"
        for count in upgrader.source.argument_counts:
            function = tables.function(assemble(upgrader.source, count))
            operator = tables.text(upgrader.operator)
            rows.append(braced([operator, counter, versions.start, versions.stop, *function]))
    code = Code()
    code.array("static const rl_upgrader ROWS", rows)
    code.line(f"static const int16_t NUMBERS[] = {braced(tables.numbers)};")
    code.line(f"static const uint8_t TEXT[] = {braced(tables.bytes)};")
    with code.block("rl_upgraders rl_list_upgraders(void)"):
        code.line(f"return (rl_upgraders){{{{ROWS, {len(rows)}}}, NUMBERS, (const char *)TEXT}};")
    return str(code)


class _Tables:
    def __init__(self) -> None:
        self.numbers: list[int] = []
        self.bytes = bytearray()

    def function(self, function: Function) -> list[int]:
        start = len(self.numbers)
        fields = [*chain(*function.instructions)]
        self.numbers.append(self._place(struct.pack(f"{len(fields)}b", *fields)))
        for row in function.operators:
            self.numbers += self.text(row.name), row.argument_count, row.result_count
        self.numbers += chain(*map(self._constant, function.constants))
        assert max(len(self.numbers), len(self.bytes), *self.numbers) < 2**15
        counts = function.argument_count, function.result_count, function.register_count
        lengths = map(len, (function.instructions, function.operators, function.constants))
        return [self.text(function.name), *counts, *lengths, start]

    def text(self, text: str) -> int:
        return self._place(text.encode() + b"\0")

    def _constant(self, value: bool | int | float | str | None) -> tuple[int, int]:
        terms = TermWriter()
        kind, _, bits = terms.records[terms.add(value)]
        if isinstance(value, str):
            return kind, self.text(value)
        if kind > TermKind.Float:
            raise SyntaxError(f"an upgrader cannot load {value!r}: build it with LIST_CONSTRUCT")
        return kind, self._place(struct.pack("<q", bits))

    def _place(self, data: bytes) -> int:
        if data not in self.bytes:
            self.bytes += data
        return self.bytes.index(data)
