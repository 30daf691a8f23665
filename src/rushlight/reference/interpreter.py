"""The stack machine. It relies on the verifier, and checks only what depends on values."""

import operator
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rushlight.errors import CancelledError, ExecutionError, FileError
from rushlight.format.bytecode import IMPLICIT_CALLS, implicit_operator, interpreted_functions
from rushlight.format.deferred import Deferred, Rows
from rushlight.format.dtypes import Array
from rushlight.format.opcodes import Opcode
from rushlight.format.program import Function, Operator, ProgramFile, WeightRef
from rushlight.reference.cancellation import of_this_call

REFERENCE = "reference"

BOOKKEEPING = frozenset(
    {f"aten::{name}.int" for name in ("add", "sub", "mul", "floordiv", "remainder", "size")}
    | {"prim::min.int", "prim::max.int", "aten::Bool.Tensor"}
)
"""Sizes and conditions, which do not count as work done by the reference backend."""

# Plain ints compare several times faster than enum members.
_OP, _CALL, _RET = int(Opcode.OP), int(Opcode.CALL), int(Opcode.RET)
_LOAD, _MOVE, _LOADC = int(Opcode.LOAD), int(Opcode.MOVE), int(Opcode.LOADC)
_STORE, _STOREN = int(Opcode.STORE), int(Opcode.STOREN)
_DROP, _DROPR = int(Opcode.DROP), int(Opcode.DROPR)
_JMP, _JF, _LOOP = int(Opcode.JMP), int(Opcode.JF), int(Opcode.LOOP)
_LIST_CONSTRUCT, _LIST_UNPACK = int(Opcode.LIST_CONSTRUCT), int(Opcode.LIST_UNPACK)
_NESTING = _CALL, int(Opcode.INTERFACE_CALL), _JF, _LOOP
"""These may run other bytecode, whose failures are already described."""

Calls: TypeAlias = Counter[str]
"""How much each backend has run: regions, or operators for the reference."""
Stack: TypeAlias = list[Any]
"""Tensors, numbers, lists and more. Bytecode has no types, so only its operators know which."""
Instructions: TypeAlias = list[tuple[int, int, int]]
Implementation: TypeAlias = Callable[..., object]

_UPGRADER_PRIMITIVES: dict[str, Implementation] = {
    "aten::__is__": operator.is_,
    "aten::__not__": operator.not_,
    "aten::Float.Scalar": float,
    "aten::is_floating_point": lambda x: x.dtype.kind == "f",
}
"""Upgraders ask these of their operands. No graph holds them."""

on_creation: ContextVar[Callable[["Interpreter"], None] | None] = ContextVar("hook", default=None)
"""Is shown each new interpreter. Tracing works this way, so that other runs pay nothing for it."""


class Bytecode(NamedTuple):
    """A function that is ready to interpret. Whatever runs an operator has become an OP."""

    function: Function
    instructions: Instructions
    operators: list[Operator]
    implementations: list[Implementation]


class Frame(NamedTuple):
    """A call in progress, stopped at an instruction."""

    bytecode: Bytecode
    position: int
    stack: Stack
    registers: Stack
    calls: Calls


