"""Attention with a running softmax over blocks of keys, so that the score matrix never exists.

Keys and values are read where they lie, which suits a cache that is mostly old.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rushlight.compiler.backends.native.kernel import Kernel, Template, share
from rushlight.compiler.backends.native.schedules.arithmetic import Strided
from rushlight.compiler.backends.native.schedules.tile import (
    Tile,
    even_part,
    part_sizes,
    run_tile,
    widths_of,
)
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import (
    extent_of,
    position_of,
    stride_of,
    variable,
)
from rushlight.compiler.loops.lowering import accumulator
from rushlight.compiler.loops.scalars import FALSE, TRUE, Load, Reduce, index, substitute
from rushlight.compiler.loops.steps import Choose, Store
from rushlight.compiler.loops.templates.attention import Describe
from rushlight.compiler.loops.templates.operands import (
    place_of,
)
from rushlight.compiler.loops.templates.steps import Attention
from rushlight.format.dtypes import FLOAT32

_FEW_QUERIES = 4
_TILES_OF_KEYS = 16
_STRIPS_OF_QUERIES = 6
_KEYS_FOR_A_ROW = 256


def emit_attention(context: Context, describe: Describe, mask: Field | None) -> None:
    """Chooses a schedule by the number of queries, during the call if that varies."""
    by_row = AttentionByRow(**vars(describe(mask)))
    are_few = index(extent_of(by_row.query)) <= _FEW_QUERIES
    if are_few is TRUE:
        context.emit(by_row)
        return
    by_block = AttentionByBlock(**vars(describe(mask and _with_queries_adjacent(context, mask))))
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
        with kernel.block("struct RL_ALIGNED strip"):
            for name, rows in (("queries", self.depth), ("outputs", self.feature)):
                kernel.line(f"float {name}[{extent_of(rows)}][{level.tile_columns}];")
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
            with (
                kernel.loop(first_key, step=most_keys, name="first_key"),
                each_strip() as (first, stop),
            ):
                last = minimum(first_key.dim + most_keys, self.keys_seen(stop))
                keys = first_key.dim, kernel.let("stop_key", last)
                kernel.line(f"if ({kernel.index(keys[1] - keys[0])} <= 0) continue;")
                vectors = kernel.let("vectors", ceil_divide(stop - first, level.lanes))
                self._multiply_keys(kernel, keys, widths, vectors)
                with kernel.vector_loop(self.query, first, stop, name="query"):
                    self._weigh(kernel, keys, kernel.index(self.query.dim - first))
                self._multiply_values(kernel, keys, widths, vectors)
            with each_strip() as (first, stop):
                self._finish(kernel, first, stop)

    def _finish(self, kernel: Kernel, first: Dim, stop: Dim) -> None:
        with kernel.vector_loop(self.query, first, stop, name="query"):
            lane = kernel.index(self.query.dim - first)
            kernel.line(f"const rl_vector total = rl_load(&own->totals[{lane}]);")
            kernel.line("const rl_vector share = rl_select(total == 0, total, 1 / total);")
            with kernel.loop(self.feature, name="feature"):
                place = f"&own->outputs[{kernel.index(self.feature.dim)}][{lane}]"
                kernel.line(f"rl_store({place}, rl_load({place}) * share);")
        with kernel.loop(self.query, first, stop, name="query"):
            lane = kernel.index(self.query.dim - first)
            with kernel.loop(self.feature, name="feature"):
                output = f"own->outputs[{kernel.index(self.feature.dim)}][{lane}]"
                kernel.accumulate(self.store.value, output)
                kernel.store(self.store)

    def _start(self, kernel: Kernel, first: Dim, stop: Dim) -> None:
        kernel.line("__builtin_memset(own, 0, sizeof *own);")
        with kernel.loop(self.query, first, stop, name="query"):
            lane = kernel.index(self.query.dim - first)
            kernel.line(f"own->greatest[{lane}] = -RL_INFINITY;")
            with kernel.loop(self.depth, name="depth"):
                element = kernel.scalar(self.scaled_query)
                kernel.line(f"own->queries[{kernel.index(self.depth.dim)}][{lane}] = {element};")

    def _multiply_keys(
        self, kernel: Kernel, keys: tuple[Dim, Dim], widths: set[int], vectors: Dim
    ) -> None:
        height = kernel.level.tile_rows
        top, r = variable(extent_of(self.key)), variable(height)
        with kernel.loop(top, *keys, height, name="top"):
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

    def _weigh(self, kernel: Kernel, keys: tuple[Dim, Dim], lane: str) -> None:
        """Turns a vector's scores into weights, and fades what earlier blocks have summed."""
        kernel.line(f"const rl_vector before = rl_load(&own->greatest[{lane}]);")
        kernel.line("rl_vector top = before, sum = {0};")
        with kernel.loop(self.key, *keys, name="key"):
            place = f"&scores[{kernel.index(self.key.dim - keys[0])}][{lane}]"
            kernel.accumulate(self.score, f"rl_load({place})")
            score = kernel.vector(self.score)
            kernel.line(f"rl_store({place}, {score});")
            kernel.line(f"top = rl_select({score} > top, {score}, top);")
        kernel.line("const rl_vector base = rl_select(top == -RL_INFINITY, rl_splat(0), top);")
        with kernel.loop(self.key, *keys, name="key"):
            place = f"&scores[{kernel.index(self.key.dim - keys[0])}][{lane}]"
            kernel.line(f"const rl_vector weight = rl_exp_weight(rl_load({place}) - base);")
            kernel.line(f"rl_store({place}, weight);")
            kernel.line("sum += weight;")
        kernel.line("const rl_vector fade = rl_exp_weight(before - base);")
        kernel.line(f"rl_store(&own->greatest[{lane}], top);")
        kernel.line(f"rl_store(&own->totals[{lane}], rl_load(&own->totals[{lane}]) * fade + sum);")
        with (
            kernel.block(f"if ({kernel.index(keys[0])} > 0)"),
            kernel.loop(self.feature, name="feature"),
        ):
            place = f"&own->outputs[{kernel.index(self.feature.dim)}][{lane}]"
            kernel.line(f"rl_store({place}, rl_load({place}) * fade);")

    def _multiply_values(
        self, kernel: Kernel, keys: tuple[Dim, Dim], widths: set[int], vectors: Dim
    ) -> None:
        features, most = extent_of(self.feature), kernel.level.tile_rows
        tile = variable(ceil_divide(features, most))
        row_step = stride_of(self.value_element.offset, self.key) or 0
        heights = part_sizes(features, extent_of(tile), most)
        with kernel.loop(tile, name="tile"):
            top, bottom = share(position_of(tile), extent_of(tile), features)
            with kernel.loop(self.feature, top, bottom, name="feature"):
                start = place_of(substitute(self.value_element, {self.key: keys[0]}))
                kernel.line(
                    f"rows[{kernel.index(self.feature.dim - top)}] = &{kernel.element(start)};"
                )
            run_tile(
                kernel,
                [Tile(height, width, Strided(row_step)) for height in heights for width in widths],
                bottom - top,
                vectors,
                rows="rows",
                taps=1,
                depth=keys[1] - keys[0],
                row_step=row_step,
                columns="scores[0]",
                sums=f"own->outputs[{kernel.index(top)}]",
                is_continued=1,
            )


