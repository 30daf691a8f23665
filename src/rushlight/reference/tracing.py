"""Watches each instruction as it runs. An interpreter that is not watched pays nothing for this."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from rushlight.format.listing import describe_instruction
from rushlight.format.program import Function
from rushlight.reference.interpreter import Calls, Interpreter, Stack, on_creation


class _Watched(list[tuple[int, int, int]]):
    before: Callable[[int], None]

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, int):
            self.before(position)
        return super().__getitem__(position)


def watch(interpreter: Interpreter, before: Callable[[Function, int], None]) -> None:
    """Has `before` told each instruction's function and position."""
    for index, bytecode in interpreter.bytecode.items():
        instructions = _Watched(bytecode.instructions)
        instructions.before = partial(before, bytecode.function)
        interpreter.bytecode[index] = bytecode._replace(instructions=instructions)


@contextmanager
def attaching(hook: Callable[[Interpreter], None]) -> Iterator[None]:
    """Hands `hook` each interpreter that is made within the block."""
    token = on_creation.set(hook)
    try:
        yield
    finally:
        on_creation.reset(token)


def tracing(write: Callable[[str], None]) -> AbstractContextManager[None]:
    """Models that are loaded and run within the block write a line for each instruction."""
    return attaching(partial(_trace, write))


def _trace(write: Callable[[str], None], interpreter: Interpreter) -> None:
    program, call, depth = interpreter.program, interpreter.call, 0

    def instruction(function: Function, position: int) -> None:
        write("    " * (depth - 1) + describe_instruction(program, function, position))

    def nested_call(index: int, arguments: Stack, calls: Calls) -> Stack:
        nonlocal depth
        handle = program.functions[index].handle
        where = (
            f" runs on {handle.backend}" if handle and index not in interpreter.bytecode else ":"
        )
        write("    " * depth + program.functions[index].name + where)
        depth += 1
        try:
            return call(index, arguments, calls)
        finally:
            depth -= 1

    watch(interpreter, instruction)
    vars(interpreter)["call"] = nested_call
