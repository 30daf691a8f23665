"""Attention with a running softmax over blocks of keys, so that the score matrix never exists."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from rushlight.compiler.backends.native.kernel import Kernel, Template, share
from rushlight.compiler.backends.native.schedules.arithmetic import Strided
from rushlight.compiler.backends.native.schedules.attention_by_row import AttentionByRow
from rushlight.compiler.backends.native.schedules.tile import (
    Tile,
    even_part,
    part_sizes,
    run_tile,
    widths_of,
)
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, minimum
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import (
    extent_of,
    position_of,
    variable,
)
from rushlight.compiler.loops.scalars import FALSE, TRUE, index, substitute
from rushlight.compiler.loops.steps import Choose
from rushlight.compiler.loops.templates.attention import Describe
from rushlight.compiler.loops.templates.operands import (
    place_of,
)
from rushlight.compiler.loops.templates.steps import Attention
from rushlight.format.layouts import PANEL_WIDTH

_FEW_QUERIES = 4
_TILES_OF_KEYS = 16
_STRIPS_OF_QUERIES = 6
_SLACK = 4
"""A score may exceed the running maximum by this much, so that sums seldom need fading."""


def emit_attention(context: Context, describe: Describe) -> None:
    """Chooses a schedule by the number of queries, during the call if that varies."""
    by_row = AttentionByRow(**vars(describe(lambda mask: mask)))
    are_few = index(extent_of(by_row.query)) <= _FEW_QUERIES
    if are_few is TRUE:
        context.emit(by_row)
        return
    by_block = AttentionByBlock(**vars(describe(partial(_with_queries_adjacent, context))))
    if are_few is FALSE:
        context.emit(by_block)
        return
    with context.nested() as few:
        context.emit(by_row)
    with context.nested() as many:
        context.emit(by_block)
    context.emit(Choose(are_few, few, many))


def _with_queries_adjacent(context: Context, mask: Field) -> Field:
    if mask.rank < 2 or mask.variables[-2] not in mask.body.symbols or mask.is_dense_along(-2):
        return mask
    return context.dense(mask, [*range(mask.rank - 2), mask.rank - 1, mask.rank - 2])


@dataclass(eq=False)
class AttentionByBlock(Attention, Template):
    """Queries lie across the lanes, so the softmax needs no sums within a vector.

    A task takes several strips of them, which share each block of keys while it is in the cache.
    """

    def write(self, kernel: Kernel) -> None:
        level, queries = kernel.level, extent_of(self.query)
        all_vectors = ceil_divide(queries, level.lanes)
        strip = variable(ceil_divide(all_vectors, level.tile_vectors))
        block = variable(ceil_divide(extent_of(strip), _STRIPS_OF_QUERIES))
        widths = widths_of(queries, level)
        key_tiles = ceil_divide(extent_of(self.key), level.tile_rows)
        most_keys = even_part(key_tiles, _TILES_OF_KEYS) * level.tile_rows
        kernel.line(f"float scores[{most_keys}][{level.tile_columns}] RL_ALIGNED;")
        kernel.line(f"const void *rows[{level.tile_rows}];")
        kernel.line(f"rl_vector square[{level.lanes}];")
        panels = ceil_divide(extent_of(self.feature), PANEL_WIDTH)
        kernel.line(f"float values[{panels}][{most_keys}][{PANEL_WIDTH}] RL_ALIGNED;")
        with kernel.block("struct RL_ALIGNED strip"):
            for name, rows in (("queries", self.depth), ("outputs", self.feature)):
                padded = ceil_divide(extent_of(rows), level.lanes) * level.lanes
                kernel.line(f"float {name}[{padded}][{level.tile_columns}];")
            kernel.line(f"float greatest[{level.tile_columns}], totals[{level.tile_columns}];")
        kernel.line(f"strips[{_STRIPS_OF_QUERIES}];")

        @contextmanager
        def each_strip() -> Iterator[tuple[Dim, Dim]]:
            with kernel.loop(strip, first_strip, stop_strip, name="strip"):
                kernel.line(
                    f"struct strip *const own = &strips[{kernel.index(strip.dim - first_strip)}];"
                )
                first = strip.dim * level.tile_columns
                yield first, minimum(first + level.tile_columns, queries)

        with kernel.parallel([self.batch, block], self.work, ["batch", "block"]):
            edges = share(position_of(block), extent_of(block), extent_of(strip))
            first_strip, stop_strip = map(kernel.let, ("first_strip", "stop_strip"), edges)
            with each_strip() as (first, stop):
                self._start(kernel, first, stop)
            first_key = variable(extent_of(self.key))
            with kernel.loop(first_key, step=most_keys, name="first_key"):
                stop_key = minimum(first_key.dim + most_keys, extent_of(self.key))
                self._pack_values(
                    kernel,
                    first_key.dim,
                    minimum(stop_key, self.keys_seen(stop_strip * level.tile_columns)),
                )
                with each_strip() as (first, stop):
                    last = minimum(stop_key, self.keys_seen(stop))
                    keys = first_key.dim, kernel.let("stop_key", last)
                    kernel.line(f"if ({kernel.index(keys[1] - keys[0])} <= 0) continue;")
                    vectors = kernel.let("vectors", ceil_divide(stop - first, level.lanes))
                    turn = most_keys + strip.dim - first_strip, stop_strip - first_strip
                    self._multiply_keys(kernel, keys, widths, vectors, *turn)
                    with kernel.vector_loop(self.query, first, stop, name="query"):
                        self._weigh(kernel, keys, kernel.index(self.query.dim - first))
                    self._multiply_values(kernel, keys, widths, vectors)
            with each_strip() as (first, stop):
                self._finish(kernel, first, stop)

    def _start(self, kernel: Kernel, first: Dim, stop: Dim) -> None:
        kernel.line("__builtin_memset(own->outputs, 0, sizeof own->outputs);")
        with self._each_vector(kernel, first, stop) as (queries, lane):
            kernel.line(f"rl_store(&own->greatest[{lane}], rl_splat(-RL_INFINITY));")
            kernel.line(f"rl_store(&own->totals[{lane}], rl_splat(0));")
            kernel.line("__builtin_memset(square, 0, sizeof square);")
            with kernel.vector_loop(self.depth, name="depth"):
                with kernel.loop(self.query, *queries, name="query"):
                    row = kernel.index(self.query.dim - queries[0])
                    kernel.line(f"square[{row}] = {kernel.vector(self.scaled_query)};")
                place = f"&own->queries[{kernel.index(self.depth.dim)}][{lane}]"
                kernel.call(
                    "rl_transpose", "(float *)square", "RL_LANES", place, kernel.level.tile_columns
                )

    def _finish(self, kernel: Kernel, first: Dim, stop: Dim) -> None:
        with self._each_vector(kernel, first, stop) as (queries, lane):
            kernel.line(f"const rl_vector total = rl_load(&own->totals[{lane}]);")
            empty = f"rl_splat({kernel.scalar(self.unattended)})"
            kernel.line(f"const rl_vector shares = rl_select(total == 0, {empty}, 1 / total);")
            kernel.line(f"rl_store(&own->totals[{lane}], shares);")
            with kernel.vector_loop(self.feature, name="feature"):
                place = f"&own->outputs[{kernel.index(self.feature.dim)}][{lane}]"
                kernel.call(
                    "rl_transpose", place, kernel.level.tile_columns, "(float *)square", "RL_LANES"
                )
                with kernel.loop(self.query, *queries, name="query"):
                    row, column = (kernel.index(self.query.dim - x) for x in (queries[0], first))
                    kernel.accumulate(self.store.value, f"square[{row}] * own->totals[{column}]")
                    kernel.store(self.store)

    @contextmanager
    def _each_vector(
        self, kernel: Kernel, first: Dim, stop: Dim
    ) -> Iterator[tuple[tuple[Dim, Dim], str]]:
        """Gives a vector's queries, and where in the strip they lie."""
        start, lanes = variable(extent_of(self.query)), kernel.level.lanes
        with kernel.loop(start, first, stop, lanes, name="start"):
            yield (start.dim, minimum(start.dim + lanes, stop)), kernel.index(start.dim - first)

    def _multiply_keys(
        self,
        kernel: Kernel,
        keys: tuple[Dim, Dim],
        widths: set[int],
        vectors: Dim,
        ahead: Dim,
        strips: Dim,
    ) -> None:
        """Meanwhile the strips take turns to fetch the keys and values that are `ahead`."""
        height = kernel.level.tile_rows
        top, r = variable(extent_of(self.key)), variable(height)
        with kernel.loop(top, *keys, height, name="top"):
            self._prefetch(kernel, top.dim + ahead, height, strips)
            with kernel.loop(r, name="r"):
                # The last tile repeats the last key, rather than being shorter.
                kernel.bind(self.key, minimum(top.dim + r.dim, keys[1] - 1), "key")
                start = place_of(substitute(self.key_element, {self.depth: 0}))
                kernel.line(f"rows[{kernel.index(r.dim)}] = &{kernel.element(start)};")
            run_tile(
                kernel,
                [Tile(height, width, Strided(1)) for width in widths],
                height,
                vectors,
                rows="rows",
                taps=1,
                depth=extent_of(self.depth),
                columns="own->queries[0]",
                sums=f"scores[{kernel.index(top.dim - keys[0])}]",
            )

    def _prefetch(self, kernel: Kernel, first: Dim, count: int, step: Dim) -> None:
        stop = minimum(first + count, extent_of(self.key))
        with kernel.loop(self.key, first, stop, step, name="key"):
            for element, across in (
                (self.key_element, self.depth),
                (self.value_element, self.feature),
            ):
                with kernel.loop(across, step=PANEL_WIDTH):
                    kernel.line(f"__builtin_prefetch(&{kernel.element(element)}, 0, 2);")

    def _weigh(self, kernel: Kernel, keys: tuple[Dim, Dim], lane: str) -> None:
        """Turns a vector's scores into weights, and fades what earlier blocks have summed."""
        kernel.line(f"const rl_vector before = rl_load(&own->greatest[{lane}]);")
        # Four maxima take turns, so that none waits for the last.
        kernel.line("rl_vector top = before, second = top, third = top, fourth = top, sum = {0};")
        kernel.line("#pragma GCC unroll 4")
        with kernel.loop(self.key, *keys, name="key"):
            place = f"&scores[{kernel.index(self.key.dim - keys[0])}][{lane}]"
            kernel.accumulate(self.score, f"rl_load({place})")
            score = kernel.vector(self.score)
            kernel.line(f"rl_store({place}, {score});")
            kernel.line(f"const rl_vector raised = rl_select({score} > top, {score}, top);")
            kernel.line("top = second, second = third, third = fourth, fourth = raised;")
        kernel.line("top = rl_maximum(rl_maximum(top, second), rl_maximum(third, fourth));")
        kernel.line(f"top = rl_select(top <= before + {_SLACK}, before, top);")
        kernel.line("const rl_vector base = rl_select(top == -RL_INFINITY, rl_splat(0), top);")
        kernel.line("#pragma GCC unroll 2")
        with kernel.loop(self.key, *keys, name="key"):
            place = f"&scores[{kernel.index(self.key.dim - keys[0])}][{lane}]"
            kernel.line(f"const rl_vector weight = rl_exp_weight(rl_load({place}) - base);")
            kernel.line(f"rl_store({place}, weight);")
            kernel.line("sum += weight;")
        kernel.line("const rl_vector fade = rl_exp_weight(before - base);")
        kernel.line(f"rl_store(&own->greatest[{lane}], top);")
        kernel.line(f"rl_store(&own->totals[{lane}], rl_load(&own->totals[{lane}]) * fade + sum);")
        with (
            kernel.block(f"if ({kernel.index(keys[0])} > 0 && rl_fold(rl_minimum, fade) != 1)"),
            kernel.loop(self.feature, name="feature"),
        ):
            place = f"&own->outputs[{kernel.index(self.feature.dim)}][{lane}]"
            kernel.line(f"rl_store({place}, rl_load({place}) * fade);")

    def _packed(self, kernel: Kernel, key: Dim) -> str:
        places = self.feature.dim // PANEL_WIDTH, key, self.feature.dim % PANEL_WIDTH
        return "values[{}][{}][{}]".format(*map(kernel.index, places))

    def _pack_values(self, kernel: Kernel, first: Dim, stop: Dim) -> None:
        """Where they lie, a feature's values may all compete for a few sets of the cache."""
        with (
            kernel.loop(self.key, first, stop, name="key"),
            kernel.vector_loop(self.feature, name="feature"),
        ):
            place = self._packed(kernel, self.key.dim - first)
            kernel.line(f"rl_store(&{place}, {kernel.vector(self.value_element)});")

    def _multiply_values(
        self, kernel: Kernel, keys: tuple[Dim, Dim], widths: set[int], vectors: Dim
    ) -> None:
        features, most = extent_of(self.feature), kernel.level.tile_rows
        tile = variable(ceil_divide(features, most))
        heights = part_sizes(features, extent_of(tile), most)
        with kernel.loop(tile, name="tile"):
            top, bottom = share(position_of(tile), extent_of(tile), features)
            with kernel.loop(self.feature, top, bottom, name="feature"):
                kernel.line(
                    f"rows[{kernel.index(self.feature.dim - top)}] = &{self._packed(kernel, 0)};"
                )
            run_tile(
                kernel,
                [
                    Tile(height, width, Strided(PANEL_WIDTH))
                    for height in heights
                    for width in widths
                ],
                bottom - top,
                vectors,
                rows="rows",
                taps=1,
                depth=keys[1] - keys[0],
                columns="scores[0]",
                sums=f"own->outputs[{kernel.index(top)}]",
                is_continued=1,
            )
