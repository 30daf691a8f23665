"""The stack machine. It relies on the verifier, and checks only what depends on values."""

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rushlight.errors import ExecutionError, FileError
from rushlight.format.dtypes import Array
from rushlight.format.opcodes import Opcode
from rushlight.format.program import Function, Operator, ProgramFile, WeightRef
from rushlight.runtime.custom_ops import call_custom_op, is_built_in
from rushlight.runtime.delegates.base import BoundRegion
from rushlight.runtime.verifier import callees

REFERENCE = "reference"

SIZE_OPERATORS = frozenset(
    {f"aten::{name}.int" for name in ("add", "sub", "mul", "floordiv", "remainder", "size")}
    | {"prim::min.int", "prim::max.int"}
)
"""Bookkeeping, which does not count as work done by the reference backend."""

# Plain ints compare several times faster than enum members.
_OP, _CALL, _RET = int(Opcode.OP), int(Opcode.CALL), int(Opcode.RET)
_LOAD, _MOVE, _LOADC = int(Opcode.LOAD), int(Opcode.MOVE), int(Opcode.LOADC)
_STORE, _STOREN = int(Opcode.STORE), int(Opcode.STOREN)
_DROP, _DROPR = int(Opcode.DROP), int(Opcode.DROPR)
_JMP, _JF, _LOOP = int(Opcode.JMP), int(Opcode.JF), int(Opcode.LOOP)
_LIST_CONSTRUCT, _LIST_UNPACK = int(Opcode.LIST_CONSTRUCT), int(Opcode.LIST_UNPACK)

Calls: TypeAlias = Counter[str]


class _Bytecode(NamedTuple):
    """A function that is ready to interpret."""

    function: Function
    instructions: list[tuple[int, int, int]]
    implementations: list[Callable[..., Any]]


def interpreted_functions(
    program: ProgramFile, roots: Iterable[int], is_delegated: Callable[[int], bool]
) -> list[int]:
    """The functions whose bytecode may run. Asks once about each function that it reaches."""
    interpreted = []
    reached = list(dict.fromkeys(roots))
    seen = set(reached)
    for index in reached:
        function = program.functions[index]
        if is_delegated(index) and function.handle is not None:
            called: Iterable[int] = function.handle.objects
        else:
            interpreted.append(index)
            called = callees(function)
        new = sorted(set(called) - seen)
        seen.update(new)
        reached += new
    return interpreted


class Interpreter:
    """Runs a program's functions. It holds no state, so threads and clones share one.

    It owns its regions, and closes them once nothing, not even a call in flight, refers to it.
    """

    def __init__(self, program: ProgramFile, regions: Mapping[int, BoundRegion]) -> None:
        self.program = program
        self._regions = {
            index: (function.handle, regions[index].run)
            for index, function in enumerate(program.functions)
            if function.handle is not None and index in regions
        }
        # At exit a daemon thread may still be inside a kernel.
        weakref.finalize(self, _close_all, list(regions.values())).atexit = False
        self._arrays: dict[int, Array] = {}
        self._conversion_lock = threading.Lock()

        roots = [method.function for method in program.methods]
        _require_built_in(self.operators_of(roots))
        self._bytecode = {
            index: _prepare(program.functions[index])
            for index in interpreted_functions(program, roots, regions.__contains__)
        }

    def operators_of(self, roots: Iterable[int]) -> list[str]:
        """The names of the operators that calling these functions may run in NumPy."""
        reached = interpreted_functions(self.program, roots, self._regions.__contains__)
        functions = [self.program.functions[index] for index in reached]
        return sorted({row.name for function in functions for row in function.operators})

    def weight(self, index: int) -> Array:
        """A weight in row-major order, converted when first needed."""
        if index not in self._arrays:
            with self._conversion_lock:
                if index not in self._arrays:
                    array = self.program.weights[index].to_array().view()
                    array.flags.writeable = False
                    self._arrays[index] = array
        return self._arrays[index]

    def call(self, index: int, arguments: list[Any], calls: Calls) -> list[Any]:
        """Runs a function. Takes over `arguments`, and counts each backend's work in `calls`."""
        if index in self._regions:
            handle, run = self._regions[index]
            calls[handle.backend] += 1
            if not handle.objects:
                return run(arguments)
            bound = (self._regions[i][0] for i in handle.objects if i in self._regions)
            calls.update(f"{inner.backend} in {handle.backend}" for inner in bound)
            return run(arguments, partial(self.call, calls=calls))
        bytecode = self._bytecode[index]
        if not bytecode.implementations:
            return self._interpret(bytecode, arguments, calls)
        with np.errstate(all="ignore"):
            return self._interpret(bytecode, arguments, calls)

    def _interpret(self, bytecode: _Bytecode, stack: list[Any], calls: Calls) -> list[Any]:
        function, instructions, implementations = bytecode
        registers: list[Any] = [None] * (function.register_count + 1)
        position = 0
        try:
            while True:
                opcode, x, n = instructions[position]
                if opcode == _MOVE:
                    stack.append(registers[x])
                    registers[x] = None
                elif opcode == _LOAD:
                    stack.append(registers[x])
                elif opcode == _STORE:
                    registers[x] = stack.pop()
                elif opcode == _STOREN:
                    registers[x : x + n] = _pop(stack, n)
                elif opcode == _LOADC:
                    constant = function.constants[x]
                    stack.append(
                        self.weight(constant.index) if isinstance(constant, WeightRef) else constant
                    )
                elif opcode == _OP:
                    if function.operators[x].name not in SIZE_OPERATORS:
                        calls[REFERENCE] += 1
                    _apply(function.operators[x], implementations[x], stack)
                elif opcode == _CALL:
                    count = self.program.functions[x].argument_count
                    stack += self.call(x, _pop(stack, count), calls)
                elif opcode == _RET:
                    return stack
                elif opcode == _DROPR:
                    registers[x] = None
                elif opcode == _DROP:
                    stack.pop()
                elif opcode == _LIST_CONSTRUCT:
                    stack.append(_pop(stack, n))
                elif opcode == _LIST_UNPACK:
                    stack += _exactly(x, stack.pop())
                elif (
                    opcode == _JMP
                    or (opcode == _JF and not stack.pop())
                    or (opcode == _LOOP and not _start_trip(stack, n))
                ):
                    position += x - 1
                position += 1
        except Exception as error:
            if opcode == _CALL and isinstance(error, ExecutionError):
                raise
            raise ExecutionError(_describe_failure(function, position, error)) from error


