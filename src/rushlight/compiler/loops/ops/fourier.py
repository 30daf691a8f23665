"""Fourier transforms, and the passage between complex and real tensors."""

from collections.abc import Sequence

from rushlight.compiler.ir.symbolic import Dim, hint, minimum, prod
from rushlight.compiler.loops.complex_numbers import conjugate, from_parts, is_complex, parts_of
from rushlight.compiler.loops.context import Context, natural_order
from rushlight.compiler.loops.fields import Field, number
from rushlight.compiler.loops.indices import Indices, with_item
from rushlight.compiler.loops.ops.registry import axis_of, index_function, pointwise
from rushlight.compiler.loops.ops.views import padded
from rushlight.compiler.loops.scalars import Scalar, apply, const, index, where
from rushlight.compiler.loops.steps import Fourier
from rushlight.format.dtypes import complex_type, real_type

# With fewer elements than this after the axis, most lanes would idle, so it is moved to the end.
_LEAST_INNER = 8

pointwise("_conj")(conjugate)
pointwise("complex", operands=lambda real, _: real.dtype)(from_parts)


@index_function("view_as_real")
def view_as_real(context: Context, z: Field) -> Field:
    return context.simple(z).as_real()


@index_function("view_as_complex")
def view_as_complex(context: Context, x: Field) -> Field:
    return context.simple(x).as_complex()


def _transform(
    context: Context, x: Field, dim: int, is_inverse: bool, real_length: Dim | None = None
) -> Field:
    """Along one axis. With a `real_length`, the signal is real and has that many samples."""
    axis, is_real = axis_of(dim, x.rank), real_length is not None
    order = [*(natural_order(x) or range(x.rank))]
    if hint(prod(x.shape[a] for a in order[order.index(axis) + 1 :])) < _LEAST_INNER:
        order.sort(key=lambda a: a == axis)
    source, length = context.dense(x, order), x.shape[axis] if real_length is None else real_length
    context.require(index(length) > 0, "a transform needs at least one point")
    dtype = real_type(x.dtype) if is_real and is_inverse else complex_type(x.dtype)
    given = length // 2 + 1 if is_real and not is_inverse else length
    target = context.allocate(dtype, with_item(x.shape, axis, given), order)
    sizes, place = [x.shape[a] for a in order], order.index(axis)
    shape = prod(sizes[:place]), length, prod(sizes[place + 1 :])
    context.emit(Fourier(source.buffer, target.buffer, *shape, is_real, is_inverse))
    return target


def _transform_each(context: Context, z: Field, dims: Sequence[int], is_inverse: bool) -> Field:
    for dim in sorted((axis_of(dim, z.rank) for dim in dims), reverse=True):
        z = _transform(context, z, dim, is_inverse)
    return z


def _normalized(x: Field, sizes: Sequence[Dim], normalization: int) -> Field:
    """ATen's modes 0, 1 and 2 divide by 1, the square root of the signal's size, and that size."""
    if normalization == 0:
        return x
    size = number(prod(sizes), real_type(x.dtype))
    scale = 1 / (size if normalization == 2 else apply("sqrt", size))
    if is_complex(x.body):
        return x.map(lambda z: from_parts(*(part * scale for part in parts_of(z))))
    return x.map(lambda value: value * scale)


@index_function("_fft_c2c")
def complex_to_complex(
    context: Context, z: Field, dims: list[int], normalization: int, forward: bool
) -> Field:
    result = _transform_each(context, z, dims, not forward)
    return _normalized(result, [z.shape[dim] for dim in dims], normalization)


@index_function("_fft_r2c")
def real_to_complex(
    context: Context, x: Field, dims: list[int], normalization: int, onesided: bool
) -> Field:
    *others, last = (axis_of(dim, x.rank) for dim in dims)
    half = _transform(context, x, last, False, x.shape[last])
    half = _transform_each(context, half, others, False)

    def element(i: Indices) -> Scalar:
        """A bin of the upper half is the conjugate of the opposite one."""
        opposite = [(x.shape[a] - p) % x.shape[a] if a in others else p for a, p in enumerate(i)]
        folded = minimum(i[last], x.shape[last] - i[last])
        mirrored = conjugate(half[with_item(opposite, last, folded)])
        return where(
            index(2 * i[last]) > index(x.shape[last]), mirrored, half[with_item(i, last, folded)]
        )

    result = half if onesided else Field.of(x.shape, element)
    return _normalized(result, [x.shape[dim] for dim in dims], normalization)


@index_function("_fft_c2r")
def complex_to_real(
    context: Context, z: Field, dims: list[int], normalization: int, length: Dim
) -> Field:
    *others, last = (axis_of(dim, z.rank) for dim in dims)
    shape = with_item(z.shape, last, length // 2 + 1)
    half = z if shape == z.shape else padded(z, [0] * z.rank, shape, const(0, z.dtype))
    result = _transform(context, _transform_each(context, half, others, True), last, True, length)
    return _normalized(result, [result.shape[dim] for dim in dims], normalization)
