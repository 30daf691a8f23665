"""One task function, with its arguments and the helpers that it calls."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from rushlight.compiler.backends.native.renderer import Renderer
from rushlight.compiler.backends.native.scalar_renderer import Surroundings
from rushlight.compiler.backends.native.spelling import c_type
from rushlight.compiler.ir.symbolic import Dim, Symbol, bounds, hint, minimum, prod
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import (
    extent_of,
    position_of,
    rounded_up,
    unflatten_index,
    variable,
)
from rushlight.compiler.loops.scalars import TRUE, Load
from rushlight.compiler.loops.steps import Step
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.alignment import TENSOR_ALIGNMENT
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.levels import Level
from rushlight.runtime.limits import MAX_THREADS

# Below this many simple operations, handing a task to another thread costs more than it saves.
LEAST_TASK_WORK = 1 << 15
MOST_TASKS = 256
_MOST_STACK_BYTES = 112 << 10
"""For a kernel's arrays. With its rows' pointers and its spills, a frame is then within 128 kB."""

THREADS = Symbol("_threads", 1, MAX_THREADS, hint=1)
"""How many the call may use. A result must not depend on it."""

Span: TypeAlias = tuple[Dim, Dim]
"""A start and a stop."""


_Policy = TypeVar("_Policy")


@dataclass(frozen=True)
class Results:
    """Some rows and columns of a template's result, or several such runs `period` rows apart."""

    rows: Span
    columns: Span
    most: tuple[Dim, Dim]
    """The most rows and columns that they ever reach over."""
    runs: Dim = 1
    period: Dim = 0


