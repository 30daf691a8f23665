"""XNNPACK's prepacked layers as functions of arrays. A call may raise Declined."""

from collections.abc import Sequence

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.format.program import Weight
from rushlight.format.xnnpack import Layer
from rushlight.runtime.backends.xnnpack.contexts import Context
from rushlight.runtime.backends.xnnpack.objects import Sizes
from rushlight.runtime.backends.xnnpack.validation import Shape


class _ArrayContext(Context):
    def __init__(self, layer: Layer, arrays: Sequence[Array], threads: int) -> None:
        weights = [Weight("weight", each.shape, np.ascontiguousarray(each)) for each in arrays]
        super().__init__(layer, weights, threads)

    def _apply(self, x: Array, result: Shape) -> Array:
        with self.lock:
            (flat,) = self.runtime_for(Sizes((x.shape,))).run([x])
            return flat.reshape(result).copy()

    def _refusal(self, x: Array) -> InputError:
        return InputError(
            f"A {type(self).__name__} with a weight of shape {self._weights[0].shape} cannot take "
            f"{x.dtype} {x.shape}. Give float32 of a shape that PyTorch's layer accepts."
        )


class LinearContext(_ArrayContext):
    def __call__(self, x: Array) -> Array:
        if (shape := self.result_shape(x.shape)) is None:
            raise self._refusal(x)
        return self._apply(x, shape)


class ConvolutionContext(_ArrayContext):
    def __call__(self, x: Array) -> Array:
        """Takes and gives channels first, as PyTorch does, with a batch or without."""
        if x.ndim not in (3, 4):
            raise self._refusal(x)
        pixels = np.moveaxis(x if x.ndim == 4 else x[None], 1, -1)
        if (shape := self.result_shape(pixels.shape)) is None or min(shape[1:]) < 1:
            raise self._refusal(x)
        result = np.moveaxis(self._apply(pixels, shape), -1, 1)
        return np.ascontiguousarray(result if x.ndim == 4 else result[0])
