"""Products, depthwise convolutions and attention, as the arguments of their step operators.

The core takes operands that lie at plain strides. Any other is copied first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from rushlight.compiler.ir.symbolic import Dim, Symbol, prod, symbols_of
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import (
    channels_last,
    extent_of,
    position_of,
    positions_of,
    stride_of,
    unflatten_index,
    variable,
)
from rushlight.compiler.loops.ops.convolution import Window
from rushlight.compiler.loops.scalars import (
    TRUE,
    Const,
    Load,
    Op,
    Scalar,
    const,
    loads_in,
    sums_in,
)
from rushlight.compiler.loops.schedule import replace_part, schedule
from rushlight.compiler.loops.steps import Step, Store
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.quantized import BlockProduct, ByteProduct
from rushlight.compiler.loops.templates.steps import Attention, Depthwise, Product
from rushlight.compiler.steps.axes import axes_of, listed, start_of
from rushlight.compiler.steps.reductions import without_repeats
from rushlight.compiler.steps.routines import Routine, RoutineWriter
from rushlight.format.dtypes import CODE_OF_DTYPE, FLOAT32
from rushlight.format.packing import BLOCK, BLOCK_WORDS
from rushlight.format.steps import MOST_AXES

Argument: TypeAlias = Dim | float | str | bytes | Buffer | Sequence[Dim] | Sequence[Buffer] | None


@dataclass(eq=False)
class Launch(Step):
    """A step operator, with its arguments by name."""

    operator: str
    routine: Routine
    arguments: dict[str, Argument]

    def buffers(self) -> list[Buffer]:
        named = (x for x in self.arguments.values() if isinstance(x, Buffer))
        return list(dict.fromkeys([*self.routine.buffers, *named]))


@dataclass(eq=False, kw_only=True)
class ProductLaunch(Product):
    """It is still a product to the memory planner, which may have it write over its residual."""

    launch: Launch

    def buffers(self) -> list[Buffer]:
        return self.launch.buffers()


@dataclass(eq=False, kw_only=True)
class DepthwiseLaunch(Launch):
    store: Store


def _epilogue(
    context: Context, variables: tuple[Symbol, ...], store: Store
) -> tuple[Routine, Store]:
    earlier, store = without_repeats(variables, store, hoists=False)
    context.emit(*earlier)
    return RoutineWriter(variables).storing(store), store


def _copied(context: Context, value: Scalar, variables: Sequence[Symbol]) -> Load:
    field = Field(tuple(variables), value)
    return place_of(context.copy(field)[positions_of(variables)])


def _with_strides(context: Context, image: Field) -> tuple[Field, list[Dim]]:
    steps = [step for axis in range(image.rank) if (step := image.stride(axis)) is not None]
    if len(steps) == image.rank and symbols_of(*steps).isdisjoint(image.variables):
        return image, steps
    return _with_strides(context, context.copy(image, channels_last(image.rank)))


def _plain_axis(count: Dim, step: Dim) -> list[Dim]:
    return [count, count, step, 1, 1, 1, 0]


def _window_axes(
    samples: Dim, positions: Sequence[Dim], steps: Sequence[Dim], window: Window
) -> list[Dim]:
    settings = window.taps, window.stride, window.dilation, window.padding
    axes = zip(positions, window.sizes, steps[2:], *settings, strict=True)
    return [*_plain_axis(samples, steps[0]), *(number for axis in axes for number in axis)]


def _plain_rows(step: Product) -> dict[str, Argument] | None:
    if step.exists is not TRUE or extent_of(step.tap) != 1:
        return None
    variables = {step.batch, step.row}
    batches = axes_of(step.batch, [step.left.offset, step.right.offset], variables)
    rows = axes_of(step.row, [step.left.offset], variables)
    if batches is None or rows is None or len(rows) > MOST_AXES:
        return None
    axes = [number for count, (stride,) in rows for number in _plain_axis(count, stride)]
    return {
        "left_start": start_of(step.left.offset, variables),
        "batches": listed(batches),
        "axes": axes,
    }


def _rows(context: Context, step: Product) -> tuple[Product, dict[str, Argument]]:
    if plain := _plain_rows(step):
        return step, plain
    if step.image is None:
        k = variable(step.depth)
        element = Load(step.left.buffer, step.left.offset + position_of(k))
        left = _copied(context, element, [step.batch, step.row, k])
        return _rows(context, replace(step, left=Load(left.buffer, start_of(left.offset, {k}))))
    source, steps = _with_strides(context, step.image.source)
    start, groups = place_of(source[(0,) * source.rank]), extent_of(step.batch)
    group_steps = [source.shape[1] // groups, stride_of(step.right.offset, step.batch) or 0]
    axes = _window_axes(source.shape[0], step.image.positions, steps, step.image.window)
    return replace(step, left=start), {
        "left_start": start.offset,
        "batches": [groups, *group_steps],
        "axes": axes,
    }


def product(context: Context, step: Product, may_skip_zeros: bool) -> None:
    routine, store = _epilogue(context, (step.batch, step.row, step.column), step.store)
    step, arguments = _rows(context, replace(step, store=store))
    arguments |= {
        "left": step.left.buffer,
        "right": step.right.buffer,
        "right_start": start_of(step.right.offset, {step.batch}),
        "depth": step.depth,
        "columns": extent_of(step.column),
    }
    if isinstance(step, ByteProduct):
        operator = "byte_product" if step.has_small_pairs else "whole_byte_product"
        arguments |= {"totals": step.column_sums.buffer, "zero_point": step.zero_point}
    elif step.right.buffer.allows_halves:
        operator = "half_product"
        arguments |= {"may_skip_zeros": int(may_skip_zeros)}
    else:
        operator, dtype = "product", CODE_OF_DTYPE[step.right.dtype]
        arguments |= {"dtype": dtype, "may_skip_zeros": int(may_skip_zeros)}
    _emit_product(context, step, Launch(operator, routine, arguments))


def block_product(context: Context, step: BlockProduct, floats: Buffer) -> None:
    """The core rounds the rows itself, since how it keeps them depends on the CPU."""
    routine, store = _epilogue(context, (step.batch, step.row, step.column), step.store)
    arguments: dict[str, Argument] = {
        "left": floats,
        "right": step.right.buffer,
        "rows": extent_of(step.row),
        "blocks": step.depth,
        "columns": extent_of(step.column),
        "left_start": start_of(step.left.offset, {step.row}) // BLOCK_WORDS * BLOCK,
        "right_start": step.right.offset,
    }
    if not step.is_bounded:
        scales = step.group_scales or Load(step.right.buffer, 0)
        arguments |= {"scales": scales.buffer, "scales_start": scales.offset, "bits": step.bits}
    step = replace(step, left=Load(floats, 0), store=store)
    operator = "bounded_product" if step.is_bounded else "block_product"
    _emit_product(context, step, Launch(operator, routine, arguments))


def _emit_product(context: Context, step: Product, launch: Launch) -> None:
    parts = (
        step.batch,
        step.row,
        step.column,
        step.tap,
        step.depth,
        step.left,
        step.exists,
        step.right,
    )
    context.emit(ProductLaunch(*parts, step.store, launch=launch))


def depthwise(context: Context, step: Depthwise) -> None:
    source, steps = _with_strides(context, step.source)
    sample, channel, *space = step.variables
    pixels = [extent_of(v) for v in (sample, *space)]
    row = variable(prod(pixels))
    places = dict(zip((sample, *space), unflatten_index(position_of(row), pixels), strict=True))
    routine, store = _epilogue(context, (variable(1), row, channel), step.store.substitute(places))
    arguments: dict[str, Argument] = {
        "source": source.buffer,
        "weights": step.weights,
        "start": place_of(source[(0,) * source.rank]).offset,
        "channels": extent_of(channel),
        "dtype": CODE_OF_DTYPE[step.weights.dtype],
        "axes": _window_axes(pixels[0], pixels[1:], steps, step.window),
    }
    context.emit(DepthwiseLaunch("depthwise", routine, arguments, store=store))


def attention(context: Context, step: Attention) -> None:
    query, scale = _scaled(step.scaled_query)
    variables = {step.batch, step.query, step.key, step.depth, step.feature}

    def is_plain(place: Scalar, row: Symbol, column: Symbol) -> bool:
        if not isinstance(place, Load) or (place.dtype != FLOAT32 and row is not step.key):
            return False
        rows, columns = (axes_of(v, [place.offset], variables) for v in (row, column))
        is_dense = columns is not None and [axis.steps for axis in columns] in ([], [[1]])
        return is_dense and rows is not None and len(rows) <= 1

    result, outputs = step.store.target, (step.batch, step.query, step.feature)
    is_direct = sums_in(step.store.value) == [step.store.value] and is_plain(result, *outputs[1:])
    if not is_direct or axes_of(step.batch, [result.offset], variables) is None:
        result = place_of(
            context.allocate(FLOAT32, [*map(extent_of, outputs)])[positions_of(outputs)]
        )
    key, value = step.key_element, step.value_element
    inputs = {
        "query": (query, step.query, step.depth),
        "key": (key, step.key, step.depth),
        "value": (value, step.key, step.feature),
    }
    offsets = [x.offset for x in (result, key, value, *loads_in(query))]
    are_plain = is_plain(*inputs["key"]) and is_plain(*inputs["value"])
    if not are_plain or axes_of(step.batch, offsets, variables) is None:
        inputs["key"] = _widened(key, step.key_scale), step.key, step.depth
        inputs["value"] = _widened(value, step.value_scale), step.key, step.feature
    places = {"result": result}
    for name, (place, row, column) in inputs.items():
        offsets = [x.offset for x in (*places.values(), *loads_in(place))]
        if not is_plain(place, row, column) or axes_of(step.batch, offsets, variables) is None:
            place = _copied(context, place, [step.batch, row, column])
        places[name] = place_of(place)

    ordered = [places[name] for name in (*inputs, "result")]
    batches = axes_of(step.batch, [place.offset for place in ordered], variables)
    assert batches is not None
    rows = step.query, step.key, step.key, step.query
    score = step.score
    is_bare = sums_in(score) == [score]
    routine = (
        Routine(None, [], [])
        if is_bare
        else RoutineWriter((step.batch, step.key, step.query)).giving(score)
    )
    arguments: dict[str, Argument] = {
        **{name: place.buffer for name, place in places.items()},
        "starts": [start_of(place.offset, variables) for place in ordered],
        "steps": [stride_of(x.offset, row) or 0 for x, row in zip(ordered, rows, strict=True)],
        "batches": listed(batches),
        "queries": extent_of(step.query),
        "keys": extent_of(step.key),
        "depth": extent_of(step.depth),
        "features": extent_of(step.feature),
        "lead": step.lead if step.is_causal else extent_of(step.key),
        "gives_nan": int(step.unattended is not const(0, FLOAT32)),
        "scale": scale,
        "key_scales": (step.key_scale or places["key"]).buffer,
        "value_scales": (step.value_scale or places["value"]).buffer,
        "dtype": CODE_OF_DTYPE[places["key"].dtype],
    }
    context.emit(Launch("attend", routine, arguments))
    if result is not step.store.target:
        finished = step.store.value
        for raw in sums_in(finished):
            finished = replace_part(finished, raw, result)
        context.emit(*schedule(outputs, Store(step.store.target, finished)))


def _widened(element: Load, scale: Load | None) -> Scalar:
    return element.to(FLOAT32) * (scale or 1)


def _scaled(query: Scalar) -> tuple[Scalar, float]:
    match query:
        case Op("mul", _, (x, Const(scale))):
            return x, float(scale)
    return query, 1.0
