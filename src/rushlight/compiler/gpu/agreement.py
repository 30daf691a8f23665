"""How closely a region's shaders must agree with its steps, for a device to be believed."""

from collections.abc import Sequence
from typing import NamedTuple

from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.graph import Block, Node
from rushlight.format.dtypes import FLOAT16

# Each lies well above what rounding makes of a whole model. The CPU also quantises the activations
# of a quantised product, which a GPU leaves as they are.
_SINGLE, _HALF, _QUANTISED = 1e-3, 3e-2, 0.25
_JUMPING = frozenset(
    """
    ceil copysign.Tensor div.Scalar_mode div.Tensor_mode floor fmod.Scalar fmod.Tensor
    remainder.Scalar remainder.Scalar_Tensor remainder.Tensor round round_to_bytes sign trunc
    """.split()
)


class Agreement(NamedTuple):
    """As vulkan.fbs has them."""

    tolerance: float
    has_ties: bool


def agreement_of(nodes: Sequence[Node], is_half: bool) -> Agreement:
    listed = list(Block(nodes=list(nodes)).walk())
    tolerance = max(map(_tolerance_of, listed), default=_SINGLE)
    return Agreement(max(tolerance, _HALF * is_half), any(map(_has_ties, listed)))


def _tolerance_of(node: Node) -> float:
    if node.op.startswith("rushlight::quantized_"):
        return _QUANTISED
    is_half = any(value.dtype == FLOAT16 for value in node.outputs)
    return _HALF if is_half or node.op == "rushlight::round_to_bfloat16" else _SINGLE


def _has_ties(node: Node) -> bool:
    """Whether the least change in a float can make its result jump."""
    if not any(value.dtype.kind == "f" for value in operands(node)):
        return False
    is_discrete = any(value.dtype.kind != "f" for value in node.outputs)
    return is_discrete or node.op.partition("::")[2] in _JUMPING
