"""Prepacked layers. A file's regions call them, and so can Python, on inputs of any shape."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import FLOAT32, Array
from rushlight.format.program import Weight
from rushlight.format.xnnpack import Graph, Kind, Node, Settings, Value
from rushlight.runtime.backends.base import Declined
from rushlight.runtime.backends.xnnpack.objects import Sizes, XnnpackObject
from rushlight.runtime.backends.xnnpack.validation import (
    Shape,
    check_settings,
    layer_shape,
    require,
)

_PLAIN = Settings()


class _Context(XnnpackObject):
    """Its state is the unpacked `weight` and `bias`, and the `settings`, which hold the clamp."""

    is_resizable = True

    def get_state(self) -> dict[str, Any]:
        weight, bias, *_ = *(weight.to_array() for weight in self._weights), None
        return {"weight": weight, "bias": bias, "settings": self._settings}

    def _restore(self, kind: Kind, state: Mapping[str, Any], ranks: tuple[int, ...]) -> None:
        settings: Settings = state["settings"]
        weights = [_as_weight(state[key]) for key in ("weight", "bias") if state[key] is not None]
        check_settings(kind, settings)
        require(all(w.stored.dtype.kind == "f" for w in weights), "a weight does not hold floats")
        shape = weights[0].shape
        require(len(shape) in ranks and min(shape) > 0, "the weight has the wrong shape")
        require(shape[0] % settings.groups == 0, "the groups do not divide the weight")
        outputs = shape[1] * settings.groups if kind is Kind.TRANSPOSED_CONVOLUTION else shape[0]
        require(all(w.shape == (outputs,) for w in weights[1:]), "the bias has the wrong shape")
        self._adopt([kind], weights)
        self._kind, self._settings = kind, settings
        self._filter = (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape
        # The compiler keeps such weights out of files, but arrays may hold anything.
        arrays = (state[key] for key in ("weight", "bias") if isinstance(state[key], np.ndarray))
        self._is_finite = all(np.isfinite(array).all() for array in arrays)

    def _layer(self, x: Shape) -> Graph:
        result = layer_shape(self._kind, self._settings, x, self._filter)
        require(result, "the input does not fit the weight")
        assert result is not None
        weights = (Value(self._filter, 0), Value(result[-1:], 1))[: len(self._weights)]
        node = Node(self._kind, (0, *range(2, 2 + len(weights))), 1, self._settings)
        return Graph((Value(x), Value(result), *weights), (node,), (0,), (1,))

    def _apply(self, x: Array, result: Shape) -> Array:
        if not self._is_finite:
            raise Declined("a weight is NaN or infinite")
        with self.lock:
            (flat,) = self.runtime_for(Sizes((x.shape,))).run([x])
            return flat.reshape(result).copy()

    def _in_numpy(self, operator: str, x: Array, *options: Any) -> Array:
        from rushlight.reference.ops import OPERATORS

        state = self.get_state()
        weight = state["weight"].reshape(self._filter)
        with np.errstate(all="ignore"):
            result: Array = OPERATORS[operator](x, weight, state["bias"], *options)
        return result.clip(self._settings.low, self._settings.high)

    def _refusal(self, x: Array) -> InputError:
        return InputError(
            f"A {type(self).__name__} with a weight of shape {self._weights[0].shape} cannot take "
            f"{x.dtype} {x.shape}. Give float32 of a shape that PyTorch's layer accepts."
        )


class LinearContext(_Context):
    def __init__(
        self,
        weight: Array,
        bias: Array | None = None,
        settings: Settings = _PLAIN,
        *,
        threads: int = 1,
    ) -> None:
        super().__init__({"weight": weight, "bias": bias, "settings": settings}, threads)

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._restore(Kind.FULLY_CONNECTED, state, ranks=(2,))

    def __call__(self, x: Array) -> Array:
        result = layer_shape(self._kind, self._settings, x.shape, self._filter)
        if result is None or x.dtype != FLOAT32:
            raise self._refusal(x)
        try:
            return self._apply(x, result)
        except Declined:
            return self._in_numpy("aten::linear", x)

    def _graph_at(self, sizes: Sizes) -> Graph:
        depth = self._filter[1]
        return self._layer((math.prod(sizes.inputs[0]) // depth, depth))


class ConvolutionContext(_Context):
    """In one dimension or two. Its state also says whether it is `transposed`.

    The settings are always pairs: one dimension is the width of an image that has a single row.
    """

    def __init__(
        self,
        weight: Array,
        bias: Array | None = None,
        settings: Settings = _PLAIN,
        *,
        transposed: bool = False,
        threads: int = 1,
    ) -> None:
        state = {"weight": weight, "bias": bias, "settings": settings, "transposed": transposed}
        super().__init__(state, threads)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"transposed": self._kind is Kind.TRANSPOSED_CONVOLUTION}

    def set_state(self, state: Mapping[str, Any]) -> None:
        kind = Kind.TRANSPOSED_CONVOLUTION if state["transposed"] else Kind.CONVOLUTION
        self._restore(kind, state, ranks=(3, 4))

    def __call__(self, x: Array) -> Array:
        """Takes and gives channels first, as PyTorch does, with a batch or without."""
        rank = len(self._weights[0].shape)
        if x.dtype != FLOAT32 or x.ndim not in (rank - 1, rank):
            raise self._refusal(x)
        added = [axis for axis, is_missing in ((0, x.ndim < rank), (2, rank == 3)) if is_missing]
        image = np.expand_dims(x, added)
        pixels = np.moveaxis(image, 1, -1)
        shape = layer_shape(self._kind, self._settings, pixels.shape, self._filter)
        if shape is None or min(shape[1:]) < 1:
            raise self._refusal(x)
        try:
            result = np.moveaxis(self._apply(pixels, shape), -1, 1)
        except Declined:
            result = self._convolve_in_numpy(image, shape)
        return np.ascontiguousarray(result.squeeze(tuple(added)))

    def _convolve_in_numpy(self, image: Array, shape: Shape) -> Array:
        s, is_transposed = self._settings, self._kind is Kind.TRANSPOSED_CONVOLUTION
        options = s.stride, (0, 0), s.dilation, is_transposed, s.output_padding, s.groups
        if not is_transposed:
            image = np.pad(image, ((0, 0), (0, 0), *zip(s.before, s.after, strict=True)))
        top, left = s.before if is_transposed else (0, 0)
        result = self._in_numpy("aten::convolution", image, *options)
        return result[..., top : top + shape[1], left : left + shape[2]]

    def _graph_at(self, sizes: Sizes) -> Graph:
        x, s = sizes.inputs[0], self._settings
        is_transposed = self._kind is Kind.TRANSPOSED_CONVOLUTION
        if is_transposed and any(map(int.__ge__, s.output_padding, s.stride)):
            raise Declined("the output padding is not less than the stride")
        return self._layer((x[0], 1, *x[1:]) if len(x) == 3 else x)


def _as_weight(given: Weight | Array) -> Weight:
    """A file's weight stays where it lies. An array is copied, since its owner may change it."""
    if isinstance(given, Weight):
        return given
    return Weight("weight", given.shape, np.array(given, order="C"))
