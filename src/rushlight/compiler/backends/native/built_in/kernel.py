"""A kernel that serves any step of its kind. It reads its sizes from a struct of the core's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any

from rushlight.compiler.backends.native.kernel import Kernel, Results, Span
from rushlight.compiler.backends.native.renderer import Renderer
from rushlight.compiler.backends.native.schedules.policies import Open, choose, is_open
from rushlight.compiler.backends.native.spelling import c_type
from rushlight.compiler.ir.symbolic import (
    Dim,
    Expr,
    Symbol,
    as_symbol,
    bounds,
    hint,
    prod,
    symbols_of,
)
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import rounded_up
from rushlight.compiler.loops.scalars import Branch, Load
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.alignment import TENSOR_ALIGNMENT
from rushlight.format.dtypes import FLOAT32, DType
from rushlight.format.levels import Level
from rushlight.sdk.code import braced, indented

MOST_COUNT = 2**31 - 1
_POINTER_BYTES = 8
PLAN_SIZES = 20
"""As many as an rl_job has room for."""


def size(member: str, low: int | None = 1, high: int | None = MOST_COUNT, usual: int = 1) -> Dim:
    """A member of the struct, within bounds that the core has checked."""
    return Open(member, low, high, usual).dim


def step_size(member: str) -> Dim:
    return size(member, None, None)


class Member(Buffer):
    """Memory that a member of the struct points to."""

    def __init__(self, name: str, dtype: DType = FLOAT32, count: Dim = 0) -> None:
        super().__init__(dtype, count)
        self.name = name


class _Struct:
    def pointer(self, buffer: Buffer) -> str:
        assert isinstance(buffer, Member)
        return f"(({c_type(buffer.dtype)} *)step->{buffer.name})"

    def size(self, symbol: Symbol) -> str:
        assert isinstance(symbol, Open)
        return f"step->{symbol.name}"


def formula(name: str, parameters: str, value: Dim, *own: Dim) -> str:
    """A C function that gives a size. `own` are the sizes that are parameters, and not members."""
    code = Renderer(_ANY_LEVEL, _Struct())
    for symbol in symbols_of(*own):
        code.name(symbol, symbol.name)
    return f"static RL_SMALLEST int64_t {name}({parameters}) {{ return {code.index(value)}; }}"


_ANY_LEVEL = Level(name="", tile_rows=1, tile_vectors=1, byte_rows=1, block_rows=1)
TARGET, TARGET_STEP = Member("job.target"), Open("job.target_step", None, None)
_IS_STAGED, IS_HALF = size("job.is_staged", 0, 1), size("is_half", 0, 1)
MAY_UNPACK = size("may_unpack", 0, 1)
FLOATS_OR_HALVES = Member("right")


class BuiltInKernel(Kernel):
    threads = size("job.threads")

    def __init__(self, level: Level) -> None:
        super().__init__(level, _Struct())
        self._plan = Renderer(level, _Struct())
        self._settled: dict[Dim, Dim] = {}
        self._scratch_bytes: Dim = 0

    def source(self, name: str, struct: str, is_small: bool) -> str:
        """The functions `name_plan` and `name_run`, which another level may borrow."""
        for member, value in (("units", self.task_count), ("scratch_bytes", self._scratch_bytes)):
            self._plan.line(f"step->job.{member} = {self._plan.index(value)};")
        # No store can reach a copy, so its members stay in registers, or else on the stack.
        step = (
            "*const step = packed"
            if is_small
            else f"copy = *(const {struct} *)packed, *const step = &copy"
        )
        units = "int64_t first_unit, int64_t stop_unit"
        return f"""\
RL_SMALLEST void {name}_plan(void *packed) {{
  {struct} *const step = packed;
{indented(str(self._plan.code))}
}}

