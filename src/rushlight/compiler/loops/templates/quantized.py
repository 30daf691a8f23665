"""Quantised layers as integer products."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rushlight.compiler.ir.graph import Constant
from rushlight.compiler.ir.operators import (
    BoundedLinear,
    ByteLayer,
    ByteLinear,
    QuantizedConvolution,
    QuantizedGroupedLinear,
    QuantizedLinear,
)
from rushlight.compiler.ir.symbolic import Dim, hint
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.encoding import ByteGrid, grid_of
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import (
    Indices,
    extent_of,
    position_of,
    rounded_up,
    unflatten_index,
    with_item,
)
from rushlight.compiler.loops.lowering import Epilogue, TemplateRule, accumulator
from rushlight.compiler.loops.ops.convolution import Window, with_channel_bias
from rushlight.compiler.loops.ops.matmul import with_bias
from rushlight.compiler.loops.ops.quantization import in_whole_blocks, round_to_bytes
from rushlight.compiler.loops.ops.reductions import combined
from rushlight.compiler.loops.ops.views import narrow
from rushlight.compiler.loops.scalars import Load, Scalar, branch, const, within
from rushlight.compiler.loops.steps import Step
from rushlight.compiler.loops.templates import convolution, matmul
from rushlight.compiler.loops.templates.operands import dense_along, place_of, stored_panels
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import INT32, UINT8, Array
from rushlight.format.layouts import PANEL_WIDTH, Panels
from rushlight.format.packing import (
    BLOCK,
    BLOCK_WORDS,
    SUMMED_STEPS,
    WORD_BYTES,
    has_small_pairs,
    middle,
    reach_of_quads,
    unpack_signed,
)

SMALL_SUM = 1 << 25
"""Within it, 64 times a sum still fits a word."""


@dataclass(eq=False)
class QuantizeRows(Step):
    source: Field
    blocks: Field
    is_bounded: bool

    def scalars(self) -> Sequence[Scalar]:
        return [self.source.body, self.blocks.body]


@dataclass(eq=False, kw_only=True)
class BlockProduct(Product):
    """Its depth counts blocks."""

    bits: int
    group_scales: Load | None
    is_bounded: bool = False
    """Whether the products of half a block can be summed in 16 bits."""

    def scalars(self) -> Sequence[Scalar]:
        return [*super().scalars(), *([self.group_scales] if self.group_scales else [])]

    def flops(self) -> Dim:
        return super().flops() * BLOCK


@dataclass(eq=False, kw_only=True)
class ByteProduct(Product):
    """Its depth counts words. Padding is the zero point, whose share is taken from the sums."""

    zero_point: Dim
    column_sums: Load
    has_small_pairs: bool = True
    """If not, the buffer of `column_sums` has a second half, which sums the negative weights."""
    has_small_quads: bool = False
    """Whether the products of two words can be summed in 16 bits."""
    has_small_sums: bool = False
    """Whether it has a 3x3 window, and no bytes can take a sum as far as SMALL_SUM."""

    def scalars(self) -> Sequence[Scalar]:
        return [*super().scalars(), self.column_sums]

    @property
    def negative_sums(self) -> Load:
        buffer = self.column_sums.buffer
        return Load(buffer, buffer.count // 2 + self.column_sums.offset)

    def flops(self) -> Dim:
        return super().flops() * 4


def _in_blocks(context: Context, x: Field, is_bounded: bool = False) -> Field:
    """The first word of each of the rounded rows' blocks."""

    def quantize_rows() -> Field:
        source = in_whole_blocks(context, x)
        blocks = context.allocate(INT32, [*x.shape[:-1], source.shape[-1] // BLOCK, BLOCK_WORDS])
        context.emit(QuantizeRows(source, blocks, is_bounded))
        return blocks

    blocks = context.once(x, (QuantizeRows, is_bounded), quantize_rows)
    return Field.of(blocks.shape[:-1], lambda i: blocks[(*i, 0)])


def quantized_linear(
    context: Context,
    epilogue: Epilogue,
    x: Field,
    words: Field,
    scales: Field,
    bias: Field | None,
    bits: int,
    is_bounded: bool = False,
) -> Field | None:
    if 0 in x.shape:
        return None

    def finish(raw: Field) -> Field:
        if bits == 8:  # With 4, each block has a scale, which the tile has applied.
            raw = combined(Scalar.__mul__, raw, scales.reshape(words.shape[:1]))
        return epilogue(with_bias(context, raw, bias))

    firsts = _in_blocks(context, x, is_bounded)
    step, result = matmul.describe(context, firsts, stored_panels(words, 1), context.shape, finish)
    group_scales = Load(scales.buffer, 0) if bits == 4 else None
    context.emit(
        BlockProduct(**vars(step), bits=bits, group_scales=group_scales, is_bounded=is_bounded)
    )
    return result


def quantized_grouped_linear(
    context: Context,
    epilogue: Epilogue,
    x: Field,
    words: Field,
    scales: Field,
    ends: Field,
    bits: int,
) -> Field | None:
    (groups,) = ends.shape
    if 0 in x.shape or not isinstance(groups, int):
        return None

    def in_integers(step: Product, group: Dim) -> Product:
        if bits == 4:
            own = place_of(stored_panels(scales, groups)[group, 0, 0, 0])
            return BlockProduct(**vars(step), bits=bits, group_scales=own)
        scale = Field.over(scales.buffer, [groups, step.padded_columns])[
            group, position_of(step.column)
        ]
        scaled = replace(step, store=replace(step.store, value=step.store.value * scale))
        return BlockProduct(**vars(scaled), bits=bits, group_scales=None)

    left, panels = _in_blocks(context, x), stored_panels(words, groups)
    return epilogue(matmul.multiply_runs(context, left, panels, ends, in_integers))


def quantized_convolution(
    context: Context, epilogue: Epilogue, x: Field, *_: object
) -> Field | None:
    if 0 in x.shape or 0 in context.shape:
        return None
    layer = QuantizedConvolution.read(context.node)
    scale, zero_point, units = layer.scale, layer.zero_point, layer.scales.data
    words, bias = context.weight(layer.words), context.weight(layer.bias)
    if layer.words.layout is None:
        real = Constant(unpack_signed(layer.words.data, 1) * units.reshape(-1, *[1] * (x.rank - 1)))
        real.layout = Panels()
        image = context.zero_padded.get((x.variables, x.body), [x])[0]
        if image is x or grid_of(image.body) != layer.grid:
            x = context.stored(round_to_bytes(context, x, scale, zero_point))
        return convolution.convolution(context, epilogue, x, context.weight(real), bias)

    codes, fill = _in_whole_words(context, x, layer, 1), const(zero_point, UINT8)
    unit = context.weight(Constant(units.reshape(-1, *[1] * (x.rank - 2)) * np.float32(scale)))
    raw = combined(Scalar.__mul__, accumulator(context.shape), unit)
    result = epilogue(with_channel_bias(context, raw, bias))
    target, result, value = context.allocate_for(result, context.order)
    window, panels = Window.of(context.node), stored_panels(words, layer.groups)
    step = convolution.describe(context, codes, panels, window, target, result, fill)
    _emit_in_bytes(context, step, layer)
    return value


def byte_linear(context: Context, epilogue: Epilogue, x: Field, *_: object) -> Field | None:
    if 0 in x.shape:
        return None
    layer, shape = ByteLinear.read(context.node), context.shape
    words, bias, groups = context.weight(layer.words), context.weight(layer.bias), layer.groups
    units = context.weight(
        Constant(layer.scales.data.reshape(groups, -1) * np.float32(layer.scale))
    )
    panels, size = stored_panels(words, groups), WORD_BYTES * words.shape[1]

    def stored_rows() -> Field:
        return dense_along(context, _in_whole_words(context, x, layer, x.rank - 1), -1)

    codes = context.once(x, (layer.grid, size), stored_rows)

    def emit(group: Dim, finish: Epilogue, target: Field | None = None) -> Field:
        def scaled(raw: Field) -> Field:
            return finish(Field.of(shape, lambda i: raw[i] * units[group, i[-1]]))

        left = narrow(codes, x.rank - 1, group * size, size)
        own = Field.of(panels.shape[1:], lambda i: panels[(group, *i)])
        step, result = matmul.describe(context, left, own, shape, scaled, target)
        _emit_in_bytes(context, step, layer, group if groups > 1 else None)
        return result

    if groups == 1:
        return emit(0, lambda sums: epilogue(with_bias(context, sums, bias)))
    total = context.copy(Field.of(shape, lambda i: bias[i[-1:]]))
    with context.repeat(groups) as group:
        emit(group, lambda sums: combined(Scalar.__add__, sums, total), total)
    return epilogue(total)


def _in_whole_words(
    context: Context, x: Field, layer: ByteLinear | QuantizedConvolution, axis: int
) -> Field:
    """Its bytes. The zero point fills up each group's last word."""
    codes, size = x.map(ByteGrid(*layer.grid).encode), x.shape[axis] // layer.groups
    if (whole := rounded_up(size, WORD_BYTES)) == size:
        return codes
    codes, fill = context.simple(codes), const(layer.zero_point, UINT8)

    def element(i: Indices) -> Scalar:
        group, k = unflatten_index(i[axis], [layer.groups, whole])
        return branch(within(k, 0, size), codes[with_item(i, axis, group * size + k)], fill)

    return Field.of(with_item(x.shape, axis, layer.groups * whole), element)


def _emit_in_bytes(
    context: Context, step: Product, layer: ByteLayer, group: Dim | None = None
) -> None:
    """`step` has bytes for its depth. It takes one `group` of the outputs, or else all."""
    words = layer.words.data
    steps, is_bounded = unpack_signed(words, 4 * words.shape[1]), has_small_pairs(words)
    has_quads = is_bounded and steps.shape[1] % 8 == 0
    parts = [steps] if is_bounded else [steps, np.minimum(steps, 0)]
    count = hint(extent_of(step.batch) * extent_of(step.column))
    sums = [x.reshape(len(x) // count, count, -1).sum(2, INT32) for x in parts]
    table = np.pad(np.stack(sums, 1), [(0, 0), (0, 0), (0, PANEL_WIDTH)])
    # Older files have a vector, which an upgrade then shares.
    totals = context.weight(Constant(table.reshape(-1 if group is None else (len(table), -1))))
    if group is not None:  # A step's totals begin their buffer.
        totals = context.copy(narrow(totals, 0, group, 1))
    column = position_of(step.batch) * extent_of(step.column) + step.column.dim
    context.emit(
        ByteProduct(
            **vars(replace(step, depth=step.depth // 4)),
            zero_point=layer.zero_point,
            column_sums=Load(totals.buffer, column),
            has_small_pairs=is_bounded,
            has_small_quads=has_quads and bool(reach_of_quads(steps).max() <= SUMMED_STEPS),
            has_small_sums=steps.shape[2:] == (3, 3) and _has_small_sums(steps),
        )
    )


def _has_small_sums(steps: Array) -> bool:
    rows, most = steps.reshape(len(steps), -1), SMALL_SUM // 255
    if rows.shape[1] * middle(8) <= most:
        return True
    return all(abs(part(rows, 0).sum(1, INT32)).max() <= most for part in (np.minimum, np.maximum))


RULES: dict[str, TemplateRule] = {
    QuantizedLinear.op: quantized_linear,
    BoundedLinear.op: partial(quantized_linear, bits=8, is_bounded=True),
    QuantizedGroupedLinear.op: quantized_grouped_linear,
    QuantizedConvolution.op: quantized_convolution,
    ByteLinear.op: byte_linear,
}
