"""Reads TorchScript's `if` statements back from their jumps."""

from rushlight.format.opcodes import JUMPS, Opcode
from rushlight.format.program import Function


def arms_of(function: Function, position: int) -> tuple[range, range] | None:
    """The instructions that the JF here chooses between, unless they are laid out otherwise."""
    middle = position + function.instructions[position].x
    join = function.instructions[middle - 1]
    if join.opcode != Opcode.JMP or join.x < 1:
        return None
    return range(position + 1, middle - 1), range(middle, middle - 1 + join.x)


def certain_failure(function: Function, arm: range) -> str | None:
    """The message, if the arm raises an exception before it can branch."""
    texts = []
    for opcode, x, _ in function.instructions[arm.start : arm.stop]:
        if opcode in JUMPS:
            break
        if opcode == Opcode.LOADC and isinstance(function.constants[x], str):
            texts.append(function.constants[x])
        name = function.operators[x].name if opcode == Opcode.OP else ""
        if opcode == Opcode.RAISE_EXCEPTION or name == "prim::RaiseException":
            return next(filter(None, texts), "The model raised an exception.")
    return None