{"RL_SMALL " * is_small}void {name}_run(const void *packed, {units}) {{
  const {struct} {step};
{indented(str(self.code))}
}}"""

    def _own_units(self, units: Dim, work: Dim) -> tuple[Dim | str, Dim | str]:
        self.task_count = units
        return "first_unit", "stop_unit"

    def settle(self, policy: Any) -> Any:
        if is_dataclass(policy) and not isinstance(policy, Expr | type):
            settled = {x.name: self.settle(getattr(policy, x.name)) for x in fields(policy)}
            return replace(policy, **settled)
        if not is_open(policy) or as_symbol(policy):
            return policy
        if policy not in self._settled:
            assert len(self._settled) < PLAN_SIZES
            member = f"job.plan[{len(self._settled)}]"
            self._plan.line(f"step->{member} = {self._plan.index(policy)};")
            low, high = (int(bound) if abs(bound) < 2**62 else None for bound in bounds(policy))
            self._settled[policy] = size(member, low, high, hint(policy))
        return self._settled[policy]

    def array(self, kind: str, name: str, *sizes: Dim) -> None:
        """In the worker's scratch, since a phone's threads have small stacks."""
        start = self.index(self.settle(self._scratch_bytes))
        pointer = self.item(f"(*const {name})", *sizes[1:])
        self.line(f"{kind} {pointer} = (void *)(step->job.scratch + {start});")
        self._scratch_bytes += rounded_up(self._array_bytes(kind, sizes), TENSOR_ALIGNMENT)

    def _array_bytes(self, kind: str, sizes: Sequence[Dim]) -> Dim:
        return prod(sizes) * _POINTER_BYTES if "*" in kind else super()._array_bytes(kind, sizes)

    def is_half(self, weights: Load) -> Dim:
        return IS_HALF

    def element_size(self, element: Load) -> Dim:
        return size("element_size", 1, 4)

    def address(self, place: Load, beyond: Dim = 0) -> str:
        if place.buffer is not FLOATS_OR_HALVES:
            return super().address(place, beyond)
        return f"rl_weights_at(step, {self.index(place.offset + beyond)})"

    def _put(self, store: Store) -> None:
        """The plain epilogue's branches go in turn, or the later would repeat the earlier."""
        for part in store.value.walk():
            if isinstance(part, Branch) and store.target.buffer is TARGET:
                self.vector(part)
        super()._put(store)

    def _partial(self, verb: str) -> str:
        return f"rl_{verb}_briefly"

    def _spans_of_terms(self, start: Dim, stop: Dim) -> list[Span]:
        """A dot product's whole vectors get a loop of their own, with no masks."""
        whole = stop // self.level.lanes * self.level.lanes
        return [(0, whole), (whole, stop)] if start == 0 else [(start, stop)]

    def padding(self, words: Dim, byte: Dim) -> str:
        return "step->padding"

    def point_at_rows(
        self, step: Product, rows: Span, taps: Span, skipped: Dim, padding: str, height: int
    ) -> None:
        reach = *rows, taps[0], taps[1] - taps[0], skipped * step.left.dtype.itemsize
        self.call("rl_point_at_rows", "packed", *reach, padding, "rows", height)

    @contextmanager
    def finishing(self, results: Results) -> Iterator[None]:
        """Unless the epilogue is the plain one, the results are staged for the core to finish."""
        (top, bottom), (left, right), width = results.rows, results.columns, results.most[1]
        with self.block():
            self.array("float", "staged", prod(results.most))
            target = f"{self.index(_IS_STAGED)} ? staged : {self.pointer(TARGET)}"
            self.line(f"float *const target = {target};")
            self._names[TARGET] = "target"
            self.bind(TARGET_STEP, choose(_IS_STAGED, width, TARGET_STEP.dim), "target_step")
            self.slide(TARGET, self.let("first_staged", _IS_STAGED * (top * width + left)))
            yield
            self.slide(TARGET, 0)
            runs = self.index(_IS_STAGED * results.runs)
            with self.block(f"for (int64_t run = 0; run < {runs}; run++)"):
                down = f"run * {self.index(results.period)}" if results.period != 0 else "0"
                area = (
                    f"{self.index(top)} + {down}",
                    *map(self.index, (bottom - top, left, right - left)),
                )
                staged = f"staged + {down} * {self.index(width)}"
                self.call("rl_finish", "packed", f"(rl_area){braced(area)}", staged, width)
            self.line("if (step->job.is_long && !rl_goes_on(packed)) return;")

    def rescore(self, batch: Dim, keys: Span, queries: Span, scores: str, step: int) -> None:
        area = map(self.index, (keys[0], keys[1] - keys[0], queries[0], queries[1] - queries[0]))
        own = f"step->first_batch + {self.index(batch)}, (rl_area){braced(area)}"
        self.line(f"if (!rl_rescore(packed, {own}, {scores}, {step})) return;")
