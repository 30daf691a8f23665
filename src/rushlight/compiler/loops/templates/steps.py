"""The steps that each backend schedules by hand. Each ends in a store that reads its sums."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from rushlight.compiler.ir.symbolic import Dim, Shape, Symbol, minimum, prod
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import count_of, extent_of, position_of, rounded_up
from rushlight.compiler.loops.ops.convolution import Window
from rushlight.compiler.loops.scalars import (
    FALSE,
    TRUE,
    Const,
    Load,
    Op,
    Scalar,
    conjuncts,
    index,
    load,
    sums_in,
)
from rushlight.compiler.loops.steps import Choose, Step, Store
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH


def in_panels(column: Dim, k: Dim, depth: Dim) -> Dim:
    """The offset of a column's kth element, where each column has `depth` of them."""
    return (column // PANEL_WIDTH * depth + k) * PANEL_WIDTH + column % PANEL_WIDTH


class Image(NamedTuple):
    """A row is a sample and a position of the result, and a batch is a group of channels."""

    source: Field
    window: Window
    positions: Shape


@dataclass(eq=False)
class Product(Step):
    """result[batch, row, column] is the sum, over taps and depth, of left times right."""

    batch: Symbol
    row: Symbol
    column: Symbol
    tap: Symbol
    depth: Dim
    left: Load
    """The first of `depth` adjacent elements, for a batch, a row and a tap."""
    exists: Scalar
    """Where this is false, the elements are zeros."""
    right: Load
    """The start of a batch's panels."""
    store: Store
    line: Dim | None = None
    """For a convolution, the elements in one line of its result."""
    image: Image | None = None
    """For a convolution, what `left` and `exists` were made from."""

    def scalars(self) -> Sequence[Scalar]:
        return [self.left, self.right, *self.store.scalars]

    def flops(self) -> Dim:
        return 2 * count_of([self.batch, self.row, self.column, self.tap]) * self.depth

    @property
    def padded_columns(self) -> Dim:
        return rounded_up(extent_of(self.column), PANEL_WIDTH)

    def weight_offset(self, k: Dim, column: Dim) -> Dim:
        term, terms = position_of(self.tap) * self.depth + k, extent_of(self.tap) * self.depth
        return self.right.offset + in_panels(column, term, terms)

    def weight(self, k: Dim, column: Dim) -> Scalar:
        """The right-hand element, at the current batch and tap."""
        return load(self.right.buffer, self.weight_offset(k, column)).to(FLOAT32)


@dataclass(eq=False)
class Either(Choose):
    """Two ways to compute one product."""

    product: Product


@dataclass(eq=False)
class Depthwise(Step):
    """A convolution of each channel with its own filter."""

    source: Field
    weights: Buffer
    """In panels."""
    window: Window
    variables: tuple[Symbol, ...]
    """The output's sample, channel and spatial position."""
    store: Store

    def scalars(self) -> Sequence[Scalar]:
        return [self.source.body, Load(self.weights, 0), *self.store.scalars]

    def flops(self) -> Dim:
        return 2 * count_of(self.variables) * prod(self.window.taps)


@dataclass(eq=False)
class Attention(Step):
    """For each batch and query, the values' mean, weighted by the softmax of the scores."""

    batch: Symbol
    query: Symbol
    key: Symbol
    depth: Symbol
    feature: Symbol
    """Runs along a value, and along the output."""
    scaled_query: Scalar
    key_element: Load
    value_element: Load
    """Both are float32, float16 or int8, and alike."""
    score: Scalar
    """The masked score, from the accumulator's raw one. `is_seen` has yet to be applied."""
    is_causal: bool
    unattended: Scalar
    """The result for a query whose every key is masked: zero or NaN."""
    store: Store
    lead: Dim = 0
    """If it is causal, how far past a query the keys lie that it sees."""
    key_scale: Load | None = None
    value_scale: Load | None = None
    """Of each row of int8. They lie as the rows do, which are adjacent."""

    def scalars(self) -> Sequence[Scalar]:
        return [self.scaled_query, *self.cached, self.score, self.unattended, *self.store.scalars]

    @property
    def cached(self) -> list[Load]:
        scales = (scale for scale in (self.key_scale, self.value_scale) if scale)
        return [self.key_element, self.value_element, *scales]

    @property
    def is_seen(self) -> Scalar:
        if not self.is_causal:
            return TRUE
        return index(position_of(self.key)) <= index(position_of(self.query) + self.lead)

    @property
    def is_padding(self) -> Scalar:
        """Whether a mask of flags hides the key, in a way that is the same for every query."""
        match self.score:
            case Op("where", _, (flag, _, Const(value))) if value == -math.inf:
                reasons = [~term for term in conjuncts(flag)]
            case Op("where", _, (flag, Const(value), _)) if value == -math.inf:
                reasons = [flag]
            case _:
                reasons = []
        alike = (x for x in reasons if self.query not in x.symbols and not sums_in(x))
        return reduce(operator.or_, alike, FALSE)

    @property
    def work(self) -> Dim:
        pairs = count_of([self.batch, self.query]) * (extent_of(self.key) + 1)
        return pairs * (extent_of(self.depth) + extent_of(self.feature))

    def flops(self) -> Dim:
        return 2 * self.work

    def keys_seen(self, stop_query: Dim) -> Dim:
        keys = extent_of(self.key)
        return minimum(keys, stop_query + self.lead) if self.is_causal else keys
