"""Turns the tables of bytecode.pkl into the interpreter's functions."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from keyword import iskeyword
from typing import Any, TypeAlias

from rushlight.format.container import Malformed
from rushlight.format.opcodes import Instruction, Opcode
from rushlight.format.program import Function, Operator, ScriptType
from rushlight.format.script_types import parse_type
from rushlight.format.verifier import is_well_formed
from rushlight.mobile.ops import schemas

_MAX_READINGS = 64

Table: TypeAlias = Sequence[tuple[str, Any]]
Record: TypeAlias = tuple[object, Table, Table]
"""A function's name, code and schema. `reader` refuses a file in which they are anything else."""


@dataclass(frozen=True)
class Parameter:
    name: str
    type: ScriptType
    default: object
    """None also where there is no default: a file does not tell the two apart."""


@dataclass(frozen=True)
class ScriptFunction:
    function: Function
    parameters: tuple[Parameter, ...]
    """The first is `self`."""


def operator_names(record: Record) -> Iterator[str]:
    for name, overload, *_ in dict(record[1])["operators"]:
        yield ".".join(filter(None, (name, overload)))


def convert(record: Record) -> ScriptFunction:
    """Its operators' arity comes from their implementations, so it may use no unknown one."""
    name, tables, schema = record[0], dict(record[1]), dict(record[2])
    parameters = tuple(
        Parameter(_text(fields["name"]), parse_type(fields["type"]), fields["default_value"])
        for fields in map(dict, schema["arguments"])
    )
    parameters = tuple(_with_distinct_names(parameters))
    names = list(operator_names(record))
    function = Function(
        _text(name),
        len(parameters),
        1,
        _integer(tables["register_size"]),
        tuple(_instruction(*instruction) for instruction in tables["instructions"]),
        (),
        tuple(tables["constants"]),
        types=tuple(map(parse_type, tables["types"])),
    )
    choices = [_argument_counts(*pair) for pair in zip(names, tables["operators"], strict=True)]
    readings = [
        _linked(function, names, counts)
        for counts in itertools.islice(itertools.product(*choices), _MAX_READINGS)
    ]
    # If none fits, the verifier will say what is wrong with the likeliest.
    return ScriptFunction(next(filter(is_well_formed, readings), readings[0]), parameters)


def _with_distinct_names(parameters: Sequence[Parameter]) -> Iterator[Parameter]:
    """A trace may give several parameters one name, or one such as "input.1"."""
    taken: set[str] = set()
    for position, parameter in enumerate(parameters):
        name = parameter.name.partition(".")[0]
        name = name if name.isidentifier() and not iskeyword(name) else f"input_{position}"
        while name in taken:
            name += f"_{position}"
        taken.add(name)
        yield replace(parameter, name=name)


def _argument_counts(name: str, row: Sequence[object]) -> Sequence[int]:
    # What an exception leaves on the stack never mattered, so its count is not to be trusted.
    is_stated = len(row) > 2 and _integer(row[2]) >= 0 and name != "prim::RaiseException"
    return (_integer(row[2]),) if is_stated else schemas.argument_counts(name)


def _linked(function: Function, names: list[str], counts: Sequence[int]) -> Function:
    """With an operator table that has one row for each way an operator is used."""
    rows: dict[Operator, int] = {}
    code, linked = function.instructions, list(function.instructions)
    for position, (opcode, x, n) in enumerate(code):
        if opcode in (Opcode.OP, Opcode.OPN):
            if not 0 <= x < len(names):
                raise Malformed(f"operator {x} does not exist")
            results = schemas.arity(names[x]).result_count
            if results == schemas.ANY_COUNT:
                after = code[position + 1]
                results = after.n if after.opcode == Opcode.STOREN else 1
            row = Operator(names[x], counts[x], results)
            linked[position] = Instruction(opcode, rows.setdefault(row, len(rows)), n)
    return replace(function, instructions=tuple(linked), operators=tuple(rows))


def _instruction(name: str, x: int, n: int) -> Instruction:
    opcode = Opcode.__members__.get(_text(name).strip("_"))
    if opcode is None or opcode is Opcode.CALL:
        raise Malformed(f"PyTorch Mobile has no instruction {name[:50]!r}")
    return Instruction(opcode, _integer(x), _integer(n))


def _integer(value: object) -> int:
    if type(value) is not int:
        raise Malformed("a number in its bytecode is not an integer")
    return value


def _text(value: object) -> str:
    if type(value) is not str:
        raise Malformed("a name in its bytecode is not text")
    return value
