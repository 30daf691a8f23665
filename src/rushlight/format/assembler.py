"""Bytecode from text, with labels for jumps and names for registers.

    function first_or(items, fallback=0) -> 1
        LOAD items
        OP aten::len.t(1)           # one argument; "-> N" follows unless there is one result
        JF empty
        ...
    empty:
        MOVE fallback
        RET

Parameters start in registers of their names. Those after a `*` are ATen's `out` arguments, which
a caller always gives, last. LOADC takes a Python literal, and INTERFACE_CALL a method's name and a
count. A type is written as in TorchScript, before any count. Other operands are numbers.
"""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from rushlight.format.opcodes import JUMPS, Instruction, Opcode
from rushlight.format.program import Function, Operator, ScriptType
from rushlight.format.script_types import parse_type

T = TypeVar("T")

_HEADER = re.compile(r"function ([\w.]+)\((.*)\) -> (\d+)")
_OPERATOR = re.compile(r"([\w:.]+)\((\d+)\)(?: -> (\d+))?")
_CODE = re.compile(r"""(?:[^#"']|"[^"]*"|'[^']*')*""")
_REGISTER_OPCODES = (Opcode.LOAD, Opcode.MOVE, Opcode.STORE, Opcode.DROPR)


@dataclass(frozen=True)
class Source:
    """One function's text, split into its parts."""

    name: str
    parameters: tuple[str, ...]
    defaults: dict[str, object]
    outs: tuple[str, ...]
    result_count: int
    lines: tuple[str, ...]

    @property
    def argument_counts(self) -> range:
        """How many arguments a caller may give."""
        most = len(self.parameters) + len(self.outs)
        return range(most - len(self.defaults), most + 1)


def code_lines(text: str) -> list[str]:
    """Without comments, indentation or blank lines."""
    found = (_CODE.match(line) for line in text.splitlines())
    return [line for match in found if match and (line := match[0].strip())]


def parse(lines: Iterable[str]) -> Source:
    header, *body = lines
    match = _HEADER.fullmatch(header)
    if match is None:
        raise SyntaxError(f"expected `function name(parameters) -> count`, not {header!r}")
    signature = ast.parse(f"lambda {match[2]}: 0", mode="eval").body
    assert isinstance(signature, ast.Lambda)
    parameters = tuple(each.arg for each in signature.args.args)
    values = map(ast.literal_eval, reversed(signature.args.defaults))
    defaults = dict(zip(reversed(parameters), values, strict=False))
    outs = tuple(each.arg for each in signature.args.kwonlyargs)
    return Source(match[1], parameters, defaults, outs, int(match[3]), tuple(body))


def assemble(source: Source, argument_count: int | None = None) -> Function:
    """The function for callers that give this many arguments. The rest take their defaults."""
    count = source.argument_counts[-1] if argument_count is None else argument_count
    stated = count - len(source.outs)
    given = (*source.parameters[:stated], *source.outs)
    lines = [f"STOREN {' '.join(given)}"] if given else []
    for name in source.parameters[stated:]:
        lines += [f"LOADC {source.defaults[name]!r}", f"STORE {name}"]

    tables = _Tables()
    steps: list[str] = []
    for line in (*lines, *source.lines):
        if line.endswith(":"):
            if tables.labels.setdefault(line[:-1], len(steps)) != len(steps):
                raise SyntaxError(f"{source.name} has the label {line!r} twice")
        else:
            steps.append(line)
    instructions = []
    for position, line in enumerate(steps):
        try:
            instructions.append(tables.encode(line, position))
        except (LookupError, TypeError, ValueError) as error:
            raise SyntaxError(f"{source.name} cannot assemble {line!r}: {error}") from error
    return Function(
        source.name,
        count,
        source.result_count,
        len(tables.registers),
        tuple(instructions),
        tuple(tables.operators),
        tuple(tables.constants),
        types=tuple(tables.types),
    )


class _Tables:
    """Turns names into numbers, and collects what the numbers index."""

    def __init__(self) -> None:
        self.labels: dict[str, int] = {}
        self.registers: list[str] = []
        self.operators: list[Operator] = []
        self.constants: list[object] = []
        self.types: list[ScriptType] = []

    def encode(self, line: str, position: int) -> Instruction:
        mnemonic, _, rest = line.partition(" ")
        opcode, words = Opcode[mnemonic], rest.split()
        if opcode in _REGISTER_OPCODES:
            return Instruction(opcode, 1 + _intern(self.registers, rest))
        if opcode in JUMPS:
            return Instruction(opcode, self.labels[words[0]] - position, *map(int, words[1:]))
        match opcode:
            case Opcode.STOREN:
                numbers = [1 + _intern(self.registers, word) for word in words]
                if numbers != list(range(numbers[0], numbers[0] + len(words))):
                    raise ValueError("these registers are not consecutive")
                return Instruction(opcode, numbers[0], len(words))
            case Opcode.LOADC:
                return Instruction(opcode, _append(self.constants, ast.literal_eval(rest)))
            case Opcode.INTERFACE_CALL:
                return Instruction(opcode, _append(self.constants, words[0]), int(words[1]))
            case Opcode.OP | Opcode.OPN:
                match = _OPERATOR.fullmatch(rest)
                if match is None:
                    raise ValueError("write an operator as aten::name.overload(count)")
                row = Operator(match[1], int(match[2]), int(match[3] or 1))
                count = row.argument_count if opcode == Opcode.OPN else 0
                return Instruction(opcode, _intern(self.operators, row), count)
            case Opcode.CREATE_OBJECT:
                return Instruction(opcode, _append(self.types, parse_type(rest)))
            case Opcode.ISINSTANCE:
                first = len(self.types)
                self.types += map(parse_type, rest.split("|"))
                return Instruction(opcode, first, len(self.types) - first)
            case Opcode.NAMED_TUPLE_CONSTRUCT:
                kind = parse_type(" ".join(words[:-1]))
                return Instruction(opcode, _append(self.types, kind), int(words[-1]))
            case Opcode.LIST_CONSTRUCT | Opcode.DICT_CONSTRUCT:
                return Instruction(opcode, 0, int(rest))
        return Instruction(opcode, *map(int, words))


def _append(table: list[T], item: T) -> int:
    table.append(item)
    return len(table) - 1


def _intern(table: list[T], item: T) -> int:
    return table.index(item) if item in table else _append(table, item)
