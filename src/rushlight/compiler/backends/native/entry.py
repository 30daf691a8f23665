"""A region's entry point: it lays out memory, follows control flow and launches the kernels."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from rushlight.compiler.backends.native.headers import fourier_header, fourier_prefix, header
from rushlight.compiler.backends.native.kernel import THREADS, Kernel
from rushlight.compiler.backends.native.renderer import Renderer
from rushlight.compiler.backends.native.schedules import write_kernel
from rushlight.compiler.backends.native.spelling import c_type
from rushlight.compiler.ir.graph import Region
from rushlight.compiler.ir.symbolic import Dim, Symbol, bounds, spell, substitute
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.likeness import Likeness
from rushlight.compiler.loops.memory import Arena
from rushlight.compiler.loops.steps import (
    Allocate,
    Bind,
    CallOut,
    Check,
    Choose,
    DrawSeed,
    Fourier,
    LoweredRegion,
    Repeat,
    Step,
    walk_steps,
)
from rushlight.compiler.loops.templates.steps import Either
from rushlight.format.dtypes import CODE_OF_DTYPE, INT64, DType
from rushlight.format.levels import Level
from rushlight.format.sizes import MOST_BYTES
from rushlight.sdk.code import braced, indented, string_literal

_TABLE_OF_HOME = {Home.INPUT: "inputs", Home.OUTPUT: "outputs", Home.WEIGHT: "parameters"}


class Launch(NamedTuple):
    """What an entry point needs to know of a kernel."""

    name: str
    arguments: list[Buffer | Symbol]
    task_count: Dim
    scratch_bytes: Dim

    def on(self, others: Mapping[Buffer | Symbol, Buffer | Symbol]) -> "Launch":
        sizes = {
            a: b.dim
            for a, b in others.items()
            if isinstance(a, Symbol) and isinstance(b, Symbol) and a != b
        }
        counts = (substitute(dim, sizes) for dim in (self.task_count, self.scratch_bytes))
        return Launch(self.name, [others.get(x, x) for x in self.arguments], *counts)


class Unit:
    """The C for one CPU level. Regions add to it, and equal kernels are defined once."""

    def __init__(self, level: Level, likeness_of: Callable[[Step], Likeness]) -> None:
        self.level, self._likeness_of = level, likeness_of
        self._launches: dict[Hashable, tuple[Likeness, Launch]] = {}
        self._helpers: dict[str, str] = {}
        self._kernels: dict[str, str] = {}
        """Names, by the rest of each definition."""
        self._entries: list[str] = []
        self.digest = hashlib.sha256()
        """Of all the code so far."""

    def add_kernel(self, step: Step) -> Launch:
        """It is written only for the first step of its like."""
        likeness = self._likeness_of(step)
        if (known := self._launches.get(likeness.key)) is None:
            self._launches[likeness.key] = likeness, (launch := self._write_kernel(step))
            return launch
        first, launch = known
        return launch.on(dict(zip(first.parts, likeness.parts, strict=True)))

    def _write_kernel(self, step: Step) -> Launch:
        kernel = Kernel(self.level)
        write_kernel(step, kernel)
        self._helpers |= kernel.helpers
        self.digest.update("".join([*kernel.helpers.values(), kernel.body]).encode())
        name = f"{type(step).__name__.lower()}_{len(self._kernels)}"
        scratch = ", char *restrict scratch" if kernel.scratch_bytes != 0 else ""
        definition = f"(const void *packed, int64_t task{scratch}) {{\n{indented(kernel.body)}\n}}"
        name = self._kernels.setdefault(definition, name)
        return Launch(name, [*kernel.arguments.names], kernel.task_count, kernel.scratch_bytes)

    def add_transforms(self, dtype: DType) -> None:
        helpers = {"fourier": header("fourier_plan.h"), f"fourier {dtype}": fourier_header(dtype)}
        self._helpers |= helpers
        self.digest.update("".join(helpers.values()).encode())

    def add_entry(self, name: str, region: Region, lowered: LoweredRegion, arena: Arena) -> None:
        body = _Entry(self, region, lowered, arena).write()
        self.digest.update(body.encode())
        self._entries.append(f"int32_t {name}(rl_context *context) {{\n{indented(body)}\n}}")

    def __str__(self) -> str:
        kernels = (f"static void {name}{definition}" for definition, name in self._kernels.items())
        return "\n\n".join([*self._helpers.values(), *kernels, *self._entries]) + "\n"


def failures_of(lowered: LoweredRegion) -> tuple[str, ...]:
    steps = walk_steps(lowered.steps)
    return tuple(dict.fromkeys(s.message for s in steps if isinstance(s, Check | CallOut)))


def objects_of(lowered: LoweredRegion) -> list[Region]:
    return [step.region for step in walk_steps(lowered.steps) if isinstance(step, CallOut)]


class _Entry:
    def __init__(self, unit: Unit, region: Region, lowered: LoweredRegion, arena: Arena) -> None:
        self._unit, self._region, self._lowered, self._arena = unit, region, lowered, arena
        self._c = Renderer(unit.level, self)
        self._codes = {message: code for code, message in enumerate(failures_of(lowered), 1)}
        self._objects = {inner: number for number, inner in enumerate(objects_of(lowered))}
        self._slots = arena.slot_numbers
        self._sizes: dict[Symbol, str] = {THREADS: "context->threads"}

    def pointer(self, buffer: Buffer) -> str:
        return f"(({c_type(buffer.dtype)} *){self._address(buffer)})"

    def size(self, symbol: Symbol) -> str:
        return self._sizes[symbol]

    def _address(self, buffer: Buffer) -> str:
        if buffer.home in _TABLE_OF_HOME:
            return f"context->{_TABLE_OF_HOME[buffer.home]}[{buffer.position}]"
        if buffer in self._arena.blocks:
            return f"context->blocks[{self._arena.blocks[buffer]}].data"
        return f"slot{self._slots[buffer]}"

    def write(self) -> str:
        c, given = self._c, self._region.symbols
        c.line("if (context->abi_version != RL_ABI_VERSION) return RL_WRONG_ABI;")
        for position, symbol in enumerate(given):
            self._sizes[symbol] = c.define("int64_t", "size", f"context->sizes[{position}]")
        for step in walk_steps(self._lowered.steps):
            if isinstance(step, Bind | DrawSeed) and step.symbol not in self._sizes:
                self._sizes[step.symbol] = c.code.fresh("found")
                c.line(f"int64_t {self._sizes[step.symbol]} = 0;")
        self._lay_out_arena()
        c.line("rl_watch watch = {0};")
        c.line("if (context->observe) context->observe(0, 0, 0);")
        self._write_steps(self._lowered.steps)
        for position, symbol in enumerate(self._region.discovered, len(given)):
            c.line(f"context->sizes[{position}] = {self.size(symbol)};")
        for position, buffer in enumerate(self._lowered.outputs):
            if buffer.home is not Home.OUTPUT:
                c.line(f"context->outputs[{position}] = {self._address(buffer)};")
        c.line("return RL_OK;")
        return str(c.code)

    def _lay_out_arena(self) -> None:
        self._reserve(0, self._arena.nbytes, list(self._slots))
        start = "context->blocks[0].data"
        for number, slot in enumerate(self._arena.slots):
            self._c.line(f"char *const slot{number} = {start};")
            start = f"slot{number} + {self._c.index(slot.nbytes)}"

    def _reserve(self, block: int, nbytes: Dim, buffers: Sequence[Buffer]) -> None:
        for size in dict.fromkeys(buffer.nbytes for buffer in buffers):
            if bounds(size)[1] > MOST_BYTES:
                # In floating point, because an absurd size could wrap round to a small one.
                rough = spell(size, lambda atom: f"(double){self._c.index(atom.dim)}")
                self._c.line(f"if ({rough} > {MOST_BYTES}) return RL_OUT_OF_MEMORY;")
        wanted = self._c.index(nbytes)
        self._c.line(f"if (!rl_has_room(context, {block}, {wanted})) return RL_OUT_OF_MEMORY;")

    def _scratch(self, nbytes: str) -> str:
        """The address of this much memory, which lasts for one step."""
        block = self._arena.scratch_block()
        self._c.line(f"if (!rl_has_room(context, {block}, {nbytes})) return RL_OUT_OF_MEMORY;")
        return f"context->blocks[{block}].data"

    def _write_steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if not isinstance(step, Allocate):
                # A block of its own, so that no step reuses what another loaded before a write.
                self._c.code.comment(step.label)
                with self._c.block():
                    self._write_step(step)
            elif step.buffer in self._arena.blocks:
                self._reserve(self._arena.blocks[step.buffer], step.buffer.nbytes, [step.buffer])

    def _write_step(self, step: Step) -> None:
        c = self._c
        match step:
            case Bind(symbol, value):
                c.line(f"{self.size(symbol)} = {c.scalar(value)};")
            case DrawSeed(symbol):
                c.line(f"{self.size(symbol)} = context->seed = rl_hash(context->seed, -1);")
            case Check():
                self._write_check(step)
            case CallOut():
                self._call_out(step)
                self._report(step, step.region.backend)
            case Fourier():
                self._transform(step)
                self._report(step, "native")
            case Either() if not self._unit.level.skips_zeros:
                self._write_steps(step.otherwise)
            case Choose(condition, then, otherwise):
                c.line("uint8_t chosen;")
                with c.block():
                    c.line(f"chosen = {c.scalar(condition)};")
                for opening, side in (("if (chosen)", then), ("else", otherwise)):
                    with c.block(opening):
                        self._write_steps(side)
            case Repeat(trip, limit, condition, body):
                counter = c.code.fresh("trip")
                test = "" if limit is None else f"{counter} < {c.index(limit)}"
                with c.block(f"for (int64_t {counter} = 0; {test}; {counter}++)"):
                    c.name(trip, counter)
                    c.line("if (rl_must_stop(context, &watch, RL_TRIP_WORK)) return RL_CANCELLED;")
                    with c.block():
                        c.line(f"if (!{c.scalar(condition)}) break;")
                    self._write_steps(body)
            case _:
                self._launch(step)
                self._report(step, "native")

    def _report(self, step: Step, backend: str) -> None:
        label = string_literal(f"{backend} {step.label}")
        work = ", ".join(map(self._c.index, (step.flops(), step.traffic())))
        self._c.line(f"if (rl_end_step(context, &watch, {label}, {work})) return RL_CANCELLED;")

    def _write_check(self, check: Check) -> None:
        c = self._c
        with ExitStack() as loops:
            for symbol in check.variables:
                loops.enter_context(c.loop(symbol))
            with c.block(f"if (!{c.scalar(check.holds)})"):
                first, second, *_ = *map(c.scalar, check.details), "0", "0"
                c.line(f"return rl_fail(context, {self._codes[check.message]}, {first}, {second});")

    def _call_out(self, call: CallOut) -> None:
        c, number = self._c, self._objects[call.region]

        def numbers(dims: Sequence[Dim]) -> str:
            return f"(int64_t[]){braced(map(c.index, dims or [0]))}"

        tensors = [
            [self._address(buffer), numbers(shape), len(shape), CODE_OF_DTYPE[buffer.dtype]]
            for buffer, shape in call.tensors
        ]
        sizes = [[numbers([x.dim]), 0, 0, CODE_OF_DTYPE[INT64]] for x in call.region.symbols]
        c.code.array("const rl_tensor tensors", map(braced, tensors + sizes))
        c.line(f"const rl_external *const object = &context->externals[{number}];")
        c.line("int32_t status = object->run(object->state, tensors);")
        c.line("if (status == RL_DECLINED)")
        c.line("  status = object->fallback(object->fallback_state, tensors);")
        c.line(f"if (status) return rl_fail(context, {self._codes[call.message]}, status, 0);")

    def _transform(self, step: Fourier) -> None:
        c, dtype, fft = self._c, step.source.dtype, fourier_prefix(step.source.dtype)
        self._unit.add_transforms(dtype)
        places = map(self.pointer, (step.source, step.target))
        shape = map(c.index, (step.outer, step.length, step.inner))
        settings = [*shape, int(step.is_real), int(step.is_inverse)]
        c.line(f"rl_fourier plan = {braced([*places, *settings])};")
        c.line(f"rl_plan_fourier(&plan, {dtype.itemsize}, {fft}lanes, context->threads);")
        c.line(f"plan.memory = {self._scratch('plan.bytes')};")
        c.line(f"{fft}prepare(&plan);")
        c.line(f"rl_launch(context, {fft}task, plan.tasks, (const void *)&plan);")

    def _argument(self, argument: Buffer | Symbol) -> str:
        if isinstance(argument, Buffer):
            return f"{{(void *){self._address(argument)}}}"
        return f"{{.number = {self._c.index(argument.dim)}}}"

    def _launch(self, step: Step) -> None:
        c, kernel = self._c, self._unit.add_kernel(step)
        arguments = braced(map(self._argument, kernel.arguments))
        c.line(f"const rl_argument arguments[] = {arguments};")
        launch = f"context, {kernel.name}, {c.index(kernel.task_count)}, arguments"
        if kernel.scratch_bytes == 0:
            c.line(f"rl_launch({launch});")
            return
        c.line(f"rl_seating seating = rl_plan_seats({launch}, {c.index(kernel.scratch_bytes)});")
        c.line(f"seating.memory = {self._scratch('seating.seats * seating.seat_bytes')};")
        c.line("rl_launch_seated(context, &seating);")
