"""Attention with a running softmax over blocks of keys, so that the score matrix never exists."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from rushlight.compiler.backends.native.kernel import Kernel, Span, Template, share_of
from rushlight.compiler.backends.native.schedules import policies
from rushlight.compiler.backends.native.schedules.arithmetic import Strided
from rushlight.compiler.backends.native.schedules.attention_by_row import emit_by_row
from rushlight.compiler.backends.native.schedules.attention_operands import (
    include_header,
    keys_of,
    values_of,
)
from rushlight.compiler.backends.native.schedules.tile import Tile, Work, run_tile
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, maximum, minimum
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.indices import extent_of, rounded_up, variable
from rushlight.compiler.loops.scalars import FALSE, TRUE, index, sums_in
from rushlight.compiler.loops.steps import Choose
from rushlight.compiler.loops.templates.attention import Describe, with_queries_adjacent
from rushlight.compiler.loops.templates.steps import Attention
from rushlight.format.layouts import PANEL_WIDTH


def emit_attention(context: Context, describe: Describe) -> None:
    """Chooses a schedule by the number of queries, during the call if that varies."""
    by_row = describe(lambda mask: mask)
    are_few = index(extent_of(by_row.query)) <= policies.FEW_QUERIES
    if are_few is TRUE:
        emit_by_row(context, by_row)
        return
    by_block = AttentionByBlock(**vars(describe(partial(with_queries_adjacent, context))))
    if are_few is FALSE:
        context.emit(by_block)
        return
    with context.nested() as few:
        emit_by_row(context, by_row)
    with context.nested() as many:
        context.emit(by_block)
    context.emit(Choose(are_few, few, many))


@dataclass(eq=False)
class AttentionByBlock(Attention, Template):
    def write(self, kernel: Kernel) -> None:
        _Schedule(self, kernel).write()


class _Schedule:
    """Queries lie across the lanes, so the softmax needs no sums within a vector.

    A task takes several strips of them, which share each block of keys while it is in the cache.
    """

    def __init__(self, step: Attention, kernel: Kernel) -> None:
        self.step, self.kernel, level = step, kernel, kernel.level
        self.height, self.width, self.lanes = level.tile_rows, level.tile_columns, level.lanes
        self.queries, self.keys = extent_of(step.query), extent_of(step.key)
        self.size = kernel.element_size(step.key_element)
        self.blocking = kernel.settle(policies.block_attention(self.queries, self.keys, level))
        self.strip, self.block = variable(self.blocking.strips), variable(self.blocking.blocks)

    def write(self) -> None:
        kernel, step, block_keys = self.kernel, self.step, self.blocking.block_keys
        include_header(kernel)
        self._declare()
        with kernel.parallel([step.batch, self.block], step.work, ["batch", "block"]):
            strips = kernel.let_span(share_of(self.block, self.blocking.strips), "strip")
            kernel.line(f"const rl_matrix keys = {keys_of(step, kernel)};")
            kernel.line(f"const rl_matrix values = {values_of(step, kernel)};")
            with self._each_strip(strips) as queries:
                self._start(queries)
            seen = self._without_padding(step.keys_seen(strips[1] * self.width))
            start = variable(self.keys)
            with kernel.loop(start, 0, seen, block_keys, name="first_key"):
                end = minimum(start.dim + block_keys, seen)
                self._pack((start.dim, end))
                with self._each_strip(strips) as (first, stop):
                    keys = start.dim, kernel.let("stop_key", minimum(end, step.keys_seen(stop)))
                    kernel.line(f"if ({kernel.index(keys[1] - keys[0])} <= 0) continue;")
                    vectors = kernel.let("vectors", ceil_divide(stop - first, self.lanes))
                    self._multiply_keys(keys, strips, vectors)
                    kernel.rescore(step.batch.dim, keys, (first, stop), "scores[0]", self.width)
                    with kernel.vector_loop(step.query, first, stop, name="query"):
                        self._weigh(keys, kernel.index(step.query.dim - first))
                    self._multiply_values(keys, vectors)
                    self._add_block((first, stop))
            with self._each_strip(strips) as queries:
                self._finish(queries)

    def _declare(self) -> None:
        kernel, step, width = self.kernel, self.step, self.width
        keys, strips = policies.ceiling(self.blocking.block_keys), self.blocking.block_strips
        kernel.line(f"rl_vector square[{self.lanes}];")
        kernel.line(f"float fades[{width}];")
        kernel.array("float", "scores", keys, width)
        kernel.array("float", "block_sums", extent_of(step.feature), width)
        panels = ceil_divide(extent_of(step.feature), PANEL_WIDTH)
        kernel.array("float", "packed_values", panels, keys, PANEL_WIDTH)
        kernel.array("float", "packed_keys", keys + self.height, extent_of(step.depth))
        for name, rows in (("queries", step.depth), ("outputs", step.feature)):
            kernel.array("float", name, strips, rounded_up(extent_of(rows), self.lanes), width)
        for name in ("greatest", "totals"):
            kernel.array("float", name, strips, width)
        self._point_at("key_rows", keys, lambda n: kernel.item("packed_keys", n))
        self._point_at(
            "feature_rows",
            extent_of(step.feature),
            lambda n: kernel.item("&packed_values", n // PANEL_WIDTH, 0, n % PANEL_WIDTH),
        )

    def _point_at(self, name: str, count: Dim, address: Callable[[Dim], str]) -> None:
        """The rows of all tiles, which are the same for each block of keys."""
        kernel, row = self.kernel, variable(count)
        kernel.line(f"const void *{name}[{policies.ceiling(count)}];")
        with kernel.loop(row, name="row"):
            kernel.line(f"{kernel.item(name, row.dim)} = {address(row.dim)};")

    @contextmanager
    def _each_strip(self, strips: Span) -> Iterator[Span]:
        """Gives its queries."""
        kernel, strip = self.kernel, self.strip.dim
        with kernel.loop(self.strip, *strips, name="strip"):
            kernel.line(f"const int64_t own = {kernel.index(strip - strips[0])};")
            yield strip * self.width, minimum((strip + 1) * self.width, self.queries)

    @contextmanager
    def _each_vector(self, queries: Span) -> Iterator[tuple[Span, str]]:
        """Gives a vector's queries, and where in the strip they lie."""
        kernel, start, (first, stop) = self.kernel, variable(self.queries), queries
        with kernel.loop(start, first, stop, self.lanes, name="start"):
            own = start.dim, minimum(start.dim + self.lanes, stop)
            yield own, kernel.index(start.dim - first)

    def _start(self, queries: Span) -> None:
        kernel, step = self.kernel, self.step
        kernel.line("__builtin_memset(outputs[own], 0, sizeof outputs[own]);")
        with self._each_vector(queries) as (own, lane):
            kernel.line(f"rl_store(&greatest[own][{lane}], rl_splat(-RL_INFINITY));")
            kernel.line(f"rl_store(&totals[own][{lane}], rl_splat(0));")
            kernel.line("__builtin_memset(square, 0, sizeof square);")
            with kernel.vector_loop(step.depth, name="depth"):
                with kernel.loop(step.query, *own, name="query"):
                    row = kernel.item("square", step.query.dim - own[0])
                    kernel.line(f"{row} = {kernel.vector(step.scaled_query)};")
                place = kernel.item("&queries[own]", step.depth.dim, lane)
                kernel.line(f"rl_transpose((float *)square, RL_LANES, {place}, {self.width});")

    def _without_padding(self, keys: Dim) -> Dim:
        """Leaves out the last keys if no query sees them, unless a value would still give NaN."""
        kernel, step, seen = self.kernel, self.step, variable(self.keys + 1)
        if step.is_padding is FALSE:
            return kernel.let("seen", keys)
        kernel.name(seen, "seen")
        kernel.line(f"int64_t seen = {kernel.index(keys)};")
        with kernel.block("for (; seen > 0; seen--)"):
            kernel.bind(step.key, seen.dim - 1, "key")
            is_finite = f"rl_is_finite_row(values, {kernel.index(self.size)}, seen - 1)"
            kernel.line(f"if (!({kernel.scalar(step.is_padding)} && {is_finite})) break;")
        return seen.dim

    def _pack(self, keys: Span) -> None:
        """Where they lie, rows may all compete for a few sets of the cache.

        Zeros follow the keys, so that the last tile need not be shorter.
        """
        kernel, span = self.kernel, ", ".join(map(self.kernel.index, keys))
        panel = policies.ceiling(self.blocking.block_keys) * PANEL_WIDTH
        layouts: dict[str, tuple[Dim | str, ...]] = {
            "keys": ("packed_keys[0]", "keys.width", PANEL_WIDTH),
            "values": ("packed_values[0][0]", PANEL_WIDTH, panel),
        }
        for name, layout in layouts.items():
            kernel.call("rl_widen_rows", f"rl_some_rows({name}, {span})", self.size, *layout)
        rest = kernel.item("packed_keys", keys[1] - keys[0])
        kernel.call("__builtin_memset", rest, 0, f"{self.height - 1} * sizeof *packed_keys")

    def _multiply_keys(self, keys: Span, strips: Span, vectors: Dim) -> None:
        kernel, step, top = self.kernel, self.step, variable(self.keys)
        with kernel.loop(top, *keys, self.height, name="top"):
            self._prefetch(top.dim + self.blocking.block_keys, strips)
            kernel.line(f"const void **const rows = {kernel.item('&key_rows', top.dim - keys[0])};")
            shapes = policies.tile_shapes(self.height, self.queries, self.height, kernel.level)
            tiles = [Tile(*shape, Strided(1)) for shape in shapes]
            work = Work(taps=1, depth=extent_of(step.depth), columns="queries[own][0]")
            work["sums"] = kernel.item("scores", top.dim - keys[0])
            run_tile(kernel, tiles, self.height, vectors, work)

    def _prefetch(self, top: Dim, strips: Span) -> None:
        """The strips take turns to fetch a later tile's keys and values."""
        kernel, step, first = self.kernel, self.step, top + self.strip.dim - strips[0]
        stop = minimum(first + self.height, self.keys)
        with kernel.loop(step.key, first, stop, strips[1] - strips[0], name="key"):
            for name in ("keys", "values"):
                kernel.call("rl_fetch_row", name, self.size, step.key.dim)

    def _hide_later(self, keys: Span, lane: str) -> None:
        """Only the few keys that lie past the first query's last need a mask."""
        kernel, step = self.kernel, self.step
        first = maximum(keys[0], step.query.dim + step.lead + 1)
        with kernel.loop(step.key, first, keys[1], name="key"):
            place = kernel.item("&scores", step.key.dim - keys[0], lane)
            shown = f"{kernel.vector(step.is_seen)}, rl_load({place})"
            kernel.line(f"rl_store({place}, rl_select({shown}, rl_splat(-RL_INFINITY)));")

    def _weigh(self, keys: Span, lane: str) -> None:
        """Turns a vector's scores into weights, and finds how far earlier blocks fade."""
        kernel, step = self.kernel, self.step
        if step.is_causal:
            self._hide_later(keys, lane)
        kernel.line(f"const rl_vector before = rl_load(&greatest[own][{lane}]);")
        # Four maxima take turns, so that none waits for the last.
        kernel.line("rl_vector top = before, second = top, third = top, fourth = top, sum = {0};")
        kernel.line("#pragma GCC unroll 4")
        with kernel.loop(step.key, *keys, name="key"):
            place = kernel.item("&scores", step.key.dim - keys[0], lane)
            kernel.accumulate(step.score, f"rl_load({place})")
            score = kernel.vector(step.score)
            if sums_in(step.score) != [step.score]:
                kernel.line(f"rl_store({place}, {score});")
            kernel.line(f"const rl_vector raised = rl_select({score} > top, {score}, top);")
            kernel.line("top = second, second = third, third = fourth, fourth = raised;")
        kernel.line("top = rl_maximum(rl_maximum(top, second), rl_maximum(third, fourth));")
        kernel.line("const rl_vector base = rl_select(top == -RL_INFINITY, rl_splat(0), top);")
        kernel.line("#pragma GCC unroll 2")
        with kernel.loop(step.key, *keys, name="key"):
            place = kernel.item("&scores", step.key.dim - keys[0], lane)
            kernel.line(f"const rl_vector weight = rl_exp_weight(rl_load({place}) - base);")
            kernel.line(f"rl_store({place}, weight);")
            kernel.line("sum += weight;")
        kernel.line("const rl_vector fade = rl_exp_weight(before - base);")
        kernel.line(f"rl_store(&greatest[own][{lane}], top);")
        kernel.line(f"rl_store(&totals[own][{lane}], rl_load(&totals[own][{lane}]) * fade + sum);")
        kernel.line(f"rl_store(&fades[{lane}], fade);")

    def _multiply_values(self, keys: Span, vectors: Dim) -> None:
        kernel, features = self.kernel, extent_of(self.step.feature)
        tile = variable(ceil_divide(features, self.height))
        with kernel.loop(tile, name="tile"):
            top, bottom = share_of(tile, features)
            kernel.line(f"const void **const rows = {kernel.item('&feature_rows', top)};")
            shapes = policies.tile_shapes(features, self.queries, self.height, kernel.level)
            tiles = [Tile(*shape, Strided(PANEL_WIDTH)) for shape in shapes]
            work = Work(taps=1, depth=keys[1] - keys[0], columns="scores[0]")
            work["sums"] = kernel.item("block_sums", top)
            run_tile(kernel, tiles, bottom - top, vectors, work)

    def _add_block(self, queries: Span) -> None:
        """A block is summed apart, since one chain over thousands of keys would round too much."""
        kernel, feature = self.kernel, self.step.feature
        with self._each_vector(queries) as (_, lane):
            kernel.line(f"const rl_vector fade = rl_load(&fades[{lane}]);")
            with kernel.loop(feature, name="feature"):
                total, more = (
                    kernel.item(x, feature.dim, lane) for x in ("&outputs[own]", "&block_sums")
                )
                kernel.line(f"rl_store({total}, rl_load({total}) * fade + rl_load({more}));")

    def _finish(self, queries: Span) -> None:
        kernel, step = self.kernel, self.step
        with self._each_vector(queries) as (own, lane):
            kernel.line(f"const rl_vector total = rl_load(&totals[own][{lane}]);")
            empty = f"rl_splat({kernel.scalar(step.unattended)})"
            kernel.line(f"const rl_vector shares = rl_select(total == 0, {empty}, 1 / total);")
            kernel.line(f"rl_store(&totals[own][{lane}], shares);")
            with kernel.vector_loop(step.feature, name="feature"):
                place = kernel.item("&outputs[own]", step.feature.dim, lane)
                kernel.line(f"rl_transpose({place}, {self.width}, (float *)square, RL_LANES);")
                with kernel.loop(step.query, *own, name="query"):
                    row, column = (kernel.index(step.query.dim - x[0]) for x in (own, queries))
                    kernel.accumulate(step.store.value, f"square[{row}] * totals[own][{column}]")
                    kernel.store(step.store)
