"""The stack machine. It relies on the verifier, and checks only what depends on values."""

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import cached_property, partial
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rushlight.errors import ExecutionError, FileError
from rushlight.format.bytecode import (
    IMPLICIT_CALLS,
    implicit_operator,
    interpreted_functions,
    operator_names,
)
from rushlight.format.dtypes import Array
from rushlight.format.opcodes import Opcode
from rushlight.format.program import Function, Operator, ProgramFile, WeightRef
from rushlight.format.verifier import MAX_CALL_DEPTH
from rushlight.mobile import instructions as mobile_instructions
from rushlight.mobile.instructions import as_object, pop
from rushlight.runtime.backends.base import BoundRegion, Declined
from rushlight.runtime.custom_ops import call_custom_op, is_built_in
from rushlight.runtime.device_array import DeviceArray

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
_INTERFACE_CALL = int(Opcode.INTERFACE_CALL)
_NESTING = _CALL, _INTERFACE_CALL, _JF, _LOOP
"""These may run other bytecode, whose failures are already described."""

Calls: TypeAlias = Counter[str]
Lookup: TypeAlias = Callable[[str], Callable[..., Any] | None]
"""Finds an operator's implementation by name, or gives None."""

on_creation: ContextVar[Callable[["Interpreter"], None] | None] = ContextVar("hook", default=None)
"""Is shown each new interpreter. Tracing works this way, so that other runs pay nothing for it."""
_interface_depth = ContextVar("interface_depth", default=0)


class Bytecode(NamedTuple):
    """A function that is ready to interpret. Whatever runs an operator has become an OP."""

    function: Function
    instructions: list[tuple[int, int, int]]
    operators: list[Operator]
    implementations: list[Callable[..., Any]]


class Frame(NamedTuple):
    """A call in progress, stopped at an instruction."""

    bytecode: Bytecode
    position: int
    stack: list[Any]
    registers: list[Any]
    calls: Calls


class Interpreter:
    """Runs a program's functions. It holds no state, so threads and clones share one.

    It owns its regions, and closes them once nothing, not even a call in flight, refers to it.

    To run bytecode on values other than arrays, give it a `lookup`, and override `tensor_type`,
    `branch` and `loop`. `roots` are the functions that will be called, by default the methods'.
    """

    tensor_type: type | tuple[type, ...] = np.ndarray

    def __init__(
        self,
        program: ProgramFile,
        regions: Mapping[int, BoundRegion],
        lookup: Lookup | None = None,
        roots: Iterable[int] | None = None,
    ) -> None:
        if program.is_outdated:
            raise ValueError("A program must be upgraded before it is interpreted.")
        self.program = program
        self.regions = {
            index: (function.handle, regions[index])
            for index, function in enumerate(program.functions)
            if function.handle is not None and index in regions
        }
        self.entries = {index: region.run for index, region in regions.items()}
        self.bound_backends = {handle.backend for handle, _ in self.regions.values()}
        # At exit a daemon thread may still be inside a kernel.
        weakref.finalize(self, _close_all, list(regions.values())).atexit = False
        self._arrays: dict[int, Array] = {}
        self._conversion_lock = threading.Lock()

        roots = [method.function for method in program.methods] if roots is None else list(roots)
        found = _find_all(self.operators_of(roots), lookup or find_operator)
        self.bytecode = {
            index: _prepare(program.functions[index], found)
            for index in interpreted_functions(program, roots, regions.__contains__)
        }
        self.is_watched = on_creation.get() is not None
        if hook := on_creation.get():
            hook(self)

    def operators_of(self, roots: Iterable[int]) -> list[str]:
        """The names of the operators that calling these functions may run in NumPy."""
        reached = interpreted_functions(self.program, roots, self.regions.__contains__)
        functions = [self.program.functions[index] for index in reached]
        return sorted({name for function in functions for name in operator_names(function)})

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
        if index in self.regions:
            handle, run = self.regions[index][0], self.entries[index]
            calls[handle.backend] += 1
            if handle.objects:
                bound = (self.regions[i][0] for i in handle.objects if i in self.regions)
                calls.update(f"{inner.backend} in {handle.backend}" for inner in bound)
                return run(arguments, partial(self.call, calls=calls))
            try:
                return run(arguments)
            except Declined:
                calls[handle.backend] -= 1
                if index not in self.bytecode:
                    function = self.program.functions[index]
                    found = _find_all(sorted(operator_names(function)), find_operator)
                    self.bytecode[index] = _prepare(function, found)
        bytecode = self.bytecode[index]
        if bytecode.function.handle is not None:
            arguments = [x.on_host() if isinstance(x, DeviceArray) else x for x in arguments]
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

    def run_until(self, frame: Frame, stop: int) -> list[Any]:
        """Runs part of a function, such as one arm of a branch, on the frame's own lists."""
        bytecode, position, stack, registers, calls = frame
        instructions = list(bytecode.instructions)
        instructions[stop] = _RET, 0, 0
        part = bytecode._replace(instructions=instructions)
        return self._interpret(part, stack, calls, registers, position)

    def _interpret(
        self,
        bytecode: Bytecode,
        stack: list[Any],
        calls: Calls,
        registers: list[Any] | None = None,
        position: int = 0,
    ) -> list[Any]:
        function, instructions, operators, implementations = bytecode
        if registers is None:
            registers = [None] * (function.register_count + 1)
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
                    registers[x : x + n] = pop(stack, n)
                elif opcode == _LOADC:
                    constant = function.constants[x]
                    stack.append(
                        self.weight(constant.index) if isinstance(constant, WeightRef) else constant
                    )
                elif opcode == _OP:
                    if operators[x].name not in SIZE_OPERATORS:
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
                elif opcode == _INTERFACE_CALL:
                    stack += self._call_method(function.constants[x], pop(stack, n), calls)
                else:
                    mobile_instructions.execute(function, position, stack, self.tensor_type)
                position += 1
        except Exception as error:
            if opcode in _NESTING and isinstance(error, ExecutionError):
                raise
            raise ExecutionError(_describe_failure(bytecode, position, error)) from error

    def _call_method(self, name: str, arguments: list[Any], calls: Calls) -> list[Any]:
        """The object chooses the function, so the verifier can check neither it nor the depth."""
        qualified = f"{as_object(arguments[0]).class_name}.{name}"
        index = self._function_indices.get(qualified)
        if index not in self.bytecode:
            raise ExecutionError(f"The file lacks the method {qualified}. Export the model again.")
        callee = self.program.functions[index]
        if (callee.argument_count, callee.result_count) != (len(arguments), 1):
            raise ExecutionError(f"{qualified} does not take {len(arguments)} values and give one.")
        depth = _interface_depth.get()
        if depth >= MAX_CALL_DEPTH:
            raise ExecutionError(f"Calls of {qualified} nest more than {MAX_CALL_DEPTH} deep.")
        token = _interface_depth.set(depth + 1)
        try:
            return self.call(index, arguments, calls)
        finally:
            _interface_depth.reset(token)

    @cached_property
    def _function_indices(self) -> dict[str, int]:
        return {function.name: index for index, function in enumerate(self.program.functions)}


