"""Adds vectors to C. In a vector loop, indices and places in memory are the first lane's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rushlight.compiler.backends.native import spelling, vectorization
from rushlight.compiler.backends.native.scalar_renderer import ScalarRenderer, Surroundings
from rushlight.compiler.backends.native.spelling import (
    VECTOR_ACTIVATIONS,
    VECTOR_COMBINERS,
    VECTOR_TYPES,
)
from rushlight.compiler.ir.symbolic import Dim, Symbol
from rushlight.compiler.loops.activations import as_activation
from rushlight.compiler.loops.indices import extent_of, is_multiple, stride_of
from rushlight.compiler.loops.scalars import (
    Branch,
    Load,
    Lookup,
    Op,
    Reduce,
    Scalar,
    sums_in,
)
from rushlight.compiler.loops.steps import Store
from rushlight.format.dtypes import BOOL, FLOAT32
from rushlight.format.levels import Level


@dataclass(frozen=True, eq=False)
class _Lanes:
    symbol: Symbol
    count: str | None
    """How many lanes are in use, or None if always all."""
    cursor: str
    """The loop variable for work that goes lane by lane."""


class Renderer(ScalarRenderer):
    def __init__(self, level: Level, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self.level = level
        self._lanes: _Lanes | None = None
        self._vectors: dict[str, _Lanes] = {}
        """The variables that hold a value for each lane."""

    @contextmanager
    def vector_loop(
        self, symbol: Symbol, start: Dim = 0, stop: Dim | None = None, name: str = "i"
    ) -> Iterator[_Lanes]:
        """Spreads the symbol over the lanes."""
        width, stop = self.level.lanes, extent_of(symbol) if stop is None else stop
        with self.loop(symbol, start, stop, width, name):
            count = None
            if not (is_multiple(start, width) and is_multiple(stop, width)):
                left = self.index(stop - symbol.dim)
                count = self.define("int64_t", "lanes", f"rl_min({left}, {width})")
            with self._using(lanes := _Lanes(symbol, count, self.code.fresh("lane"))):
                yield lanes

    def whole_and_rest(self, start: Dim, stop: Dim) -> list[tuple[Dim, Dim]]:
        """For hot vector loops. With no masks, a partial load's branches lie in the way of all."""
        width, has_branches = self.level.lanes, self.level.is_virtual or self.level.indexes_lanes
        if not has_branches or is_multiple(stop, width) or not is_multiple(start, width):
            return [(start, stop)]
        return [(start, stop // width * width), (stop // width * width, stop)]

    @contextmanager
    def _using(self, lanes: _Lanes | None) -> Iterator[None]:
        outer, self._lanes = self._lanes, lanes
        yield
        self._lanes = outer

    @contextmanager
    def _each_lane(self, lanes: _Lanes) -> Iterator[None]:
        lane, count = lanes.cursor, lanes.count or self.level.lanes
        with self.block(f"for (int {lane} = 0; {lane} < {count}; {lane}++)"), self._using(None):
            self.bind(lanes.symbol, f"{self.index(lanes.symbol.dim)} + {lane}")
            yield

    def _lanes_of(self, scalar: Scalar) -> _Lanes | None:
        """The current lanes, if the scalar varies over them."""
        return self._lanes if self._lanes and self._lanes.symbol in scalar.symbols else None

    # Memory

    def accumulate(self, value: Scalar, text: str) -> None:
        """Says what the template's accumulator holds, for a value that reads it."""
        name = self.define("rl_vector" if self._lanes else "float", "result", text)
        if self._lanes:
            self._vectors[name] = self._lanes
        for load in sums_in(value):
            self._values[load] = f"{name}[0]" if self._lanes and not self._lanes_of(load) else name

    def store_abreast(self, stores: Sequence[Store]) -> None:
        """Computes like values an operation of each in turn, so that the CPU overlaps them.

        None is stored until all are done.
        """
        for parts in zip(*(store.value.walk() for store in stores), strict=False):
            self.hoist((x for x in parts if isinstance(x, Op) and x.dtype == FLOAT32), set())
        for store in stores:
            self.store(store)

    def _put(self, store: Store) -> None:
        target, value, lanes = store.target, store.value, self._lanes
        if lanes is None:
            super()._put(store)
            return
        is_dense = stride_of(target.offset, lanes.symbol) == 1
        if is_dense and value.dtype == FLOAT32:
            self.line(self._access("store", target, lanes, self.vector(value)) + ";")
        elif is_dense and (wide := vectorization.narrowed_value(value)):
            self.line(self._access("store_half", target, lanes, self.vector(wide)) + ";")
        elif is_dense and vectorization.encoded_value(value):
            codes = f"rl_encoded({', '.join(map(self.vector, value.children))})"
            self.line(self._access("store_bytes", target, lanes, codes) + ";")
        else:
            self.hoist([value], set())
            with self._each_lane(lanes):
                self.store(store)

    def _access(self, verb: str, load: Load, lanes: _Lanes, *operands: str) -> str:
        arguments = ", ".join([f"&{self.element(load)}", *operands])
        if lanes.count:
            return f"{self._partial(verb)}({arguments}, {lanes.count})"
        return f"rl_{verb}({arguments})"

    @property
    def lanes_in_use(self) -> str:
        assert self._lanes is not None
        return self._lanes.count or str(self.level.lanes)

    def store_vector(self, target: Load, name: str) -> None:
        """The lanes that are in use, to adjacent floats."""
        assert self._lanes is not None
        self.line(self._access("store", target, self._lanes, name) + ";")

    def load_at(self, pointer: str) -> str:
        """The floats there, for the lanes that are in use."""
        assert self._lanes is not None
        count = self._lanes.count
        return f"{self._partial('load')}({pointer}, {count})" if count else f"rl_load({pointer})"

    def _partial(self, verb: str) -> str:
        return f"rl_{verb}_partial"

    # Values

    def scalar(self, scalar: Scalar) -> str:
        name = super().scalar(scalar)
        if name not in self._vectors:
            return name
        lane = f"{name}[{self._vectors[name].cursor}]"
        return f"({lane} != 0)" if scalar.dtype == BOOL else lane

    def vector(self, scalar: Scalar) -> str:
        if (lanes := self._lanes_of(scalar)) is None:
            return f"rl_splat{'_mask' if scalar.dtype == BOOL else ''}({self.scalar(scalar)})"
        if scalar not in self._values:
            is_whole = vectorization.has_vector_form(scalar, lanes.symbol)
            name = self._whole(scalar, lanes) if is_whole else self._by_lane(scalar, lanes)
            self._values[scalar], self._vectors[name] = name, lanes
        return self._values[scalar]

    def _renderer_of(self, scalar: Scalar) -> Callable[[Scalar], str] | None:
        if (lanes := self._lanes_of(scalar)) is None:
            return self.scalar
        return self.vector if vectorization.has_vector_form(scalar, lanes.symbol) else None

    def _whole(self, scalar: Scalar, lanes: _Lanes) -> str:
        match scalar:
            case Branch() | Lookup():
                return self._assigned(scalar, VECTOR_TYPES[scalar.dtype], self.vector)
            case Reduce():
                return self._reduce_each_lane(scalar)
            case Load():
                text = self._access("load_mask" if scalar.dtype == BOOL else "load", scalar, lanes)
            case Op("decode", _, (byte, scale, zero_point)):
                codes = self._codes(byte, lanes)
                text = f"({codes} - {self.scalar(zero_point)}) * {self.scalar(scale)}"
            case Op(name) if ramp := vectorization.ramp_of(scalar, lanes.symbol):
                difference = f"rl_ramp({self.index(ramp[0])}, {ramp[1]})"
                text = spelling.scalar_operation(name, FLOAT32, [difference, "0"])
            case Op("where", _, (_, limit, x)) if self.level.indexes_lanes and (
                side := vectorization.clamped_side(scalar)
            ):
                text = f"rl_at_{side}({self.vector(x)}, {self.vector(limit)})"
            case Op() if (found := as_activation(scalar)) and found[0] in VECTOR_ACTIVATIONS:
                text = f"rl_{found[0]}({', '.join(map(self.vector, found[1]))})"
            case Op(_, _, operands):
                text = str(spelling.vector_form(scalar)).format(*map(self.vector, operands))
        return self.define(VECTOR_TYPES[scalar.dtype], "v", text)

    def _codes(self, byte: Scalar, lanes: _Lanes) -> str:
        """Bytes that are being loaded or encoded, as floats."""
        if isinstance(byte, Load):
            return self._access("load_bytes", byte, lanes)
        return f"rl_codes({', '.join(map(self.vector, byte.children))})"

    def _by_lane(self, scalar: Scalar, lanes: _Lanes) -> str:
        self.hoist([scalar], set())
        name, sign = self.code.fresh("v"), "-" if scalar.dtype == BOOL else ""
        self.line(f"{VECTOR_TYPES[scalar.dtype]} {name} = {{0}};")
        with self._each_lane(lanes):
            self.line(f"{name}[{lanes.cursor}] = {sign}{self.scalar(scalar)};")
        return name

    def _reduce_each_lane(self, reduction: Reduce) -> str:
        combine = VECTOR_COMBINERS[reduction.combine]
        total = self._start_total(reduction, "rl_vector", self.vector(reduction.identity))
        with self.loop(reduction.variable, reduction.start, reduction.stop, name="k"):
            self.line(f"{total} = {combine}({total}, {self.vector(reduction.body)});")
        return total

    def _reduce(self, reduction: Reduce) -> str:
        """One result, whose terms are spread over the lanes if that pays."""
        k, start, stop = reduction.variable, reduction.start, reduction.stop
        with self._using(None):
            if not vectorization.is_worth_vectorizing(reduction.body, k):
                return super()._reduce(reduction)
            combine, identity = VECTOR_COMBINERS[reduction.combine], self.vector(reduction.identity)
            total = self._start_total(reduction, "rl_vector", identity)
            for span in self._spans_of_terms(start, stop):
                with self.vector_loop(k, *span, name="k") as lanes:
                    term = self.vector(reduction.body)
                    if lanes.count:
                        term = f"rl_select(rl_first_lanes({lanes.count}), {term}, {identity})"
                    self.line(f"{total} = {combine}({total}, {term});")
        return f"rl_fold({combine}, {total})"

    def _spans_of_terms(self, start: Dim, stop: Dim) -> list[tuple[Dim, Dim]]:
        return [(start, stop)]