class Interpreter:
    """Runs a program's functions on NumPy. It holds no state, so threads and clones share one.

    To run bytecode on values other than arrays, override `find`, `branch`, `loop` and `execute`.
    `roots` are the functions that will be called.
    """

    def __init__(self, program: ProgramFile, roots: Iterable[int]) -> None:
        if program.is_outdated:
            raise ValueError("A program must be upgraded before it is interpreted.")
        self.program = program
        self._arrays: dict[int, Array] = {}
        self._conversion_lock = threading.Lock()
        self.bytecode: dict[int, Bytecode] = {}
        self.prepare(interpreted_functions(program, roots, self.is_bound))
        self.is_watched = on_creation.get() is not None
        if hook := on_creation.get():
            hook(self)

    def is_bound(self, index: int) -> bool:
        """Whether a backend runs this function in place of its bytecode."""
        return False

    def find(self, row: Operator) -> Implementation | None:
        # Imported late, so that a model which is one native call starts without them.
        from rushlight.reference.ops import OPERATORS

        return OPERATORS.get(row.name) or _UPGRADER_PRIMITIVES.get(row.name)

    def prepare(self, indices: Iterable[int]) -> None:
        """Finds the operators of these functions, or names all that are missing."""
        functions = {index: self.program.functions[index] for index in indices}
        codes = {index: _with_explicit_operators(each) for index, each in functions.items()}
        rows = {row for _, operators in codes.values() for row in operators}
        found = {row: implementation for row in rows if (implementation := self.find(row))}
        if missing := sorted({row.name for row in rows - found.keys()}):
            raise FileError(
                f"The model uses operators that this release lacks: {', '.join(missing)}. "
                "Upgrade Rushlight here, or compile the model again with this release."
            )
        for index, (instructions, operators) in codes.items():
            implementations = [found[row] for row in operators]
            self.bytecode[index] = Bytecode(
                functions[index], instructions, operators, implementations
            )

    def weight(self, index: int) -> Rows:
        """A weight in row-major order, converted when first needed."""
        weight = self.program.weights[index]
        if isinstance(weight.stored, Deferred) and weight.layout is None:
            return weight.stored
        if index not in self._arrays:
            with self._conversion_lock:
                if index not in self._arrays:
                    array = weight.to_array().view()
                    array.flags.writeable = False
                    self._arrays[index] = array
        return self._arrays[index]

    def call(self, index: int, arguments: Stack, calls: Calls) -> Stack:
        """Runs a function. Takes over `arguments`, and counts each backend's work in `calls`."""
        bytecode = self.bytecode[index]
        if not bytecode.implementations:
            return self._interpret(bytecode, arguments, calls)
        with np.errstate(all="ignore"):
            return self._interpret(bytecode, arguments, calls)

    def branch(self, frame: Frame) -> int:
        """Does the work of JF when its condition is not a bool. Gives the next position."""
        jump = frame.bytecode.function.instructions[frame.position].x
        return frame.position + (1 if frame.stack.pop() else jump)

    def loop(self, frame: Frame) -> int:
        """Does the work of LOOP when its limit or condition is not an int or bool. Likewise."""
        _, jump, n = frame.bytecode.function.instructions[frame.position]
        return frame.position + (1 if _start_trip(frame.stack, n) else jump)

    def execute(self, frame: Frame) -> None:
        """Runs any other instruction. Of these an upgrader needs only ISINSTANCE, on a number."""
        function = frame.bytecode.function
        opcode, x, n = function.instructions[frame.position]
        if opcode != Opcode.ISINSTANCE:
            raise ExecutionError("only a .ptl file may hold this instruction")
        names = [kind.name for kind in function.types[x : x + n]]
        frame.stack.append(type(frame.stack.pop()).__name__ in names)

    def run_until(self, frame: Frame, stop: int) -> Stack:
        """Runs part of a function, such as one arm of a branch, on the frame's own lists."""
        bytecode, position, stack, registers, calls = frame
        instructions = list(bytecode.instructions)
        instructions[stop] = _RET, 0, 0
        part = bytecode._replace(instructions=instructions)
        return self._interpret(part, stack, calls, registers, position)

    def _interpret(
        self,
        bytecode: Bytecode,
        stack: Stack,
        calls: Calls,
        registers: Stack | None = None,
        position: int = 0,
    ) -> Stack:
        function, instructions, operators, implementations = bytecode
        if registers is None:
            registers = [None] * (function.register_count + 1)
        cancellation = of_this_call.get()
        try:
            while True:
                if cancellation.is_requested:
                    cancellation.check()
                opcode, x, n = instructions[position]
                if opcode == _MOVE:
                    stack.append(registers[x])
                    registers[x] = None
                elif opcode == _LOAD:
                    stack.append(registers[x])
                elif opcode == _STORE:
                    registers[x] = stack.pop()
                elif opcode == _STOREN:
                    registers[x : x + n] = pop(stack, n)
                elif opcode == _LOADC:
                    constant = function.constants[x]
                    stack.append(
                        self.weight(constant.index) if isinstance(constant, WeightRef) else constant
                    )
                elif opcode == _OP:
                    if operators[x].name not in BOOKKEEPING:
                        calls[REFERENCE] += 1
                    _apply(operators[x], implementations[x], stack)
                elif opcode == _CALL:
                    count = self.program.functions[x].argument_count
                    stack += self.call(x, pop(stack, count), calls)
                elif opcode == _RET:
                    return stack
                elif opcode == _DROPR:
                    registers[x] = None
                elif opcode == _DROP:
                    stack.pop()
                elif opcode == _LIST_CONSTRUCT:
                    stack.append(pop(stack, n))
                elif opcode == _LIST_UNPACK:
                    stack += _exactly(x, stack.pop())
                elif opcode == _JMP:
                    position += x - 1
                elif opcode == _JF:
                    if type(stack[-1]) is not bool:
                        frame = Frame(bytecode, position, stack, registers, calls)
                        position = self.branch(frame) - 1
                    elif not stack.pop():
                        position += x - 1
                elif opcode == _LOOP:
                    if type(stack[-n]) is not int or type(stack[1 - n]) is not bool:
                        frame = Frame(bytecode, position, stack, registers, calls)
                        position = self.loop(frame) - 1
                    elif not _start_trip(stack, n):
                        position += x - 1
                else:
                    self.execute(Frame(bytecode, position, stack, registers, calls))
                position += 1
        except CancelledError:
            raise
        except Exception as error:
            if opcode in _NESTING and isinstance(error, ExecutionError):
                raise
            raise ExecutionError(_describe_failure(bytecode, position, error)) from error