def _close_all(regions: list[BoundRegion]) -> None:
    for region in regions:
        region.close()


def find_operator(name: str) -> Callable[..., Any] | None:
    """A built-in operator's NumPy implementation."""
    if not is_built_in(name):
        return None
    # Imported late: a model that is one native call starts without them, and only PyTorch
    # Mobile's files and upgraders need TorchScript's.
    found: Callable[..., Any] | None = import_module("rushlight.reference.ops").OPERATORS.get(name)
    return found or import_module("rushlight.mobile.ops").find(name)


def _find_all(names: list[str], lookup: Lookup) -> dict[str, Callable[..., Any]]:
    """Leaves out custom operators, which may be registered later."""
    found = {name: each for name in names if (each := lookup(name)) is not None}
    if missing := [name for name in names if is_built_in(name) and name not in found]:
        raise FileError(
            f"The model uses operators that this release lacks: {', '.join(missing)}. "
            "Upgrade Rushlight here, or compile the model again with this release."
        )
    return found


def _prepare(function: Function, found: Mapping[str, Callable[..., Any]]) -> Bytecode:
    operators = list(function.operators)
    instructions = [(int(opcode), x, n) for opcode, x, n in function.instructions]
    for position, instruction in enumerate(function.instructions):
        if instruction.opcode in IMPLICIT_CALLS:
            instructions[position] = _OP, len(operators), 0
            operators.append(implicit_operator(function, instruction))
    implementations = [
        found.get(row.name) or partial(call_custom_op, row.name, row.result_count)
        for row in operators
    ]
    return Bytecode(function, instructions, operators, implementations)


def _apply(operator: Operator, implementation: Callable[..., Any], stack: list[Any]) -> None:
    result = implementation(*pop(stack, operator.argument_count))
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


def _describe_failure(bytecode: Bytecode, position: int, error: Exception) -> str:
    function, (opcode, x, _) = bytecode.function, bytecode.instructions[:][position]
    what = bytecode.operators[x].name if opcode == _OP else Opcode(opcode).name
    origin = function.origins[position] if function.origins else ""
    cause = str(error) or type(error).__name__
    if what == "prim::RaiseException":
        return f"The model raised an exception in {origin or function.name}: {cause}"
    return f"{what} failed in {origin}: {cause}" if origin else f"{what} failed: {cause}"