def _close_all(regions: list[BoundRegion]) -> None:
    for region in regions:
        region.close()


def _built_in_operators() -> Mapping[str, Callable[..., Any]]:
    # Imported late: a model that is one native call starts without them.
    operators: Mapping[str, Callable[..., Any]] = import_module("rushlight.runtime.ops").OPERATORS
    return operators


def _require_built_in(names: list[str]) -> None:
    missing = [name for name in names if is_built_in(name) and name not in _built_in_operators()]
    if missing:
        raise FileError(
            f"The model uses operators that this release lacks: {', '.join(missing)}. "
            "Upgrade Rushlight here, or compile the model again with this release."
        )


def _prepare(function: Function) -> _Bytecode:
    implementations = [
        _built_in_operators()[row.name]
        if is_built_in(row.name)
        else partial(call_custom_op, row.name, row.result_count)
        for row in function.operators
    ]
    instructions = [(int(opcode), x, n) for opcode, x, n in function.instructions]
    return _Bytecode(function, instructions, implementations)


def _pop(stack: list[Any], count: int) -> list[Any]:
    start = len(stack) - count
    values = stack[start:]
    del stack[start:]
    return values


def _apply(operator: Operator, implementation: Callable[..., Any], stack: list[Any]) -> None:
    result = implementation(*_pop(stack, operator.argument_count))
    if operator.result_count == 1:
        stack.append(np.asarray(result) if isinstance(result, np.generic) else result)
    elif operator.result_count:
        stack += _exactly(operator.result_count, result)


def _exactly(count: int, values: Any) -> list[Any]:
    if not isinstance(values, list | tuple) or len(values) != count:
        raise ExecutionError(f"expected a sequence of {count} values")
    return [np.asarray(value) if isinstance(value, np.generic) else value for value in values]


def _start_trip(stack: list[Any], n: int) -> bool:
    """Does LOOP's work on the stack, and says whether the body runs again."""
    base = len(stack) - n - 1
    count, limit, condition = stack[base : base + 3]
    if count < limit and condition:
        stack[base], stack[base + 2] = count + 1, count
        return True
    del stack[base : base + 3]
    return False


def _describe_failure(function: Function, position: int, error: Exception) -> str:
    opcode, x, _ = function.instructions[position]
    what = function.operators[x].name if opcode == Opcode.OP else opcode.name
    origin = function.origins[position] if function.origins else ""
    cause = str(error) or type(error).__name__
    return f"{what} failed in {origin}: {cause}" if origin else f"{what} failed: {cause}"
