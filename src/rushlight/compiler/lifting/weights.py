"""A file's weights as the IR's constants."""

from collections.abc import Sequence

from rushlight.compiler.ir.graph import Constant
from rushlight.format.program import Weight


class Constants(dict[int, Constant]):
    """By the weight's index. Each is unpacked when first needed, and remembers its layout."""

    def __init__(self, weights: Sequence[Weight]) -> None:
        self._weights = weights

    def __missing__(self, index: int) -> Constant:
        weight = self._weights[index]
        constant = self[index] = Constant(weight.to_array(), weight.name)
        constant.layout = weight.layout
        return constant
