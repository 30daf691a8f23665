"""Rules that give views, copies, factories and normalisations their one form in the IR."""

from typing import Any

import torch

from rushlight.compiler.frontend.exported.fx import operator_name
from rushlight.compiler.frontend.importing import expressions, scalars
from rushlight.compiler.frontend.importing.broadcasting import broadcastable, was_one
from rushlight.compiler.frontend.importing.importer import import_as_it_is
from rushlight.compiler.frontend.importing.operands import Number, Results
from rushlight.compiler.frontend.importing.rules import Site, rule
from rushlight.compiler.frontend.importing.scope import Scope, UnimportableError
from rushlight.compiler.ir.graph import Value
from rushlight.compiler.ir.operators import BatchNorm, Dropout, GroupedLinear, Multiply, Slice
from rushlight.compiler.ir.symbolic import Dim, is_at_most, maximum, minimum
from rushlight.format.dtypes import BOOL, FLOAT32, FLOAT64


@rule("alias", "alias_copy", "detach", "detach_copy", "clone", "contiguous")
@rule("lift_fresh", "lift_fresh_copy", "resolve_conj", "resolve_neg", "_lazy_clone")
@rule("prims::copy_strided")
def _identity(site: Site, x: Value, *_: object) -> Value:
    return x


@rule("_assert_tensor_metadata", "_print", "_make_dep_token")
def _nothing(site: Site, *_: object) -> None:
    return None


@rule("view", "view_copy", "_unsafe_view", "reshape", "_reshape_alias", "flatten.using_ints")
@rule("unsqueeze", "unsqueeze_copy", "unflatten.int")
def _view(site: Site, x: Value, *_: object) -> Value:
    return site.scope.view(x, site.shape)


@rule("squeeze", "squeeze.dim", "squeeze.dims")
@rule("squeeze_copy", "squeeze_copy.dim", "squeeze_copy.dims")
def _squeeze(site: Site, x: Value, axes: int | list[int] | None = None) -> Value:
    # The rank is fixed, so a dynamic axis must be 1 in just those calls where it was when traced.
    chosen = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
    for dim in (x.shape[axis] for axis in chosen if x.rank):
        if not isinstance(dim, int):
            test, verb = ("eq", "keep") if was_one(site.scope, dim) else ("ne", "remove")
            message = f"squeeze would {verb} the dynamic dimension {dim}; name the axis to squeeze"
            scalars.require(site.scope, scalars.compare(test, dim, 1), message)
    return site.scope.view(x, site.shape)


@rule("expand", "expand_copy")
def _expand(site: Site, x: Value, *_: object) -> Value:
    return site.scope.expand(broadcastable(site.scope, x, site.shape), site.shape)


@rule("permute", "permute_copy")
def _permute(site: Site, x: Value, order: list[int]) -> Value:
    return site.scope.permute(x, [axis % x.rank for axis in order])


@rule(Slice.op)
def _slice(
    site: Site, x: Value, axis: int, start: Dim | None, end: Dim | None, step: Dim
) -> Results:
    scope, size = site.scope, x.shape[axis]
    if not expressions.is_undiscovered(scope, site.fake.shape[axis]):
        return import_as_it_is(site)

    def clamp(index: Dim) -> Dim:
        is_negative = 0 if is_at_most(0, index) else minimum(maximum(-index, 0), 1)
        return minimum(maximum(index + size * is_negative, 0), size)

    # Torch gives up on the length when it does not know the signs of the bounds.
    start = 0 if start is None else clamp(start)
    end = size if end is None or is_at_most(torch.iinfo(torch.int64).max, end) else clamp(end)
    length = (maximum(end - start, 0) + step - 1) // step
    expressions.learn(scope, site.fake.shape[axis], length)
    return scope.build(Slice(x, axis, start, end, step), x.dtype, site.shape)


@rule("split.Tensor", "split.sizes", "split_with_sizes", "chunk")
@rule("split_copy.Tensor", "split_with_sizes_copy", "unsafe_split.Tensor")
@rule("unsafe_split_with_sizes", "unsafe_chunk")
def _split(site: Site, x: Value, _: object, axis: int) -> list[Value]:
    pieces = []
    start: Dim = 0
    for fake in site.fake:
        length = expressions.dim_of(site.scope, fake.shape[axis])
        pieces.append(site.scope.narrow(x, axis % x.rank, start, length))
        start += length
    return pieces


@rule("unbind.int", "unbind_copy.int")
def _unbind(site: Site, x: Value, axis: int) -> list[Value]:
    return [site.scope.select(x, axis % x.rank, index) for index in range(len(site.fake))]


@rule("_to_copy", "prims::convert_element_type")
def _cast(site: Site, x: Value | Number, *_: object) -> Value:
    return _convert(site, x, position=0)