@dataclass(eq=False)
class AttentionByRow(Attention, Template):
    """One query at a time, for when there are too few to fill the lanes."""

    def write(self, kernel: Kernel) -> None:
        row, outputs = (Buffer(FLOAT32, extent_of(v)) for v in (self.depth, self.feature))
        scores = Buffer(FLOAT32, _KEYS_FOR_A_ROW)
        for buffer, name in ((row, "row"), (scores, "scores"), (outputs, "outputs")):
            kernel.declare(buffer, name)
        output = Load(outputs, position_of(self.feature))
        with kernel.parallel([self.batch, self.query], self.work, ["batch", "query"]):
            kernel.line("__builtin_memset(outputs, 0, sizeof outputs);")
            kernel.line("float greatest = -RL_INFINITY, total = 0;")
            with kernel.vector_loop(self.depth, name="depth"):
                kernel.store(Store(Load(row, self.depth.dim), self.scaled_query))
            first, seen = variable(extent_of(self.key)), self.keys_seen(self.query.dim + 1)
            with kernel.loop(first, 0, seen, _KEYS_FOR_A_ROW, name="first_key"):
                keys = (
                    first.dim,
                    kernel.let("stop_key", minimum(first.dim + _KEYS_FOR_A_ROW, seen)),
                )
                weight = Load(scores, self.key.dim - first.dim)
                self._weigh(kernel, keys, Load(row, self.depth.dim), weight)
                with kernel.vector_loop(self.feature, name="feature"):
                    part = kernel.vector(
                        Reduce("add", self.key, *keys, weight * self.value_element)
                    )
                    faded = accumulator([extent_of(self.feature)])[[position_of(self.feature)]]
                    kernel.accumulate(faded, f"{kernel.vector(output)} * fade + {part}")
                    kernel.store(Store(output, faded))
            kernel.line("const float share = total == 0 ? 0 : 1 / total;")
            with kernel.vector_loop(self.feature, name="feature"):
                kernel.accumulate(self.store.value, f"{kernel.vector(output)} * share")
                kernel.store(self.store)

    def _weigh(self, kernel: Kernel, keys: tuple[Dim, Dim], query: Load, weight: Load) -> None:
        kernel.line("float top = greatest;")
        with kernel.loop(self.key, *keys, name="key"):
            raw = Reduce("add", self.depth, 0, extent_of(self.depth), query * self.key_element)
            kernel.accumulate(self.score, kernel.scalar(raw))
            score = kernel.scalar(self.score)
            kernel.line(f"{kernel.element(weight)} = {score};")
            kernel.line(f"top = {score} > top ? {score} : top;")
        kernel.line("const float base = top == -RL_INFINITY ? 0 : top;")
        with kernel.vector_loop(self.key, *keys, name="key"):
            place = f"&{kernel.element(weight)}"
            kernel.line(f"rl_store({place}, rl_exp_weight({kernel.vector(weight)} - base));")
        kernel.line("const float fade = rl_exp_weight(rl_splat(greatest - base))[0];")
        with kernel.block():
            kernel.line(
                f"total = total * fade + {kernel.scalar(Reduce('add', self.key, *keys, weight))};"
            )
        kernel.line("greatest = top;")
