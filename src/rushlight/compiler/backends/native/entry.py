"""A region's entry point: it lays out memory, follows control flow and launches the kernels."""

from collections.abc import Sequence

from rushlight.compiler.backends.native.headers import fourier_prefix
from rushlight.compiler.backends.native.kernel import THREADS
from rushlight.compiler.backends.native.renderer import Renderer
from rushlight.compiler.backends.native.spelling import c_type
from rushlight.compiler.backends.native.unit import Unit, write_check
from rushlight.compiler.ir.graph import Region
from rushlight.compiler.ir.symbolic import Dim, Symbol, bounds, spell, symbols_of
from rushlight.compiler.loops.buffers import Buffer, Home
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
from rushlight.format.dtypes import CODE_OF_DTYPE, INT64
from rushlight.format.sizes import MOST_BYTES
from rushlight.sdk.code import braced, string_literal

_TABLE_OF_HOME = {Home.INPUT: "inputs", Home.OUTPUT: "outputs", Home.WEIGHT: "parameters"}
_OWN_STEPS = (Allocate, Bind, CallOut, Choose, DrawSeed, Fourier, Repeat)
"""The entry point does these itself."""
_VALUES = "/* the values, which are known once the steps are written */"
_MOST_VALUES = 1024
"""They lie on the stack."""
_ROW_ARGUMENTS, _ROW_WEIGHTS = 17, 1 << 15
"""As many as an rl_table_row has room for, and can tell apart."""


def write_entry(unit: Unit, region: Region, lowered: LoweredRegion, arena: Arena) -> str:
    """Its body. The unit gains its kernels."""
    return _Entry(unit, region, lowered, arena).write()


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
        self._given = {*region.symbols, THREADS}
        self._values: dict[str | Dim, int] = {}
        """The addresses and numbers that tables of steps refer to, each with its place."""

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
        c.line(_VALUES)
        c.line("rl_watch watch = {0};")
        c.line("if (context->observe) context->observe(0, 0, 0);")
        self._write_steps(self._lowered.steps)
        for position, symbol in enumerate(self._region.discovered, len(given)):
            c.line(f"context->sizes[{position}] = {self.size(symbol)};")
        for position, buffer in enumerate(self._lowered.outputs):
            if buffer.home is not Home.OUTPUT:
                c.line(f"context->outputs[{position}] = {self._address(buffer)};")
        c.line("return RL_OK;")
        values = (x if isinstance(x, str) else self._argument(x) for x in [*self._values] or [0])
        return str(c.code).replace(_VALUES, f"const rl_argument values[] = {braced(values)};", 1)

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
        rows: list[str] = []
        for step in steps:
            if isinstance(step, Allocate) and step.buffer not in self._arena.blocks:
                continue
            if row := self._row(step):
                rows.append(row)
                continue
            self._run_table(rows)
            if isinstance(step, Allocate):
                self._reserve(self._arena.blocks[step.buffer], step.buffer.nbytes, [step.buffer])
            else:
                # A block of its own, so that no step reuses what another loaded before a write.
                self._c.code.comment(step.label)
                with self._c.block():
                    self._write_step(step)
        self._run_table(rows)

    def _row(self, step: Step) -> str | None:
        """For a kernel or a check that needs only what is known as the call begins."""
        if isinstance(step, _OWN_STEPS) or len(self._values) > _MOST_VALUES:
            return None
        kernel = self._unit.add_kernel(step)
        work = [] if isinstance(step, Check) else [kernel.task_count, step.flops(), step.traffic()]
        arguments: list[Buffer | Dim] = [
            x if isinstance(x, Buffer) else x.dim for x in kernel.arguments
        ]
        fits = len(arguments) <= _ROW_ARGUMENTS and kernel.scratch_bytes == 0
        if not (fits and all(map(self._is_known_at_first, (*arguments, *work)))):
            return None
        if isinstance(step, Check):
            start = [0, 0, kernel.name, self._codes[step.message], 0, 0]
        else:
            start = [
                string_literal(f"native {step.label}"),
                kernel.name,
                0,
                *map(self._place, work),
            ]
        return braced([*start, len(arguments), braced(map(self._place, arguments or [0]))])

    def _is_known_at_first(self, value: Buffer | Dim) -> bool:
        if isinstance(value, Buffer) and value.home is Home.WEIGHT:
            return value.position < _ROW_WEIGHTS
        if isinstance(value, Buffer):
            return value.home in _TABLE_OF_HOME or value in self._slots
        return symbols_of(value) <= self._given

    def _place(self, value: Buffer | Dim) -> int:
        if isinstance(value, Buffer) and value.home is Home.WEIGHT:
            return ~value.position
        key = self._argument(value) if isinstance(value, Buffer) else value
        return self._values.setdefault(key, len(self._values))

    def _run_table(self, rows: list[str]) -> None:
        """It empties the list."""
        if rows:
            with (c := self._c).block():
                c.code.array("static const rl_table_row steps", rows)
                call = f"rl_run_table(context, &watch, values, steps, {len(rows)})"
                c.line(f"const int32_t status = {call};")
                c.line("if (status != RL_OK) return status;")
            rows.clear()

    def _write_step(self, step: Step) -> None:
        c = self._c
        match step:
            case Bind(symbol, value):
                c.line(f"{self.size(symbol)} = {c.scalar(value)};")
            case DrawSeed(symbol):
                c.line(f"{self.size(symbol)} = context->seed = rl_hash(context->seed, -1);")
            case Check():
                write_check(step, c, self._codes[step.message])
            case CallOut():
                self._call_out(step)
                self._report(step, step.region.backend)
            case Fourier():
                self._transform(step)
                self._report(step, "native")
            case Either() if not self._unit.level.skips_zeros:
                self._write_steps(step.otherwise)
            case Either(condition, then, otherwise):
                sample = self._unit.add_condition(condition)
                arguments = braced(map(self._argument, sample.arguments))
                self._write_sides(
                    f"{sample.name}((const rl_argument[]){arguments})", then, otherwise
                )
            case Choose(condition, then, otherwise):
                c.line("uint8_t chosen;")
                with c.block():
                    c.line(f"chosen = {c.scalar(condition)};")
                self._write_sides("chosen", then, otherwise)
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

    def _write_sides(self, condition: str, then: Sequence[Step], otherwise: Sequence[Step]) -> None:
        for opening, side in ((f"if ({condition})", then), ("else", otherwise)):
            with self._c.block(opening):
                self._write_steps(side)

    def _report(self, step: Step, backend: str) -> None:
        label = string_literal(f"{backend} {step.label}")
        work = ", ".join(map(self._c.index, (step.flops(), step.traffic())))
        self._c.line(f"if (rl_end_step(context, &watch, {label}, {work})) return RL_CANCELLED;")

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

    def _argument(self, argument: Buffer | Symbol | Dim) -> str:
        if isinstance(argument, Buffer):
            return f"{{(void *){self._address(argument)}}}"
        number = argument.dim if isinstance(argument, Symbol) else argument
        return f"{{.number = {self._c.index(number)}}}"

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
