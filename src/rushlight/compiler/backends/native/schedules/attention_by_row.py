"""Attention for a few queries, as when a language model decodes.

Keys and values are read where they lie, which suits a cache that is mostly old. Threads share them
in parts of a fixed length, and a second step joins what each part leaves. So a result depends
neither on the threads nor on how many masked keys follow. attention.h has the arithmetic.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from rushlight.compiler.backends.native.kernel import Kernel, Span, Template, piece, share_of
from rushlight.compiler.backends.native.schedules import policies
from rushlight.compiler.backends.native.schedules.attention_operands import (
    include_header,
    keys_of,
    values_of,
)
from rushlight.compiler.backends.native.schedules.policies import PART_KEYS, PARTIAL_TAIL
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, maximum, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.indices import (
    count_of,
    extent_of,
    flatten_index,
    position_of,
    rounded_up,
    variable,
)
from rushlight.compiler.loops.scalars import Load, Scalar, sums_in
from rushlight.compiler.loops.templates.steps import Attention
from rushlight.compiler.steps.axes import axes_of
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.steps import WIDEST_HEAD

Matrix = Callable[[Attention, Kernel], str]


def emit_by_row(context: Context, step: Attention) -> None:
    queries, most = extent_of(step.query), policies.FEW_QUERIES
    count = partial_floats(step, minimum(queries, most)) * policies.at_most(queries, most)
    partials = context.allocate(FLOAT32, [count]).buffer
    group, kinds = _sharers(step), (AttentionByRow, JoinPartials)
    context.emit(*(kind(**vars(step), group=group, partials=partials) for kind in kinds))


def partial_floats(step: Attention, queries: Dim) -> Dim:
    """With room to read a last whole vector."""
    rows = extent_of(step.batch) * queries * _parts(step)
    return rows * (extent_of(step.feature) + PARTIAL_TAIL) + PANEL_WIDTH


def _parts(step: Attention) -> Dim:
    return ceil_divide(step.keys_seen(extent_of(step.query)), PART_KEYS)


def _sharers(step: Attention) -> Dim:
    """How many neighbouring batches have the same keys and values, as grouped heads do."""
    axes = axes_of(step.batch, [x.offset for x in step.cached], {step.batch})
    return axes[-1].count if axes and all(x == 0 for x in axes[-1].steps) else 1


@dataclass(eq=False, kw_only=True)
class InParts(Attention, Template):
    group: Dim
    """Of batches that share their keys. A *row* is one of those, and a query."""
    partials: Buffer

    @cached_property
    def rows(self) -> Dim:
        return self.group * extent_of(self.query)

    def partial(self, group: Dim, part: Dim, row: Dim) -> Load:
        shape = [1, _parts(self), self.rows, extent_of(self.feature) + PARTIAL_TAIL]
        return Load(self.partials, flatten_index([group, part, row, 0], shape))


class AttentionByRow(InParts):
    """A task takes a part of the keys, and a few of the rows that read it."""

    def scalars(self) -> list[Scalar]:
        return [self.scaled_query, *self.cached, self.score, Load(self.partials, 0)]

    def write(self, kernel: Kernel) -> None:
        tallest, size = policies.query_rows(kernel.level), kernel.element_size(self.key_element)
        groups = extent_of(self.batch) // self.group
        counts = groups, _parts(self), ceil_divide(self.rows, tallest)
        group, part, tile = units = [variable(kernel.settle(count)) for count in counts]
        include_header(kernel)
        kernel.array("float", "queries", tallest, WIDEST_HEAD)
        kernel.array("float", "scores", tallest, PART_KEYS)
        with kernel.parallel(units, self.flops(), ["group", "part", "tile"]):
            rows = kernel.let_span(share_of(tile, self.rows))
            self._define(kernel, "following", keys_of, *self._after(group.dim, part.dim))
            self._define(kernel, "values", values_of, group.dim, part.dim)
            keys = self._define(kernel, "keys", keys_of, group.dim, part.dim)
            with (
                self._each_row(kernel, group.dim, rows) as own,
                kernel.vector_loop(self.depth, name="depth"),
            ):
                place = kernel.item("&queries", own, self.depth.dim)
                kernel.call("rl_store", place, kernel.vector(self.scaled_query))
            operands = "queries[0]", "keys", "scores[0]", "rl_ahead_of(values)"
            self._multiply(kernel, "rl_score_keys", rows, *operands)
            with self._each_row(kernel, group.dim, rows) as own:
                query, scores = (kernel.item(name, own) for name in ("queries", "scores"))
                kernel.call("rl_finish_scores", size, query, "keys", scores)
                seen = self._score(kernel, keys, scores)
                partial = kernel.address(self.partial(group.dim, part.dim, rows[0] + own))
                kernel.call("rl_weigh_scores", size, scores, seen, "values", partial)
            partial = kernel.address(self.partial(group.dim, part.dim, rows[0]))
            operands = "scores[0]", "values", partial, "rl_ahead_of(following)"
            self._multiply(kernel, "rl_weigh_values", rows, *operands)

    def _after(self, group: Dim, part: Dim) -> tuple[Dim, Dim]:
        parts, groups = maximum(_parts(self), 1), extent_of(self.batch) // self.group
        return minimum(group + (part + 1) // parts, groups - 1), (part + 1) % parts

    def _define(self, kernel: Kernel, name: str, matrix: Matrix, group: Dim, part: Dim) -> Span:
        """Names a part of a group's keys or values, and gives which those are."""
        keys = piece(part, PART_KEYS, self.keys_seen(extent_of(self.query)))
        first, stop = kernel.let_span(keys, "key")
        kernel.bind(self.batch, group * self.group, "batch")
        own = ", ".join([matrix(self, kernel), kernel.index(first), kernel.index(stop)])
        kernel.line(f"const rl_matrix {name} = rl_some_rows({own});")
        return first, stop

    @contextmanager
    def _each_row(self, kernel: Kernel, group: Dim, rows: Span) -> Iterator[Dim]:
        """Gives its place in the tile."""
        row, queries = variable(self.rows), extent_of(self.query)
        with kernel.loop(row, *rows, name="row"):
            kernel.bind(self.batch, group * self.group + row.dim // queries, "batch")
            kernel.bind(self.query, row.dim % queries, "query")
            yield row.dim - rows[0]

    def _score(self, kernel: Kernel, keys: Span, scores: str) -> Dim:
        """Turns a row's products into scores, and gives how many of the keys it sees."""
        query = position_of(self.query)
        stop = kernel.let("stop", maximum(minimum(keys[1], self.keys_seen(query + 1)), keys[0]))
        kernel.rescore(self.batch.dim, keys, (query, query + 1), scores, 1)
        if sums_in(self.score) != [self.score]:
            with kernel.vector_loop(self.key, keys[0], stop, name="key"):
                place = kernel.item(f"&{scores}", self.key.dim - keys[0])
                kernel.accumulate(self.score, f"rl_load({place})")
                kernel.call("rl_store", place, kernel.vector(self.score))
        return stop - keys[0]

    def _multiply(self, kernel: Kernel, function: str, rows: Span, *operands: str) -> None:
        """Calls it with a height and a size that are constants, so that it can be unrolled."""
        size, tallest = kernel.element_size(self.key_element), policies.query_rows(kernel.level)
        sizes = [size] if isinstance(size, int) or kernel.level.is_outdated else [1, 2, 4]
        for height in policies.tile_heights(self.rows, tallest):
            for each in sizes:
                tests = (rows[1] - rows[0], height), (size, each)
                holds = (f"{kernel.index(a)} == {kernel.index(b)}" for a, b in tests)
                with kernel.block(f"if ({' && '.join(holds)})"):
                    kernel.call(function, height, each, *operands)


class JoinPartials(InParts):
    def scalars(self) -> list[Scalar]:
        return [Load(self.partials, 0), self.unattended, *self.store.scalars]

    def flops(self) -> Dim:
        return 2 * count_of([self.batch, self.query, self.feature]) * (_parts(self) + 1)

    def write(self, kernel: Kernel) -> None:
        batch, query, width = self.batch.dim, position_of(self.query), extent_of(self.feature)
        include_header(kernel)
        kernel.array("float", "sums", rounded_up(width, PANEL_WIDTH))
        work = ceil_divide(self.flops(), 4)
        with kernel.parallel([self.batch, self.query], work, ["batch", "query"]):
            row = batch % self.group * extent_of(self.query) + query
            first = kernel.address(self.partial(batch // self.group, 0, row))
            sizes = map(kernel.index, (_parts(self), self.partial(0, 1, 0).offset, width))
            kernel.line(f"const float total = rl_join_partials({first}, {', '.join(sizes)}, sums);")
            empty = kernel.scalar(self.unattended)
            kernel.line(f"const float share = total == 0 ? {empty} : 1 / total;")
            with kernel.vector_loop(self.feature, name="feature"):
                place = kernel.item("&sums", self.feature.dim)
                kernel.accumulate(self.store.value, f"rl_load({place}) * share")
                kernel.store(self.store)
