"""Binds a region's step function to the core, which checks it and runs it."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

from rushlight.errors import ExecutionError, FileError
from rushlight.format.bytecode import interpreted_functions
from rushlight.format.dtypes import CODE_OF_DTYPE
from rushlight.format.opcodes import Opcode
from rushlight.format.program import Function, Handle, ProgramFile, Signature, WeightRef
from rushlight.format.steps import placed_outputs
from rushlight.format.terms import Term, TermWriter
from rushlight.runtime import cpu
from rushlight.runtime.backends.base import BoundRegion, Callee, Pointer
from rushlight.runtime.backends.kernels.abi import ffi
from rushlight.runtime.backends.kernels.core import open_core
from rushlight.runtime.backends.kernels.externals import Externals
from rushlight.runtime.backends.kernels.pool import shared_pool
from rushlight.runtime.backends.kernels.region import Kernel, KernelRegion, on_tensor_boundary
from rushlight.runtime.budget import Claim, in_force

_AGAIN = "Copy or compile it again."


class PortableBackend:
    def __init__(self, program: ProgramFile, threads: int) -> None:
        self._program, self._threads = program, threads
        self._core = open_core()

    def bind(self, handle: Handle, weights: object, objects: Sequence[Callee] = ()) -> BoundRegion:
        """The steps name their own weights."""
        core, tables = self._core, _Tables(self._program, handle, objects)
        complaint = ffi.new("rl_complaint *")
        steps = core.rl_steps_prepare(tables.region, cpu.host_levels()[0].encode(), complaint)
        if not steps:
            place, problem = (
                tables.place(complaint.function, complaint.position),
                ffi.string(complaint.problem),
            )
            raise FileError(
                f"The model {self._program.name!r} is malformed, or needs a later release: "
                f"in {place}, {problem.decode()}. Upgrade Rushlight, or compile the model again."
            )
        weakref.finalize(tables, core.rl_steps_free, steps).atexit = False
        tables.claim.resize(tables.claim.nbytes + core.rl_steps_bytes(steps))
        kernel = Kernel(
            partial(core.rl_steps_run, steps),
            tables,
            core.rl_steps_block_count(steps),
            tables.describe_failure,
        )
        externals = (
            Externals(handle, _find_glue, objects, shares_threads=False) if objects else None
        )
        return KernelRegion(handle, [], kernel, shared_pool(_pools(), self._threads), externals)


class _Pools:
    """The core's own. It knows more of them than a kernel does."""

    family, parallel_for = "core", ffi.NULL

    def __init__(self) -> None:
        self.create_pool: Callable[[int], Pointer] = open_core().rl_steps_create_pool
        self.destroy_pool: Callable[[Pointer], None] = open_core().rl_steps_destroy_pool


_pools = cache(_Pools)


def _find_glue(name: str) -> Pointer:
    return Pointer(ffi.addressof(open_core(), name))


class _SharedTerms(TermWriter):
    """A file's terms share their parts, and each is taken apart once."""

    def __init__(self) -> None:
        super().__init__()
        self._met: dict[int, tuple[Term, int]] = {}

    def add(self, value: Term) -> int:
        if id(value) not in self._met:
            self._met[id(value)] = value, super().add(value)  # which keeps its id from being reused
        return self._met[id(value)][1]