@rule("copy")
def _copy(site: Site, _: Value, source: Value | Number, *__: object) -> Value:
    source = _convert(site, source, position=1)
    extra_axes = max(source.rank - len(site.shape), 0)
    return _expand(site, site.scope.view(source, source.shape[extra_axes:]))


def _convert(site: Site, x: Value | Number, position: int) -> Value:
    if not isinstance(x, Value):
        return scalars.as_tensor(site.scope, x, site.dtype)
    cast = site.scope.cast(x, site.dtype)
    if site.fake.dtype == torch.bfloat16 != site.traced(position).dtype:
        return site.scope.emit("rushlight::round_to_bfloat16", [cast], FLOAT32, x.shape)
    return cast


@rule("_neg_view")
def _negate(site: Site, x: Value) -> Value:
    return site.emit("aten::neg", x)


@rule("view.dtype")
def _reinterpret(site: Site, x: Value, dtype: torch.dtype) -> Results:
    was = site.traced(0).dtype
    if was == dtype:
        return x
    if torch.bfloat16 in (was, dtype):
        raise UnimportableError("reads the bits of bfloat16")
    return import_as_it_is(site)


@rule("empty.memory_format", "empty_strided", "empty_permuted", "empty_like", "new_empty")
@rule("new_empty_strided", "zeros", "zeros_like", "new_zeros", "zero")
def _zeros(site: Site, *_: object) -> Value:
    return _full(site, None, 0)


@rule("full", "full_like", "fill.Scalar")
def _full(site: Site, _: object, fill: Number, *__: object) -> Value:
    return site.scope.full(site.shape, scalars.as_argument(site.scope, fill), site.dtype)


@rule("rand_like", "randn_like")
def _random_like(site: Site, *_: object) -> Value:
    op = operator_name(site.node.target).removesuffix("_like")
    return site.emit(op, [*site.shape], site.dtype, None, None, None)


@rule(Dropout.op)
def _dropout(site: Site, x: Value, probability: float, is_training: bool) -> Results:
    if is_training and probability:
        return _drop(site.scope, x, probability)[0]
    return import_as_it_is(site)


@rule("native_dropout")
def _native_dropout(site: Site, x: Value, probability: float, is_training: bool | None) -> Results:
    if is_training is not False and probability:
        return _drop(site.scope, x, probability)
    return x, site.scope.full(x.shape, True, BOOL)


def _drop(scope: Scope, x: Value, probability: float) -> tuple[Value, Value]:
    """The result, and the mask of what was kept. It draws as bernoulli does, like eager's."""
    noise = scope.emit("aten::rand", [list(x.shape), FLOAT64, None, None, None], FLOAT64, x.shape)
    kept = scope.emit("aten::lt.Scalar", [noise, 1 - probability], BOOL, x.shape)
    masked = scope.build(Multiply(x, kept), x.dtype, x.shape)
    scale = 1 / (1 - probability) if probability < 1 else 0.0
    return scope.build(Multiply(masked, scale), x.dtype, x.shape), kept


@rule("_native_batch_norm_legit_no_training")
def _batch_norm(site: Site, x: Value, *operands: Any) -> Results:
    weight, bias, mean, variance, momentum, epsilon = operands
    layer = BatchNorm(x, weight, bias, mean, variance, False, momentum, epsilon)
    reads_statistics = any(user.args[1] != 0 and user.users for user in site.node.users)
    empty = site.scope.full((0,), 0, x.dtype) if reads_statistics else None
    return site.scope.build(layer, x.dtype, x.shape), empty, empty


@rule("_grouped_mm", "transformers::grouped_mm_fallback")
def _grouped_product(site: Site, x: Value, matrices: Value, ends: Value, *options: object) -> Value:
    """The experts of a mixture, each applied to the run of rows that was routed to it."""
    if (x.rank, matrices.rank) != (2, 3) or any(option is not None for option in options):
        raise UnimportableError("does more than multiply runs of rows by a matrix each")
    scope, (groups, inputs, outputs) = site.scope, matrices.shape
    weight = scope.view(scope.permute(matrices, (0, 2, 1)), (groups * outputs, inputs))
    return scope.build(GroupedLinear(x, weight, ends), site.dtype, site.shape)


@rule("upsample_bilinear2d.vec")
def _resize(site: Site, x: Value, _: object, aligned: bool, zooms: list[Number] | None) -> Value:
    known = [zoom for zoom in zooms or (None, None) if isinstance(zoom, int | float | None)]
    if len(known) < len(zooms or ()):
        raise UnimportableError("has a scale factor that is known only at run time")
    return site.emit("aten::upsample_bilinear2d", x, [*site.shape[2:]], aligned, *known)
