"""The dtypes and shapes that each operator gives.

A rule takes a Scope and then the operator's arguments. It gives a shape, or a Value if it knows
the dtype too, or a list of these. Otherwise the dtype is the first operand's, unless the rule is
`probed`: then the NumPy operator is run on single elements, which is how promotion is stated once.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.effects import ASSERT, CHECK_INDICES, DOWNLOAD, UPLOAD
from rushlight.compiler.ir.graph import Argument, Leaf, Value, flatten, map_leaves, values_in
from rushlight.compiler.ir.symbolic import (
    Dim,
    Expr,
    Shape,
    ceil_divide,
    is_at_most,
    maximum,
    minimum,
    prod,
)
from rushlight.compiler.lifting.scope import Scope, Unliftable
from rushlight.compiler.loops.indices import with_item
from rushlight.compiler.loops.ops import POINTWISE
from rushlight.compiler.loops.ops.views import slice_range
from rushlight.format.dtypes import BOOL, FLOAT64, INT64, UINT8, DType
from rushlight.format.windows import Axis
from rushlight.reference.ops import OPERATORS
from rushlight.reference.ops.operands import per_dimension
from rushlight.reference.ops.promotion import as_dtype, result_type
from rushlight.reference.ops.registry import qualified

Result: TypeAlias = Shape | Value
Sizes: TypeAlias = list[Dim]
_Function = TypeVar("_Function", bound=Callable[..., Result | Sequence[Result]])

_PAST_ANY_SIZE = 2**62
_COMPARISONS = {"aten::le.Tensor": "<=", "aten::lt.Tensor": "<", "aten::eq.Tensor": "=="}


class Rule(NamedTuple):
    infer: Callable[..., Any]
    is_probed: bool


RULES: dict[str, Rule] = {}


def rule(*names: str, probed: bool = False) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        RULES.update(dict.fromkeys(map(qualified, names), Rule(function, probed)))
        return function

    return register


def results_of(scope: Scope, op: str, args: list[Argument]) -> list[Value]:
    if op not in RULES:
        raise Unliftable(f"this release does not know what {op} gives")
    found = RULES[op].infer(scope, *args)
    results: list[Result] = found if isinstance(found, list) else [found]
    if RULES[op].is_probed:
        pairs = zip(_probe(op, args), results, strict=True)
        return [x if isinstance(x, Value) else Value(dtype, x) for dtype, x in pairs]
    operands = values_in(flatten(args))
    return [x if isinstance(x, Value) else Value(operands[0].dtype, x) for x in results]


def _stand_in(leaf: Leaf) -> object:
    if isinstance(leaf, Value):
        element = np.ones([1] * leaf.rank, leaf.dtype)
        return element.item() if leaf.is_scalar else element
    return 1 if isinstance(leaf, Expr) else leaf


def _probe(op: str, args: list[Argument]) -> list[DType]:
    if op in POINTWISE:  # where a number may be a divisor, and 0
        args = map_leaves(args, lambda leaf: 1 if type(leaf) is int else leaf)
    found = OPERATORS[op](*map_leaves(args, _stand_in))
    return [np.asarray(x).dtype for x in (found if isinstance(found, tuple) else [found])]


def _without(shape: Shape, axis: int) -> Shape:
    return tuple(size for k, size in enumerate(shape) if k != axis % len(shape))


def _resized(x: Value, axis: int, size: Dim) -> Shape:
    return tuple(with_item(x.shape, axis % x.rank, size)) if x.rank else ()


# Elementwise


@rule(*POINTWISE, "complex", "_conj", probed=True)
def _elementwise(scope: Scope, *args: Argument) -> Shape:
    return scope.common(*(x.shape for x in values_in(args)))


@rule(UPLOAD, DOWNLOAD, "flip", "layer_norm", "rms_norm", "group_norm", ir.BatchNorm.op)
@rule("scatter.src", "scatter.value", "scatter_add", "scatter_reduce.two", "select_scatter")
@rule("slice_scatter", "as_strided_scatter", "cholesky", "cholesky_inverse", "linalg_matrix_exp")
@rule(ir.Softmax.op, "_log_softmax", "cumsum", "cumprod", "_fft_c2c", probed=True)
def _alike(scope: Scope, x: Value, *_: object) -> Shape:
    return x.shape


@rule("rushlight::resize_bytes")
def _window(scope: Scope, x: Value, _size: Value, _corner: Value, window: Sizes, *_: Any) -> Shape:
    return (*window, x.shape[2])


@rule(ASSERT)
def _assertion(scope: Scope, holds: Value, message: str) -> list[Shape]:
    """One that compares two sizes tells us what torch knew of them."""
    test = scope.makers.get(holds)
    if test and test.op in _COMPARISONS:
        left, right = map(scope.size_in, test.args)
        if left is not None and right is not None:
            scope.learn(left, _COMPARISONS[test.op], right)
    return []


@rule(CHECK_INDICES, "_linalg_check_errors")
@rule("scatter_.src", "scatter_.value", "scatter_add_")
def _nothing(scope: Scope, *_: object) -> list[Shape]:
    return []


@rule("copy")
def _copy(scope: Scope, target: Value, source: Argument, *_: object) -> Shape:
    _elementwise(scope, target, source)
    return target.shape


@rule("copy_")
def _copy_in_place(scope: Scope, target: Value, source: Argument, *_: object) -> list[Shape]:
    _copy(scope, target, source)
    return []


# Factories


@rule("full")
def _full(scope: Scope, shape: Sizes, fill: Leaf, dtype: DType | None, *_: object) -> Value:
    return Value(as_dtype(dtype, result_type(_stand_in(fill))), tuple(shape))


@rule("empty.memory_format", "rand", "randn")
def _fresh(scope: Scope, shape: Sizes, dtype: DType | None, *_: object) -> Value:
    return Value(as_dtype(dtype), tuple(shape))


@rule("scalar_tensor")
def _scalar(scope: Scope, number: Leaf, dtype: DType | None, *_: object) -> Value:
    return Value(as_dtype(dtype), ())


@rule("arange.start_step")
def _arange(
    scope: Scope, start: Leaf, end: Leaf, step: Leaf, dtype: DType | None, *_: object
) -> Value:
    natural = result_type(*map(_stand_in, (start, end, step)))
    return Value(as_dtype(dtype, natural), (_range_length(scope, start, end, step),))


def _range_length(scope: Scope, *numbers: Leaf) -> Dim:
    match [int(x) if isinstance(x, float) and x.is_integer() else x for x in numbers]:
        case int() | Expr() as start, int() | Expr() as end, int(step):
            return ceil_divide(end - start if step > 0 else start - end, abs(step))
        case int() | float() as first, int() | float() as last, int() | float() as stride:
            return math.ceil((last - first) / stride)
    low, high, by = (scope.tensor(number, FLOAT64) for number in numbers)
    span = scope.emit(ir.Subtract.op, ir.Subtract(high, low).args, FLOAT64)
    count = scope.emit("aten::ceil", [scope.emit("aten::div.Tensor", [span, by], FLOAT64)], FLOAT64)
    whole = scope.emit(ir.Convert.op, ir.Convert(count, INT64).args, INT64)
    return scope.item(whole).binds[0].dim


# Views


@rule(ir.View.op)
def _view(scope: Scope, x: Value, shape: Sizes) -> Shape:
    known = prod(size for size in shape if size != -1)
    return tuple(x.numel // known if size == -1 else size for size in shape)


@rule("view.dtype")
def _reinterpret(scope: Scope, x: Value, dtype: DType) -> Value:
    last = [size * x.dtype.itemsize // dtype.itemsize for size in x.shape[-1:]]
    return Value(dtype, (*x.shape[:-1], *last))


@rule("view_as_real", probed=True)
def _as_real(scope: Scope, x: Value) -> Shape:
    return (*x.shape, 2)


@rule("view_as_complex")
def _as_complex(scope: Scope, x: Value) -> Value:
    return Value(np.promote_types(x.dtype, np.complex64), x.shape[:-1])


@rule(ir.Permute.op)
def _permute(scope: Scope, x: Value, dims: list[int]) -> Shape:
    return tuple(x.shape[dim] for dim in dims)


@rule("expand")
def _expand(scope: Scope, x: Value, sizes: Sizes, *_: object) -> Shape:
    shape = tuple(x.shape[k - len(sizes)] if size == -1 else size for k, size in enumerate(sizes))
    scope.common(shape, x.shape)
    return shape


@rule(ir.Slice.op)
def _slice(
    scope: Scope, x: Value, dim: int, start: Dim | None, end: Dim | None, step: Dim
) -> Shape:
    size = x.shape[dim]
    first, last = start or 0, size if end is None or is_at_most(_PAST_ANY_SIZE, end) else end
    if scope.is_ascending(0, first, last, size):
        return _resized(x, dim, ceil_divide(last - first, step))
    return _resized(x, dim, slice_range(size, start, end, step)[1])


@rule(ir.Select.op)
def _select(scope: Scope, x: Value, dim: int, index: Dim) -> Shape:
    return _without(x.shape, dim)


@rule("diagonal")
def _diagonal(scope: Scope, x: Value, offset: Dim, first: int, second: int) -> Shape:
    others = [s for k, s in enumerate(x.shape) if k not in (first % x.rank, second % x.rank)]
    length = minimum(x.shape[first] + minimum(offset, 0), x.shape[second] - maximum(offset, 0))
    return (*others, maximum(length, 0))


@rule("unfold")
def _unfold(scope: Scope, x: Value, dim: int, size: Dim, step: Dim) -> Shape:
    return (*_resized(x, dim, (x.shape[dim] - size) // step + 1), size) if x.rank else (size,)


@rule("as_strided")
def _strided(scope: Scope, x: Value, shape: Sizes, *_: object) -> Shape:
    return tuple(shape)


@rule("repeat")
def _repeat(scope: Scope, x: Value, repeats: Sizes) -> Shape:
    sizes = (*[1] * (len(repeats) - x.rank), *x.shape)
    return tuple(size * count for size, count in zip(sizes, repeats, strict=True))


@rule("cat")
def _cat(scope: Scope, tensors: list[Value], dim: int) -> Value:
    parts = [x for x in tensors if x.shape != (0,)] or tensors
    (dtype,) = _probe("aten::cat", [[Value(x.dtype, (1,)) for x in tensors], 0])
    return Value(dtype, _resized(parts[0], dim, sum(x.shape[dim] for x in parts)))


@rule(ir.Pad.op)
def _pad(scope: Scope, x: Value, widths: Sizes, fill: ir.Operand) -> Shape:
    sides = zip(x.shape, *ir.Pad(x, widths, fill).sides, strict=True)
    return tuple(before + size + after for size, before, after in sides)


# Indices


@rule("index.Tensor")
def _index(scope: Scope, x: Value, indices: list[Value | None]) -> Shape:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (BOOL, UINT8) for index in given.values()):
        raise Unliftable("it indexes by a mask")
    kept = [size for axis, size in enumerate(x.shape) if axis not in given]
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0
    return (*kept[:first], *scope.common(*(index.shape for index in given.values())), *kept[first:])


@rule("index_put")
def _put(scope: Scope, x: Value, indices: list[Value | None], values: Value, *_: object) -> Shape:
    scope.common(_index(scope, x, indices), values.shape)
    return x.shape


@rule("index_put_")
def _put_in_place(
    scope: Scope, x: Value, indices: list[Value | None], values: Value, *_: object
) -> list[Shape]:
    _put(scope, x, indices, values)
    return []


@rule("index_select")
def _index_select(scope: Scope, x: Value, dim: int, index: Value) -> Shape:
    return _resized(x, dim, index.numel)


@rule("gather")
def _gather(scope: Scope, x: Value, dim: int, index: Value, *_: object) -> Shape:
    return index.shape


@rule(ir.Embedding.op)
def _embedding(scope: Scope, table: Value, indices: Value, *_: object) -> Shape:
    return (*indices.shape, *table.shape[1:])


@rule(ir.QuantizedEmbedding.op)
def _quantized_embedding(
    scope: Scope, words: Value, scales: Value, indices: Value, bits: int, width: int
) -> Value:
    return Value(as_dtype(None), (*indices.shape, width))


@rule("nonzero")
def _nonzero(scope: Scope, x: Value) -> Value:
    return Value(INT64, (scope.discover(x.numel), x.rank))


@rule("sort", "sort.stable", "cummax", "cummin")
def _sort(scope: Scope, x: Value, *_: object) -> list[Result]:
    return [x.shape, Value(INT64, x.shape)]


@rule("topk")
def _top(scope: Scope, x: Value, k: Dim, dim: int, *_: object) -> list[Result]:
    return _sort(scope, Value(x.dtype, _resized(x, dim, k)))


# Reductions


@rule("sum.dim_IntList", "mean.dim", "prod.dim_int", "amax", "amin", probed=True)
@rule("argmax", "argmin", "any.dim", probed=True)
def _reduced(
    scope: Scope, x: Value, dims: int | list[int] | None, keeps: bool, *_: object
) -> Shape:
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    axes = {dim % max(x.rank, 1) for dim in listed}
    return tuple(1 if k in axes else s for k, s in enumerate(x.shape) if keeps or k not in axes)


@rule("any.dims", probed=True)
def _any(scope: Scope, x: Value, dims: list[int] | None, keeps: bool) -> Shape:
    return x.shape if dims == [] else _reduced(scope, x, dims, keeps)


@rule("var.correction", probed=True)
def _variance(scope: Scope, x: Value, dims: list[int] | None, _: object, keeps: bool) -> Shape:
    return _reduced(scope, x, dims, keeps)


@rule("max.dim", "min.dim", "median.dim", "nanmedian.dim", probed=True)
def _extreme(scope: Scope, x: Value, dim: int, keeps: bool) -> list[Shape]:
    return [_reduced(scope, x, dim, keeps)] * 2


@rule("kthvalue")
def _kth(scope: Scope, x: Value, k: Dim, dim: int, keeps: bool) -> list[Result]:
    return _sort(scope, Value(x.dtype, _reduced(scope, x, dim, keeps)))


@rule("any", "mean", "prod", probed=True)
def _total(scope: Scope, *_: object) -> Shape:
    return ()


# Products


@rule(*ir.Matmul.ops)
def _matmul(scope: Scope, a: Value, b: Value) -> Shape:
    columns = b.shape[-1:] if b.rank > 1 else ()
    return (*scope.common(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)


@rule(ir.Addmm.op)
def _addmm(scope: Scope, addend: Value, a: Value, b: Value, *_: object) -> Value:
    return Value(a.dtype, scope.common(_matmul(scope, a, b), addend.shape))


@rule(ir.Linear.op)
def _linear(scope: Scope, x: Value, weight: Value, bias: Value | None) -> Shape:
    return scope.common((*x.shape[:-1], *weight.shape[:-1]), bias.shape if bias else ())


@rule(ir.QuantizedLinear.op, ir.BoundedLinear.op)
def _quantized_linear(scope: Scope, x: Value, words: Value, *_: object) -> Shape:
    return _linear(scope, x, words, None)


@rule(ir.ByteLinear.op)
def _byte_linear(scope: Scope, *args: Any) -> Shape:
    layer = ir.ByteLinear(*args)
    return (*layer.x.shape[:-1], *layer.bias.shape)


@rule(ir.GroupedLinear.op)
def _grouped_linear(scope: Scope, x: Value, weight: Value, ends: Value) -> Shape:
    return (x.shape[0], weight.shape[0] // ends.numel)


@rule(ir.QuantizedGroupedLinear.op)
def _quantized_grouped_linear(
    scope: Scope, x: Value, words: Value, scales: Value, ends: Value, bits: int
) -> Shape:
    return _grouped_linear(scope, x, words, ends)


@rule(ir.Attention.op)
def _attention(scope: Scope, *args: Any) -> Shape:
    layer = ir.Attention(*args)
    query, key, value = layer.query.shape, layer.key.shape, layer.value.shape
    shared = [(*x[:-3], 1) if layer.shares_heads else x[:-2] for x in (key, value)]
    scores = (*scope.common(query[:-2], *shared), query[-2], key[-2])
    return (*scope.common(scores, layer.mask.shape if layer.mask else ())[:-1], value[-1])


# Windows


def _axes(rank: int, kernel: Sequence[Dim], *settings: Sequence[Dim]) -> list[Axis]:
    """The settings are the strides, the dilations and the padding."""
    columns: list[Any] = [per_dimension(x, rank) for x in (kernel, *settings, settings[-1])]
    return [Axis(*row) for row in zip(*columns, strict=True)]


def _convolved(layer: ir.Convolution) -> Shape:
    (batch, _, *sizes), (first, second, *kernel) = layer.x.shape, layer.weight.shape
    axes = _axes(len(sizes), kernel, layer.stride, layer.dilation, layer.padding)
    if not layer.is_transposed:
        return (batch, first, *(a.positions(size) for a, size in zip(axes, sizes, strict=True)))
    extras = per_dimension(layer.output_padding, len(sizes))
    spread = (a.extent(size) + extra for a, size, extra in zip(axes, sizes, extras, strict=True))
    return (batch, second * layer.groups, *spread)


@rule(ir.Convolution.op)
def _convolution(scope: Scope, *args: Any) -> Shape:
    return _convolved(ir.Convolution(*args))


@rule(ir.QuantizedConvolution.op)
def _quantized_convolution(scope: Scope, *args: Any) -> Shape:
    return _convolved(ir.QuantizedConvolution(*args).plain)


def _pooled(rank: int, pool: ir.MaxPool | ir.AveragePool) -> Shape:
    axes = _axes(rank, pool.kernel, pool.stride or pool.kernel, pool.dilation, pool.padding)
    if pool.ceil_mode:  # which amounts to more padding, and so needs no comparison of symbols
        wider: list[Any] = [minimum(axis.after + axis.stride, axis.span) - 1 for axis in axes]
        axes = [axis._replace(after=after) for axis, after in zip(axes, wider, strict=True)]
    sizes = zip(axes, pool.x.shape[-rank:], strict=True)
    return (*pool.x.shape[:-rank], *(axis.positions(size) for axis, size in sizes))


def _register_pools(rank: int) -> None:
    @rule(f"max_pool{rank}d_with_indices")
    def largest(scope: Scope, *args: Any) -> list[Result]:
        shape = _pooled(rank, ir.MaxPool(*args))
        return [shape, Value(INT64, shape)]

    @rule(f"avg_pool{rank}d")
    def average(scope: Scope, *args: Any) -> Shape:
        return _pooled(rank, ir.AveragePool(*args))


_register_pools(2)
_register_pools(3)


@rule("_adaptive_avg_pool2d", "_adaptive_avg_pool3d", "upsample_bilinear2d")
def _resampled(scope: Scope, x: Value, sizes: Sizes, *_: object) -> Shape:
    return (*x.shape[: -len(sizes)], *sizes)


# Fourier transforms


@rule("_fft_r2c", probed=True)
def _spectrum(scope: Scope, x: Value, dims: list[int], _: int, is_one_sided: bool) -> Shape:
    return _resized(x, dims[-1], x.shape[dims[-1]] // 2 + 1) if is_one_sided else x.shape


@rule("_fft_c2r", probed=True)
def _signal(scope: Scope, x: Value, dims: list[int], _: int, length: Dim) -> Shape:
    return _resized(x, dims[-1], length)


# Linear algebra. A result that was not asked for is an empty vector.


def _matrices(a: Value, rows: Dim, columns: Dim) -> Shape:
    return (*a.shape[:-2], rows, columns)


def _diagonal_of(a: Value) -> Shape:
    return (*a.shape[:-2], minimum(*a.shape[-2:]))


@rule("linalg_lu_factor_ex", probed=True)
def _lu_factor(scope: Scope, a: Value, *_: object) -> list[Shape]:
    return [a.shape, _diagonal_of(a), a.shape[:-2]]


@rule("linalg_lu")
def _lu(scope: Scope, a: Value, *_: object) -> list[Shape]:
    (rows, columns), rank = a.shape[-2:], _diagonal_of(a)[-1]
    return [_matrices(a, rows, rows), _matrices(a, rows, rank), _matrices(a, rank, columns)]


@rule("lu_unpack")
def _lu_unpack(scope: Scope, a: Value, _: Value, has_data: bool, has_pivots: bool) -> list[Shape]:
    wanted = zip(_lu(scope, a), (has_pivots, has_data, has_data), strict=True)
    return [shape if is_wanted else (0,) for shape, is_wanted in wanted]


@rule("linalg_solve_triangular")
def _solution(scope: Scope, a: Value, b: Value, *_: object) -> Shape:
    return (*scope.common(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])


@rule("linalg_lu_solve")
def _lu_solve(scope: Scope, a: Value, pivots: Value, b: Value, *_: object) -> Shape:
    return _solution(scope, a, b)


@rule("cholesky_solve")
def _cholesky_solve(scope: Scope, b: Value, a: Value, *_: object) -> Shape:
    return _solution(scope, a, b)


@rule("triangular_solve")
def _triangular_solve(scope: Scope, b: Value, a: Value, *_: object) -> list[Shape]:
    solution = _solution(scope, a, b)
    return [solution, (*solution[:-2], *a.shape[-2:])]


@rule("_linalg_solve_ex", probed=True)
def _solve(scope: Scope, a: Value, b: Value, *_: object) -> list[Shape]:
    is_vector = b.rank == 1 or b.shape == a.shape[:-1]
    solution = (*a.shape[:-2], b.shape[-1]) if is_vector else _solution(scope, a, b)
    return [solution, *_lu_factor(scope, a)]


@rule("linalg_inv_ex", "linalg_cholesky_ex", probed=True)
def _with_info(scope: Scope, a: Value, *_: object) -> list[Shape]:
    return [a.shape, a.shape[:-2]]


@rule("_linalg_det", probed=True)
def _determinant(scope: Scope, a: Value) -> list[Shape]:
    return [a.shape[:-2], a.shape, _diagonal_of(a)]


@rule("_linalg_slogdet", probed=True)
def _log_determinant(scope: Scope, a: Value) -> list[Shape]:
    return [a.shape[:-2], *_determinant(scope, a)]


@rule("linalg_qr")
def _qr(scope: Scope, a: Value, mode: str) -> list[Shape]:
    rows, columns = a.shape[-2:]
    inner = rows if mode == "complete" else minimum(rows, columns)
    return [(0,) if mode == "r" else _matrices(a, rows, inner), _matrices(a, inner, columns)]


@rule("_linalg_svd", probed=True)
def _svd(scope: Scope, a: Value, is_full: bool, has_vectors: bool, *_: object) -> list[Shape]:
    (rows, columns), values = a.shape[-2:], _diagonal_of(a)
    left = _matrices(a, rows, rows if is_full else values[-1])
    right = _matrices(a, columns if is_full else values[-1], columns)
    return [left, values, right] if has_vectors else [(0,), values, (0,)]


@rule("_linalg_eigh", probed=True)
def _eigh(scope: Scope, a: Value, _: str, has_vectors: bool) -> list[Shape]:
    return [a.shape[:-1], a.shape if has_vectors else (0,)]


@rule("linalg_pinv.atol_rtol_tensor")
def _pseudoinverse(scope: Scope, a: Value, *_: object) -> Shape:
    return _matrices(a, a.shape[-1], a.shape[-2])