def pop(stack: Stack, count: int) -> Stack:
    start = len(stack) - count
    values = stack[start:]
    del stack[start:]
    return values


def _with_explicit_operators(function: Function) -> tuple[Instructions, list[Operator]]:
    operators = list(function.operators)
    instructions = [(int(opcode), x, n) for opcode, x, n in function.instructions]
    for position, instruction in enumerate(function.instructions):
        if instruction.opcode in IMPLICIT_CALLS:
            instructions[position] = _OP, len(operators), 0
            operators.append(implicit_operator(function, instruction))
    return instructions, operators


def _apply(row: Operator, implementation: Implementation, stack: Stack) -> None:
    result = implementation(*pop(stack, row.argument_count))
    if row.result_count == 1:
        stack.append(np.asarray(result) if isinstance(result, np.generic) else result)
    elif row.result_count:
        stack += _exactly(row.result_count, result)


def _exactly(count: int, values: object) -> Stack:
    if not isinstance(values, list | tuple) or len(values) != count:
        raise ExecutionError(f"expected a sequence of {count} values")
    return [np.asarray(value) if isinstance(value, np.generic) else value for value in values]


def _start_trip(stack: Stack, n: int) -> bool:
    """Does LOOP's work on the stack, and says whether the body runs again."""
    base = len(stack) - n - 1
    count, limit, condition = stack[base : base + 3]
    if count < limit and condition:
        stack[base], stack[base + 2] = count + 1, count
        return True
    del stack[base : base + 3]
    return False


def _describe_failure(bytecode: Bytecode, position: int, error: Exception) -> str:
    function, (opcode, x, _) = bytecode.function, bytecode.instructions[:][position]
    what = bytecode.operators[x].name if opcode == _OP else Opcode(opcode).name
    origin = function.origins[position] if function.origins else ""
    cause = str(error) or type(error).__name__
    if what == "prim::RaiseException":
        return f"The model raised an exception in {origin or function.name}: {cause}"
    return f"{what} failed in {origin}: {cause}" if origin else f"{what} failed: {cause}"
