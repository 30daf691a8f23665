"""Each template as a step whose sizes are all open, for the usual schedules to write."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rushlight.compiler.backends.native.built_in.byte_products import AnyByteProduct
from rushlight.compiler.backends.native.built_in.byte_winograd import AnyByteWinograd
from rushlight.compiler.backends.native.built_in.depthwise import AnyDepthwise
from rushlight.compiler.backends.native.built_in.kernel import (
    FLOATS_OR_HALVES,
    TARGET,
    TARGET_STEP,
    BuiltInKernel,
    Member,
    formula,
    size,
    step_size,
)
from rushlight.compiler.backends.native.built_in.products import AnyHalfProduct, AnyProduct
from rushlight.compiler.backends.native.schedules import (
    byte_winograd,
    image_policies,
    policies,
    winograd,
)
from rushlight.compiler.backends.native.schedules.attention import AttentionByBlock
from rushlight.compiler.backends.native.schedules.attention_by_row import (
    InParts,
    partial_floats,
)
from rushlight.compiler.backends.native.schedules.sparse import SparseProduct
from rushlight.compiler.ir.symbolic import Dim, prod
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import (
    Indices,
    flatten_index,
    positions_of,
    rounded_up,
    variable,
)
from rushlight.compiler.loops.lowering import accumulator, store_of
from rushlight.compiler.loops.ops.convolution import Window
from rushlight.compiler.loops.scalars import FALSE, Load, Scalar, branch, index, load, where
from rushlight.compiler.loops.steps import Step, Store
from rushlight.compiler.loops.templates.quantized import BlockProduct
from rushlight.compiler.loops.templates.steps import Attention, Product
from rushlight.format.dtypes import FLOAT16, FLOAT32, INT32, UINT8, DType
from rushlight.format.levels import Level
from rushlight.format.steps import MOST_AXES, WIDEST_HEAD

Describe = Callable[[BuiltInKernel], Step]

DEPTHWISE_SHAPES = ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1))
"""The taps and strides along a line that have kernels of their own, which share their loads."""

_ROWS, _COLUMNS = size("rows", usual=1024), size("columns", usual=256)
_TAPS, _DEPTH = size("taps"), size("depth", low=0, usual=1024)
_BIAS, _RESIDUAL, _LIMITS = map(Member, ("job.bias", "job.residual", "job.limits"))
_SCALES, _WORDS = Member("job.scales"), Member("right", INT32)


def _has(flag: str) -> Scalar:
    return index(size(f"job.has_{flag}", 0, 1)).differs(0)


def _residual(row: Dim, column: Dim) -> Load:
    return load(_RESIDUAL, row * step_size("job.residual_step") + column)


def _clamped(value: Scalar) -> Scalar:
    low, high = Load(_LIMITS, 0), Load(_LIMITS, 1)
    value = where(value < low, low, value)
    return where(value > high, high, value)


def _plain_result(row: Dim, column: Dim, may_scale: bool = False) -> Scalar:
    """The epilogue that kernels do themselves: a bias, a residual and a clamp."""
    value: Scalar = accumulator([_ROWS, _COLUMNS])[row, column]
    if may_scale:
        value = branch(_has("scales"), value * load(_SCALES, column), value)
    value = branch(_has("bias"), value + load(_BIAS, column), value)
    return _clamped(branch(_has("residual"), value + _residual(row, column), value))


def _target(row: Dim, column: Dim) -> Load:
    return load(TARGET, row * TARGET_STEP.dim + column)


def _images(shape: Sequence[Dim]) -> list[Field]:
    """The target and what is stored there, with channels second."""

    def as_image(element: Callable[[Dim, Dim], Scalar]) -> Field:
        pixels = [shape[0], *shape[2:]]
        return Field.of(shape, lambda i: element(flatten_index([i[0], *i[2:]], pixels), i[1]))

    return [as_image(_target), as_image(_plain_result)]


def _product(right: Member = FLOATS_OR_HALVES, left: DType = FLOAT32) -> Product:
    """The core finds its rows, so `left` serves only to guess where the next ones lie."""
    row, column = variable(_ROWS), variable(_COLUMNS)
    return Product(
        variable(1),
        row,
        column,
        variable(_TAPS),
        _DEPTH,
        left=Load(Member("left", left, _ROWS * _DEPTH), row.dim * _DEPTH),
        exists=FALSE,
        right=Load(right, 0),
        store=Store(
            _target(row.dim, column.dim), _plain_result(row.dim, column.dim, right is _WORDS)
        ),
    )


def product(_: BuiltInKernel) -> Step:
    return AnyProduct(**vars(_product()))


def half_product(_: BuiltInKernel) -> Step:
    return AnyHalfProduct(**vars(_product(Member("right", FLOAT16))))


def sparse_product(_: BuiltInKernel) -> Step:
    return SparseProduct(**vars(_product()))


def byte_product(_: BuiltInKernel) -> Step:
    return AnyByteProduct(**vars(_product(_WORDS, UINT8)))


def block_product(kind: type[BlockProduct]) -> Describe:
    """The tiles of 8 bits ignore its scales."""
    step = replace(_product(_WORDS, INT32), tap=variable(1))
    return lambda _: kind(**vars(step), bits=4, group_scales=Load(Member("extra", FLOAT16), 0))


def _axes(member: str, rank: int, low: int | None = 1) -> tuple[Dim, ...]:
    """Of the last few."""
    high = None if low is None else 2**31 - 1
    return tuple(size(f"axes[{n}].{member}", low, high) for n in range(MOST_AXES - rank, MOST_AXES))


def _source(rank: int, channels: Dim, dtype: DType = FLOAT32) -> Field:
    """An image of this many dimensions, with its samples and channels."""
    source, (samples, *sizes) = Member("left", dtype), _axes("size", 1 + rank, low=0)

    def element(i: Indices) -> Scalar:
        steps = zip((i[0], *i[2:]), _axes("step", 1 + rank, None), strict=True)
        return load(source, sum((position * step for position, step in steps), i[1]))

    return Field.of([samples, channels, *sizes], element)


def _result_shape(rank: int) -> list[Dim]:
    samples, *positions = _axes("count", 1 + rank)
    return [samples, _COLUMNS, *positions]


def _window(rank: int, *settings: tuple[Dim, ...]) -> Window:
    """With these taps, strides and dilations for its last axes."""
    taps, stride, dilation = (
        (*_axes(member, rank)[: rank - len(known)], *known)
        for member, known in zip(("taps", "stride", "dilation"), settings, strict=True)
    )
    sizes, padding = _axes("size", rank, low=0), _axes("padding", rank, None)
    return Window(sizes, taps, stride, padding, dilation, is_transposed=False, groups=1)


def depthwise(shape: tuple[int, int] | None) -> Describe:
    """With no shape, it takes any window of three dimensions."""
    rank = 2 if shape else 3
    window = _window(rank, *([shape[:1], shape[1:], (1,)] if shape else [()] * 3))
    target, result = _images(_result_shape(rank))
    store = store_of(target, result, positions_of(target.variables))
    return lambda _: AnyDepthwise(
        _source(rank, _COLUMNS), Member("right"), window, target.variables, store
    )


_CHANNELS = size("depth", usual=64)
_GRID = winograd.grid_over(_result_shape(2))
_PATCH_DEPTH = policies.chunk_patches(prod(_GRID), _CHANNELS)


def _patches(kernel: BuiltInKernel) -> winograd.Patches:
    grid, depth = [*map(kernel.settle, _GRID)], kernel.settle(_PATCH_DEPTH)
    shape = [*map(kernel.settle, winograd.spread_shape(_CHANNELS, grid, depth))]
    window = _window(2, (3, 3), (1, 1), (1, 1))
    spread = Field.over(Member("patches"), shape)
    return winograd.Patches(_source(2, _CHANNELS), window, grid, depth, spread)


def spread_patches(kernel: BuiltInKernel) -> Step:
    return winograd.SpreadPatches(_patches(kernel))


def winograd_product(kernel: BuiltInKernel) -> Step:
    direct, (target, result) = _product(), _images(_result_shape(2))
    return winograd.Winograd(_patches(kernel), direct.right, target, result, direct)


def byte_winograd_product(_: BuiltInKernel) -> Step:
    window = _window(2, (3, 3), (1, 1), (1, 1))
    return AnyByteWinograd(
        **vars(replace(_product(_WORDS, UINT8), depth=_CHANNELS)),
        zero_point=0,
        column_sums=Load(_WORDS, 0),
        tiling=winograd.Tiling(_source(2, 4 * _CHANNELS, UINT8), window, _GRID),
        positions=_axes("count", 2),
    )


def byte_winograd_cost(level: Level) -> str:
    """A short tile takes nearly as long as a whole one."""
    patches = rounded_up(prod(_GRID), level.tile_rows)
    cost = byte_winograd.share_of_direct(_CHANNELS, _COLUMNS, _ROWS, patches, level)
    return formula("rl_byte_winograd_cost", "const rl_product *step", cost)


def choices() -> str:
    """The C functions by which the core chooses among the kernels for a product, and makes room."""
    step, cost = "const rl_product *step", size("cost")
    height, threads = size("height"), size("threads")
    floats = prod(winograd.spread_shape(_CHANNELS, _GRID, _PATCH_DEPTH))
    partials = partial_floats(_attention(_GROUP), _QUERIES)
    bands = image_policies.count_bands(height, threads)
    limit = policies.density_limit(_ROWS, _COLUMNS, cost)
    return "\n".join(
        [
            formula("rl_winograd_cost", step, policies.winograd_cost(_CHANNELS, _result_shape(2))),
            formula("rl_winograd_floats", step, floats),
            formula("rl_density_limit", f"{step}, int64_t cost", limit, cost),
            formula("rl_count_bands", "int64_t height, int64_t threads", bands, height, threads),
            formula("rl_partial_floats", "const rl_attention *step", partials),
        ]
    )


_GROUP, _QUERIES = size("group"), size("queries")


def _attention(batches: Dim) -> Attention:
    """The core turns its products into scores. Keys and values are found by their bytes."""
    deep, wide = (variable(size(x, high=WIDEST_HEAD, usual=64)) for x in ("depth", "features"))
    queries, keys = variable(_QUERIES), variable(size("keys", low=0))
    variables = variable(batches), queries, keys, deep, wide
    batch, query, key, depth, feature = positions_of(variables)
    factors = Member("factors")

    def element(name: str, row: Dim, column: Dim, dtype: DType = FLOAT32) -> Load:
        return load(Member(name, dtype), row * step_size(f"{name}_step") + column)

    def sum_at(row: Dim, column: Dim) -> Scalar:
        return accumulator([_ROWS, _COLUMNS])[row, column]

    own_query = element("query", query, batch * step_size("query_batch_step") + depth)
    target = _target(query, batch * step_size("target_batch_step") + feature)
    return Attention(
        *variables,
        scaled_query=own_query * Load(factors, 0),
        key_element=element("key", key, depth, UINT8),
        value_element=element("value", key, feature, UINT8),
        key_scale=Load(Member("key_scales"), key),
        value_scale=Load(Member("value_scales"), key),
        score=sum_at(key, query),
        is_causal=True,
        lead=size("lead", low=0),
        unattended=Load(factors, 1),
        store=Store(target, sum_at(query, feature)),
    )


def attention_by_block(_: BuiltInKernel) -> Step:
    return AttentionByBlock(**vars(_attention(1)))


def attention_in_parts(kind: type[InParts]) -> Describe:
    """For one group of batches."""
    return lambda _: kind(**vars(_attention(_GROUP)), group=_GROUP, partials=Member("partials"))
