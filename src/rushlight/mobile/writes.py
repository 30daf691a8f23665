"""Finds which functions may change what a module holds, so that the others need no precautions."""

from rushlight.format.bytecode import IMPLICIT_CALLS, implicit_operator
from rushlight.format.opcodes import JUMPS, Opcode
from rushlight.format.program import Function, ProgramFile
from rushlight.format.verifier import stack_effect
from rushlight.mobile.ops import effects

_NUMBERS_AND_TEXT = (bool, int, float, complex, str, type(None))
_GETTERS = ("__getitem__", "get", "items", "pop", "popitem", "select", "setdefault", "values")
_ANY_CONTAINER = 0
"""Stands among the registers once part of the module has been put into some list or dict."""


def may_write_state(program: ProgramFile, function: Function) -> bool:
    """Follows every path, knowing which values may be part of the module or of a constant.

    It takes the function as written, before upgraders stand in for its operators.
    """
    held_registers: set[int] = set()
    while True:
        known = len(held_registers)
        if _walk(program, function, held_registers):
            return True
        if len(held_registers) == known:
            return False


def _walk(program: ProgramFile, function: Function, registers: set[int]) -> bool:
    seen: dict[int, list[bool]] = {}
    pending = [(0, [True, *[False] * (function.argument_count - 1)])]
    while pending:
        position, stack = pending.pop()
        if position in seen:
            stack = list(map(bool.__or__, stack, seen[position]))
            if stack == seen[position]:
                continue
        seen[position] = stack
        instruction = opcode, x, _ = function.instructions[position]
        pops, pushes = stack_effect(function, program.functions, instruction)
        stack, operands = stack[: len(stack) - pops], stack[len(stack) - pops :]
        results = [any(operands)] * pushes
        if opcode == Opcode.OP or opcode in IMPLICIT_CALLS:
            is_plain = opcode == Opcode.OP
            row = function.operators[x] if is_plain else implicit_operator(function, instruction)
            if any(operands[effects.written_operands(row.name)]):
                return True
            if effects.is_insertion(row.name) and any(operands):
                registers.add(_ANY_CONTAINER)
            is_item = _ANY_CONTAINER in registers and effects.split_name(row.name)[0] in _GETTERS
            results = [is_item or any(operands[effects.aliased_operands(row.name)])] * pushes
        elif opcode == Opcode.LIST_UNPACK and _ANY_CONTAINER in registers:
            results = [True] * pushes
        elif opcode in (Opcode.SET_ATTR, Opcode.INTERFACE_CALL) and any(operands):
            return True
        elif opcode in (Opcode.STORE, Opcode.STOREN):
            registers.update(x + i for i, is_held in enumerate(operands) if is_held)
        elif opcode in (Opcode.LOAD, Opcode.MOVE):
            results = [x in registers]
        elif opcode == Opcode.LOADC:
            results = [not isinstance(function.constants[x], _NUMBERS_AND_TEXT)]
        elif opcode == Opcode.LOOP:
            results = operands
        if opcode in JUMPS:
            pending.append((position + x, stack + results[3 * (opcode == Opcode.LOOP) :]))
        if opcode not in (Opcode.JMP, Opcode.RET):
            pending.append((position + 1, stack + results))
    return False
