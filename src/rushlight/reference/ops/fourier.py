"""Fourier transforms, and the passage between complex and real tensors."""

import math

import numpy as np

from rushlight.format.dtypes import Array, DType, complex_type
from rushlight.reference.ops.operands import Ints, cast
from rushlight.reference.ops.registry import operator


def _normalized(unscaled: Array, sizes: Ints, normalization: int, dtype: DType) -> Array:
    """ATen's modes 0, 1 and 2 divide by 1, the square root of the signal's size, and that size."""
    return cast(unscaled / math.prod(sizes) ** (normalization / 2), dtype)


@operator("_fft_c2c")
def complex_to_complex(x: Array, dims: Ints, normalization: int, forward: bool) -> Array:
    result = np.fft.fftn(x, axes=dims) if forward else np.fft.ifftn(x, axes=dims, norm="forward")
    return _normalized(result, [x.shape[dim] for dim in dims], normalization, x.dtype)


@operator("_fft_r2c")
def real_to_complex(x: Array, dims: Ints, normalization: int, onesided: bool) -> Array:
    result = np.fft.rfftn(x, axes=dims) if onesided else np.fft.fftn(x, axes=dims)
    sizes = [x.shape[dim] for dim in dims]
    return _normalized(result, sizes, normalization, complex_type(x.dtype))


@operator("_fft_c2r")
def complex_to_real(x: Array, dims: Ints, normalization: int, last_size: int) -> Array:
    sizes = [*(x.shape[dim] for dim in dims[:-1]), last_size]
    result = np.fft.irfftn(x, sizes, dims, norm="forward")
    return _normalized(result, sizes, normalization, x.real.dtype)


@operator("complex")
def from_parts(real: Array, imaginary: Array) -> Array:
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), complex_type(real.dtype))
    result.real, result.imag = real, imaginary
    return result


@operator("view_as_complex")
def view_as_complex(x: Array) -> Array:
    return from_parts(x[..., 0], x[..., 1])


@operator("view_as_real")
def view_as_real(x: Array) -> Array:
    return np.stack([x.real, x.imag], -1)


@operator("_conj")
def conjugate(x: Array) -> Array:
    return cast(np.conjugate(x), x.dtype)