class Kernel(Renderer):
    """For one model's step. A built-in kernel, which serves any, overrides the last few methods."""

    threads: Dim = THREADS.dim

    def __init__(self, level: Level, surroundings: Surroundings | None = None) -> None:
        self.arguments = Arguments()
        super().__init__(level, surroundings or self.arguments)
        self.task_count: Dim = 1
        self.scratch_bytes: Dim = 0
        """What each task needs besides its stack."""
        self._stack_bytes = 0
        self.helpers: dict[str, str] = {}
        """Definitions by name, which all kernels of a level share."""

    @property
    def body(self) -> str:
        return "\n".join([*self.arguments.declarations(), str(self.code)])

    @contextmanager
    def parallel(
        self, variables: Sequence[Symbol], work: Dim, names: Sequence[str] = ()
    ) -> Iterator[None]:
        """Loops over the variables, shared among as many tasks as the total work repays.

        With no work there is no task at all, so an estimate must be rounded up.
        """
        extents = [extent_of(v) for v in variables]
        unit = variable(prod(extents))
        with self.loop(unit, *self._own_units(extent_of(unit), work), name="unit"):
            positions = unflatten_index(position_of(unit), extents)
            for k, (symbol, position) in enumerate(zip(variables, positions, strict=True)):
                self.bind(symbol, position, names[k] if k < len(names) else "i")
            yield

    @contextmanager
    def serial(self, variables: Sequence[Symbol], names: Sequence[str]) -> Iterator[None]:
        with ExitStack() as loops:
            for symbol, name in zip(variables, names, strict=True):
                loops.enter_context(self.loop(symbol, name=name))
            yield

    def cases(self, flag: Dim) -> Iterator[bool]:
        """Whichever of true and false the flag can be, each within the block that it leads to."""
        if isinstance(flag, int):
            yield bool(flag)
            return
        for header, case in ((f"if ({self.index(flag)})", True), ("else", False)):
            with self.block(header):
                yield case

    def declare(self, buffer: Buffer, name: str, count: Dim | None = None) -> None:
        """Gives a task a small buffer of its own, or a part of a large one that `slide` places."""
        self._names[buffer] = name = self.code.fresh(name)
        self.array(c_type(buffer.dtype), name, count or buffer.count)

    def declare_lasting(self, buffer: Buffer, name: str, count: Dim) -> None:
        """As `declare`, but the next task in the same seat finds what this one left."""
        self._names[buffer] = name = self.code.fresh(name)
        place = self.scratch(count * buffer.dtype.itemsize)
        self.line(f"{c_type(buffer.dtype)} *const {name} = {place};")

    def declare_registers(self, buffer: Buffer) -> None:
        self._names[buffer] = name = self.code.fresh("registers")
        self._put_on_stack(c_type(buffer.dtype), name, buffer.count)

    def scratch(self, nbytes: Dim) -> str:
        """The address of this much memory, which is the task's own while it runs."""
        start = self.index(self.scratch_bytes)
        self.scratch_bytes += rounded_up(nbytes, TENSOR_ALIGNMENT)
        return f"(void *)(scratch + {start})"

    def call(self, function: str, *arguments: Dim | str) -> None:
        self.line(f"{function}({', '.join(map(self.index, arguments))});")

    def item(self, array: str, *indices: Dim | str) -> str:
        return array + "".join(f"[{self.index(x)}]" for x in indices)

    def address(self, place: Load, beyond: Dim = 0) -> str:
        return f"&{self.element(Load(place.buffer, place.offset + beyond))}"

    def let(self, name: str, value: Dim) -> Dim:
        """Gives an index a name in the code, and keeps what is known of its bounds."""
        if isinstance(value, int):
            return value
        low, high = (int(bound) if abs(bound) < 2**62 else None for bound in bounds(value))
        symbol = Symbol(variable(1).name, low, high, hint(value))
        self.bind(symbol, value, name)
        return symbol.dim

    def let_span(self, span: Span, of: str = "") -> Span:
        """Names it for what it counts, or else as rows."""
        start, stop = (f"first_{of}", f"stop_{of}") if of else ("top", "bottom")
        return self.let(start, span[0]), self.let(stop, span[1])

    def _own_units(self, units: Dim, work: Dim) -> tuple[Dim | str, Dim | str]:
        self.task_count = minimum(units, minimum(work // LEAST_TASK_WORK + 1, MOST_TASKS))
        if bounds(work)[0] <= 0:
            self.task_count = minimum(self.task_count, work)
        task = variable(self.task_count)
        self.name(task, "task")
        return share(position_of(task), self.task_count or 1, units)

    def settle(self, policy: _Policy) -> _Policy:
        """A policy or a size, with what is the same for all tasks worked out beforehand."""
        return policy

    def is_half(self, weights: Load) -> Dim:
        return int(weights.dtype == FLOAT16)

    def element_size(self, element: Load) -> Dim:
        """Of attention's keys and values."""
        return element.dtype.itemsize

    def array(self, kind: str, name: str, *sizes: Dim) -> None:
        """Declares one that is the task's own: on the stack, as long as that has room."""
        nbytes = self._array_bytes(kind, sizes)
        if isinstance(nbytes, int) and self._stack_bytes + nbytes <= _MOST_STACK_BYTES:
            self._stack_bytes += nbytes
            self._put_on_stack(kind, name, *sizes)
        else:
            pointer = self.item(f"(*const {name})", *sizes[1:])
            self.line(f"{kind} {pointer} = {self.scratch(nbytes)};")

    def _array_bytes(self, kind: str, sizes: Sequence[Dim]) -> Dim:
        word = FLOAT32.itemsize
        return prod(sizes) * {"uint8_t": 1, "rl_vector": word * self.level.lanes}.get(kind, word)

    def _put_on_stack(self, kind: str, name: str, *sizes: Dim) -> None:
        self.line(f"{kind} {self.item(name, *sizes)} RL_ALIGNED;")

    def padding(self, words: Dim, byte: Dim) -> str:
        """A row of this byte, for windows to read outside their tensor."""
        name, last = self.code.fresh("padding"), self.index(words - 1)
        fill = f"{self.index(byte * 0x01010101)}u"
        self.line(f"static const uint32_t {name}[] = {{[0 ... {last}] = {fill}}};")
        return name

    def point_at_rows(
        self, step: Product, rows: Span, taps: Span, skipped: Dim, padding: str, height: int
    ) -> None:
        """Fills `height` places of the array `rows` for each tap, `skipped` elements into each."""
        with self.loop(step.row, *rows, name="row"):
            self.hoist([step.exists], {step.tap})
            with self.loop(step.tap, *taps, name="tap"):
                source = self.address(step.left, skipped)
                if step.exists is not TRUE:
                    source = f"{self.scalar(step.exists)} ? (const void *){source} : {padding}"
                slot = (step.tap.dim - taps[0]) * height + step.row.dim - rows[0]
                self.line(f"{self.item('rows', slot)} = {source};")

    @contextmanager
    def finishing(self, results: Results) -> Iterator[None]:
        """Round the code that stores these results."""
        yield

    def rescore(self, batch: Dim, keys: Span, queries: Span, scores: str, step: int) -> None:
        """Where attention's products are ready to become scores. A key's are `step` apart."""


def share(part: Dim, parts: Dim, total: Dim) -> Span:
    """One of several near-equal parts."""
    return part * total // parts, (part + 1) * total // parts


def share_of(part: Symbol, total: Dim) -> Span:
    return share(position_of(part), extent_of(part), total)


def piece(number: Dim, size: Dim, total: Dim) -> Span:
    """One of several parts of this size, of which the last may be short."""
    start = number * size
    return start, start + size if total % size == 0 else minimum(start + size, total)


@dataclass(eq=False)
class Template(Step, ABC):
    """A step with a schedule of its own."""

    @abstractmethod
    def write(self, kernel: Kernel) -> None: ...


class Arguments:
    """Whatever a kernel mentions becomes an argument, so kernels that differ only there match."""

    def __init__(self) -> None:
        self.names: dict[Buffer | Symbol, str] = {}

    def pointer(self, buffer: Buffer) -> str:
        return self.names.setdefault(buffer, f"data{len(self.names)}")

    def size(self, symbol: Symbol) -> str:
        return self.names.setdefault(symbol, f"size{len(self.names)}")

    def declarations(self) -> Iterator[str]:
        yield "const rl_argument *const arguments = packed;"
        for position, (argument, name) in enumerate(self.names.items()):
            if isinstance(argument, Buffer):
                yield f"{c_type(argument.dtype)} *const {name} = arguments[{position}].pointer;"
            else:
                yield f"const int64_t {name} = arguments[{position}].number;"
