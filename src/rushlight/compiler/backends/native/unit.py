"""The C for one CPU level. Regions add to it, and equal kernels are defined once."""

import hashlib
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from rushlight.compiler.backends.native.headers import fourier_header, header
from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.renderer import Renderer
from rushlight.compiler.backends.native.schedules import write_kernel
from rushlight.compiler.ir.symbolic import Dim, Symbol, substitute
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.likeness import Likeness
from rushlight.compiler.loops.scalars import Scalar
from rushlight.compiler.loops.steps import Check, Step
from rushlight.format.dtypes import DType
from rushlight.format.levels import Level
from rushlight.sdk.code import indented

LEAST_SPLIT_BYTES = 48_000
"""Less C than this takes under a second, of which a second compiler would save little."""
_MOST_PART_BYTES = 160_000


class Launch(NamedTuple):
    """What an entry point needs to know of a kernel."""

    name: str
    arguments: list[Buffer | Symbol]
    task_count: Dim
    scratch_bytes: Dim

    def on(self, others: Mapping[Buffer | Symbol, Buffer | Symbol]) -> "Launch":
        renamed = (pair for pair in others.items() if pair[0] != pair[1])
        sizes = {a: b.dim for a, b in renamed if isinstance(a, Symbol) and isinstance(b, Symbol)}
        counts = (substitute(dim, sizes) for dim in (self.task_count, self.scratch_bytes))
        return Launch(self.name, [others.get(x, x) for x in self.arguments], *counts)


class Unit:
    def __init__(self, level: Level, likeness_of: Callable[[Step], Likeness]) -> None:
        self.level, self._likeness_of = level, likeness_of
        self._launches: dict[object, tuple[Likeness, Launch]] = {}
        self._helpers = {"table": header("table.h")}
        self._kernels: dict[tuple[str, str], str] = {}
        """Names, by the type of each function and the rest of its definition."""
        self._entries: list[str] = []
        self.digest = hashlib.sha256(header("table.h").encode())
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
        if isinstance(step, Check):
            write_check(step, kernel, "code")
            kernel.line("return RL_OK;")
            kind, parameters = "int32_t", "rl_context *context, int32_t code"
        else:
            write_kernel(step, kernel)
            scratch = ", char *restrict scratch" if kernel.scratch_bytes != 0 else ""
            kind, parameters = "void", f"int64_t task{scratch}"
        return self._define(kernel, kind, type(step).__name__.lower(), f", {parameters}")

    def add_condition(self, condition: Scalar) -> Launch:
        """For one with loops, which would be compiled again at each place in an entry point."""
        kernel = Kernel(self.level)
        kernel.line(f"return {kernel.scalar(condition)};")
        return self._define(kernel, "uint8_t", "condition", "")

    def _define(self, kernel: Kernel, kind: str, stem: str, parameters: str) -> Launch:
        self._helpers |= kernel.helpers
        self.digest.update("".join([*kernel.helpers.values(), kernel.body]).encode())
        definition = f"(const void *packed{parameters}) {{\n{indented(kernel.body)}\n}}"
        name = self._kernels.setdefault((kind, definition), f"{stem}_{len(self._kernels)}")
        return Launch(name, [*kernel.arguments.names], kernel.task_count, kernel.scratch_bytes)

    def add_transforms(self, dtype: DType) -> None:
        helpers = {"fourier": header("fourier_plan.h"), f"fourier {dtype}": fourier_header(dtype)}
        self._helpers |= helpers
        self.digest.update("".join(helpers.values()).encode())

    def add_entry(self, name: str, body: str) -> None:
        self.digest.update(body.encode())
        self._entries.append(f"int32_t {name}(rl_context *context) {{\n{indented(body)}\n}}")

    def __str__(self) -> str:
        kernels = (f"static {kind} {name}{rest}" for (kind, rest), name in self._kernels.items())
        return "\n\n".join([*self._helpers.values(), *kernels, *self._entries]) + "\n"

    def parts(self) -> list[str]:
        """The same code, to be compiled side by side. The cores have no say, so builds repeat."""
        kernels = [f"{kind} {name}{rest}" for (kind, rest), name in self._kernels.items()]
        size = sum(map(len, kernels))
        if size < LEAST_SPLIT_BYTES:
            return [str(self)]
        # The levels of one library must not share names.
        names = [f"#define {name} {name}_{self.level.name}" for name in self._kernels.values()]
        prototypes = "\n".join(kernel.partition(" {")[0] + ";" for kernel in kernels)
        count = 2 * math.ceil(size / (2 * _MOST_PART_BYTES))
        # Kernels of a kind take about as long as each other, so they are dealt out in turn.
        kernels.sort(key=lambda kernel: (kernel.partition("(")[0].rpartition("_")[0], len(kernel)))
        parts = [kernels[first::count] for first in range(count)]
        parts[-1] += prototypes, *self._entries
        return ["\n\n".join([*self._helpers.values(), "\n".join(names), *x, ""]) for x in parts]


def write_check(check: Check, c: Renderer, code: int | str) -> None:
    with ExitStack() as loops:
        for symbol in check.variables:
            loops.enter_context(c.loop(symbol))
        with c.block(f"if (!{c.scalar(check.holds)})"):
            first, second, *_ = *map(c.scalar, check.details), "0", "0"
            c.line(f"return rl_fail(context, {code}, {first}, {second});")
