"""Prepacked layers: one weight, with its bias and a clamp, that serves inputs of any shape."""

import math
from collections.abc import Sequence

from rushlight.format.program import Weight
from rushlight.format.xnnpack import Graph, Kind, Layer, Node, Value
from rushlight.runtime.backends.base import Declined
from rushlight.runtime.backends.xnnpack.objects import Sizes, XnnpackObject
from rushlight.runtime.backends.xnnpack.validation import (
    Shape,
    check_settings,
    layer_shape,
    require,
)


class Context(XnnpackObject[Layer]):
    """A linear layer, or a convolution in one dimension or two.

    The settings are always pairs: one dimension is the width of an image that has a single row.
    """

    def _check(self, layer: Layer, weights: Sequence[Weight]) -> set[Kind]:
        kind, settings, shape = layer.kind, layer.settings, weights[0].shape
        check_settings(kind, settings)
        require(all(w.stored.dtype.kind == "f" for w in weights), "a weight does not hold floats")
        ranks = (2,) if kind is Kind.FULLY_CONNECTED else (3, 4)
        require(len(shape) in ranks and min(shape) > 0, "the weight has the wrong shape")
        require(shape[0] % settings.groups == 0, "the groups do not divide the weight")
        outputs = shape[1] * settings.groups if kind is Kind.TRANSPOSED_CONVOLUTION else shape[0]
        require(all(w.shape == (outputs,) for w in weights[1:]), "the bias has the wrong shape")
        return {kind}

    @property
    def _filter(self) -> Shape:
        shape = self._weights[0].shape
        return (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape

    def result_shape(self, x: Shape) -> Shape | None:
        """With channels last. None if the input does not fit the weight."""
        return layer_shape(self._form.kind, self._form.settings, x, self._filter)

    def _graph_at(self, sizes: Sizes) -> Graph:
        x, s = sizes.inputs[0], self._form.settings
        is_transposed = self._form.kind is Kind.TRANSPOSED_CONVOLUTION
        if is_transposed and any(map(int.__ge__, s.output_padding, s.stride)):
            raise Declined("the output padding is not less than the stride")
        if self._form.kind is Kind.FULLY_CONNECTED:
            x = math.prod(x) // self._filter[1], self._filter[1]
        elif len(x) == 3:
            x = x[0], 1, *x[1:]
        result = self.result_shape(x)
        require(result, "the input does not fit the weight")
        assert result is not None
        weights = (Value(self._filter, 0), Value(result[-1:], 1))[: len(self._weights)]
        node = Node(self._form.kind, (0, *range(2, 2 + len(weights))), 1, s)
        return Graph((Value(x), Value(result), *weights), (node,), (0,), (1,))
