"""Convolutions of one to three dimensions, with channels innermost."""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest

from rushlight.compiler.ir.symbolic import ceil_divide, hint, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.encoding import grid_of
from rushlight.compiler.loops.fields import Field, reduce_over
from rushlight.compiler.loops.indices import (
    Indices,
    channels_last,
    positions_of,
    unflatten_index,
    variable,
)
from rushlight.compiler.loops.lowering import Epilogue, accumulator, store_of
from rushlight.compiler.loops.ops.convolution import Window, with_channel_bias
from rushlight.compiler.loops.ops.views import padded
from rushlight.compiler.loops.scalars import TRUE, Const, Scalar, branch, const, index
from rushlight.compiler.loops.templates.matmul import multiply
from rushlight.compiler.loops.templates.operands import (
    computes_in_float32,
    dense_along,
    in_panels,
    place_of,
    weight_panels,
)
from rushlight.compiler.loops.templates.steps import Depthwise, Image, Product
from rushlight.format.dtypes import FLOAT32

# With fewer channels, a tap is too short to repay its row pointers.
_FEW_CHANNELS = 16


def convolution(
    context: Context,
    epilogue: Epilogue,
    x: Field,
    weight: Field,
    bias: Field | None,
    *_: object,
    shortcut: Callable[[Context, Field, Field, Window, Field, Field], bool] | None = None,
) -> Field | None:
    """`shortcut` takes what `describe` does, and says whether it emitted steps of its own."""
    if not computes_in_float32(context, x, weight):
        return None
    window = Window.of(context.node)
    groups = window.groups
    if window.is_transposed:
        if weight.shape[0] == groups:
            return None
        return epilogue(with_channel_bias(context, _transposed(context, x, weight, window), bias))
    x, window = _without_padding(context, x, window)
    result = epilogue(with_channel_bias(context, accumulator(context.shape), bias))
    target, result, value = context.allocate_for(result, context.order)
    if x.shape[1] == weight.shape[0] == groups != 1:
        _depthwise(context, x, weight_panels(context, weight, 1), window, target, result)
    else:
        operands = x.widened(), weight_panels(context, weight, groups), window, target, result
        if not (shortcut and shortcut(context, *operands)):
            context.emit(describe(context, *operands, const(0, FLOAT32)))
    return value


def describe(
    context: Context,
    x: Field,
    panels: Field,
    window: Window,
    target: Field,
    result: Field,
    fill: Const,
) -> Product:
    """The step that writes `result` to `target`. The padding round `x` is `fill`."""
    groups = panels.shape[0]
    count, outputs, *space = target.shape
    inputs, outputs = x.shape[1] // groups, outputs // groups
    taps, depth = window.taps, inputs
    if groups == 1 and hint(inputs) < _FEW_CHANNELS and window.dilation[-1] == 1:
        # Once the padding is really there, a row of the window is one run of memory.
        x, window = _with_padding(context, x, window, fill)
        sizes = (*window.sizes[:-1], window.sizes[-1] - taps[-1] + 1)
        taps, depth = (*taps[:-1], 1), taps[-1] * inputs
        window = replace(window, sizes=sizes, taps=taps)
    else:
        x = dense_along(context, x, 1, channels_last(x.rank))
    pixels = count * prod(space)
    variables = (variable(groups), variable(pixels), variable(outputs), variable(prod(taps)))
    group, row, column, tap = positions_of(variables)
    sample, *pixel = unflatten_index(row, [count, *space])
    source, exists = window.source(tuple(pixel), unflatten_index(tap, taps))
    return Product(
        *variables,
        depth=depth,
        left=place_of(x[(sample, group * inputs, *source)]),
        exists=exists if any(window.padding) or window.overhang else TRUE,
        right=place_of(panels[group, 0, 0, 0]),
        store=store_of(target, result, (sample, group * outputs + column, *pixel)),
        line=space[-1] * target.shape[1],
        image=Image(x, window, tuple(space)),
    )


def _without_padding(context: Context, x: Field, window: Window) -> tuple[Field, Window]:
    """Uneven padding has no place among a convolution's arguments, but need not be stored."""
    image, before = context.zero_padded.get((x.variables, x.body), (x, []))
    if image is x or 0 in image.shape:
        return x, window
    sizes = image.shape[2:]
    padding = tuple(own + more for own, more in zip(window.padding, before, strict=True))
    axes = zip(window.sizes, sizes, before, strict=True)
    overhang = tuple(whole - size - 2 * more for whole, size, more in axes)
    return image, replace(window, sizes=sizes, padding=padding, overhang=overhang)


def _with_padding(context: Context, x: Field, window: Window, fill: Const) -> tuple[Field, Window]:
    axes = zip_longest(window.sizes, window.padding, window.overhang, fillvalue=0)
    sizes = tuple(size + 2 * pad + more for size, pad, more in axes)
    if sizes != tuple(window.sizes):
        x = padded(context.simple(x), [0, 0, *window.padding], [*x.shape[:2], *sizes], fill)
    window = replace(window, sizes=sizes, padding=(0,) * len(sizes), overhang=())
    return context.dense(x, channels_last(x.rank)), window


def _depthwise(
    context: Context, x: Field, panels: Field, window: Window, target: Field, result: Field
) -> None:
    grid, order = grid_of(x.body), channels_last(x.rank)
    stored = dense_along(context, x.map(grid.encode) if grid else x, 1, order)
    x = stored.map(grid.decode) if grid else stored
    weights = place_of(panels.body).buffer
    store = store_of(target, result, positions_of(target.variables))
    context.emit(Depthwise(x, weights, window, target.variables, store))


def _transposed(context: Context, x: Field, weight: Field, window: Window) -> Field:
    """Multiplies each input pixel by every tap, and then sums what lands on each output pixel."""
    (count, channels, *space), groups = x.shape, window.groups
    inputs, outputs = channels // groups, weight.shape[1]
    columns = [*window.taps, outputs]

    def pixel(i: Indices) -> Scalar:
        sample, *place = unflatten_index(i[1], [count, *space])
        return x[(sample, i[0] * inputs + i[2], *place)]

    def filter_(i: Indices) -> Scalar:
        *tap, output = unflatten_index(i[1], columns)
        return weight[(i[0] * inputs + i[2], output, *tap)]

    x = dense_along(context, x, 1, channels_last(x.rank))
    left = Field.of([groups, count * prod(space), inputs], pixel)
    panels = in_panels(context, Field.of([groups, prod(columns), inputs], filter_))
    shape = [*left.shape[:2], prod(columns)]
    parts = multiply(context, left, panels, shape, lambda raw: raw)
    parts = parts.reshape([groups, count, *space, *columns])

    def element(i: Indices) -> Scalar:
        def term(steps: Indices) -> Scalar:
            # Without dilation, only every stride-th tap can land on a given pixel.
            axes = zip(i[2:], window.padding, gaps, steps, strict=True)
            tap = tuple((p + padding) % gap + gap * k for p, padding, gap, k in axes)
            source, exists = window.source(i[2:], tap)
            for k, count, gap in zip(tap, window.taps, gaps, strict=True):
                exists &= TRUE if count % gap == 0 else index(k) < index(count)
            return branch(exists, parts[(i[1] // outputs, i[0], *source, *tap, i[1] % outputs)], 0)

        return reduce_over("add", [*map(ceil_divide, window.taps, gaps)], term)

    gaps = [s if d == 1 else 1 for s, d in zip(window.stride, window.dilation, strict=True)]
    return Field.of(context.shape, element)
