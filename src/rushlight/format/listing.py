"""Bytecode as text."""

import reprlib
from collections.abc import Iterator

import numpy as np

from rushlight.format import routines
from rushlight.format.opcodes import JUMPS, Opcode
from rushlight.format.program import Function, ProgramFile, WeightRef
from rushlight.format.steps import STEP_OPERATORS, row_of

_WITH_X = {"LOAD", "MOVE", "STORE", "DROPR", "LIST_UNPACK", "GET_ATTR", "SET_ATTR", "FORMAT"}
_WITH_N = {"LIST_CONSTRUCT", "DICT_CONSTRUCT"}
_STEP_ARGUMENTS = {row_of(name): ", ".join(step.arguments) for name, step in STEP_OPERATORS.items()}
_BRIEFLY = reprlib.Repr()
_BRIEFLY.maxtuple = 32  # enough for all of a step's axes


def disassemble(program: ProgramFile) -> Iterator[str]:
    for function in program.functions:
        region = f", bound to {function.handle.backend} where it can be" if function.handle else ""
        counts = f"takes {function.argument_count}, gives {function.result_count}"
        yield f"function {function.name}: {counts}{region}"
        for position in range(len(function.instructions)):
            yield describe_instruction(program, function, position)
            opcode, x, _ = function.instructions[position]
            if opcode == Opcode.LOADC and isinstance(routine := function.constants[x], bytes):
                yield from (f"{'':9}{line}" for line in routines.disassemble(routine))


def describe_instruction(program: ProgramFile, function: Function, position: int) -> str:
    opcode, x, n = function.instructions[position]
    operand: object = ""
    if opcode in (Opcode.OP, Opcode.OPN):
        row = function.operators[x]
        operand = f"{row.name}({_STEP_ARGUMENTS[row]})" if row in _STEP_ARGUMENTS else row.name
    elif opcode in (Opcode.LOADC, Opcode.INTERFACE_CALL):
        operand = _describe_constant(program, function.constants[x])
    elif opcode == Opcode.CALL:
        operand = program.functions[x].name
    elif opcode in JUMPS:
        operand = f"to {position + x}"
    elif opcode in (Opcode.STOREN, Opcode.TUPLE_SLICE):
        operand = f"{x}..{x + n - 1}"
    elif opcode in (Opcode.ISINSTANCE, Opcode.CREATE_OBJECT, Opcode.NAMED_TUPLE_CONSTRUCT):
        operand = " | ".join(
            map(str, function.types[x : x + n if opcode == Opcode.ISINSTANCE else x + 1])
        )
    elif opcode.name in _WITH_X or opcode == Opcode.TUPLE_CONSTRUCT:
        operand = x
    elif opcode.name in _WITH_N:
        operand = n
    return f"{position:5}  {opcode.name} {operand}".rstrip()


def _describe_constant(program: ProgramFile, constant: object) -> str:
    if isinstance(constant, WeightRef):
        weight = program.weights[constant.index]
        return f"{weight.name}: {weight.stored.dtype} {list(weight.shape)}"
    if isinstance(constant, bytes):
        return "routine"
    if isinstance(constant, np.ndarray):
        return f"{constant.dtype} {list(constant.shape)}"
    is_plain = isinstance(constant, int | float | complex | str | tuple | list | dict | None)
    return " ".join(_BRIEFLY.repr(constant).split()) if is_plain else type(constant).__name__