class _Tables:
    """An rl_region, and all that it points to."""

    def __init__(self, program: ProgramFile, handle: Handle, objects: Sequence[Callee]) -> None:
        assert handle.steps is not None
        self._program, self._terms = program, _SharedTerms()
        self.claim = Claim(in_force.get())
        """Regions may share terms and functions, so together they can outgrow their file."""
        self._kept: list[object] = []
        self._weights: dict[int, int] = {}
        self._messages: dict[int, str] = {}
        reached = interpreted_functions(program, [handle.steps], lambda _: False)
        self._functions = [program.functions[index] for index in reached]
        self._numbers = {index: number for number, index in enumerate(reached)}
        members = {
            "functions": self._new("rl_function[]", [*map(self._function, self._functions)]),
            "signature": self._new("rl_signature *", self._signature(handle.signature)),
            "objects": self._new(
                "rl_signature[]", [self._signature(x.handle.signature) for x in objects]
            ),
            "weights": self._new("rl_weight[]", [*map(self._weight, self._weights)]),
            "terms": self._new("rl_term[]", self._terms.records),
            "operands": self._new("uint32_t[]", self._terms.operands),
            "text": self._new("char[]", bytes(self._terms.text)),
        }
        counts = len(self._terms.records), len(self._weights), len(reached), len(objects)
        self.region = self._new("rl_region *", [*counts])
        for name, pointer in members.items():
            setattr(self.region, name, pointer)
        del self._terms

    def place(self, function: int, position: int) -> str:
        own = self._functions[function]
        origin = own.origins[position] if position < len(own.origins) else ""
        return f"function {own.name!r} at instruction {position}{f' ({origin})' * bool(origin)}"

    def describe_failure(self, status: int, details: Iterable[int]) -> ExecutionError:
        first, second = details
        if status > 0:
            message = self._messages[status - 1]
            return ExecutionError(message.replace("{0}", str(first)).replace("{1}", str(second)))
        return ExecutionError(
            f"The model {self._program.name!r} was stopped in {self.place(first, second)}: a step "
            f"reached outside its memory, or was given values that it cannot take. {_AGAIN}"
        )

    def _new(self, kind: str, contents: object) -> Any:
        self._kept.append(made := ffi.new(kind, contents))
        self.claim.resize(self.claim.nbytes + ffi.sizeof(made))
        return made

    def _term_list(self, terms: Iterable[Term]) -> Any:
        return self._new("uint32_t[]", self._terms.add_all(terms))

    def _function(self, function: Function) -> list[object]:
        constants = [self._constant(constant) for constant in function.constants]
        call, numbers = Opcode.CALL, self._numbers
        code = [(op, numbers[x] if op == call else x, n) for op, x, n in function.instructions]
        rows = [
            (self._terms.add(x.name), x.argument_count, x.result_count) for x in function.operators
        ]
        origins = {origin: self._terms.add(origin) for origin in set(function.origins)}
        return [
            *(function.argument_count, function.result_count, function.register_count),
            *(len(code), len(rows), len(constants)),
            self._new("rl_bytecode[]", code),
            self._new("rl_operator_row[]", rows),
            self._new("uint32_t[]", constants),
            self._new("uint32_t[]", [*map(origins.get, function.origins)]) if origins else ffi.NULL,
        ]

    def _constant(self, constant: Term) -> int:
        if isinstance(constant, WeightRef):
            constant = WeightRef(self._weights.setdefault(constant.index, len(self._weights)))
        term = self._terms.add(constant)
        if isinstance(constant, str):
            self._messages[term] = constant
        return term

    def _weight(self, index: int) -> tuple[object, int]:
        stored = on_tensor_boundary(self._program.weights[index].stored)
        self._kept.append(data := ffi.from_buffer(stored))
        return data, stored.nbytes

    def _signature(self, signature: Signature) -> list[object]:
        inputs, outputs, placed = (
            signature.inputs,
            signature.outputs,
            set(placed_outputs(signature)),
        )
        tensors = [
            (
                self._term_list([spec.shape[axis] for axis in spec.order] or spec.shape),
                *(len(spec.shape), CODE_OF_DTYPE[spec.dtype], spec.is_mutated, n in placed),
            )
            for n, spec in enumerate((*inputs, *outputs), -len(inputs))
        ]
        names = [*(symbol.name for symbol in signature.symbols), *signature.discovered]
        counts = map(len, (inputs, outputs, signature.symbols, signature.discovered))
        return [*counts, self._new("rl_tensor_spec[]", tensors), self._term_list(names)]
