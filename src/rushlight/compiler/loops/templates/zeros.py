"""Which products may skip the zeros of their rows, and are likely to find many."""

import math
from collections.abc import Sequence

from rushlight.compiler.ir.graph import Constant
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.scalars import Const, Op, Scalar
from rushlight.compiler.loops.steps import Allocate, Nest, Step
from rushlight.compiler.loops.templates.steps import Product


def rectified_buffers(steps: Sequence[Step]) -> set[Buffer]:
    """The results of rectifiers, and what is pooled or copied from those. It is only a hint."""
    rectified, written = set[Buffer](), set[Buffer]()
    for step in steps:
        if isinstance(step, Allocate):
            continue
        results = {buffer for buffer in step.buffers() if buffer.home is Home.TEMPORARY} - written
        inherits = isinstance(step, Nest) and set(step.buffers()) - results <= rectified
        if inherits or any(_rectifies(part) for whole in step.scalars() for part in whole.walk()):
            rectified |= results
        written |= results
    return rectified


def _rectifies(scalar: Scalar) -> bool:
    """A ReLU, or the gate of a GELU, which in float32 is exactly zero below about -5."""
    match scalar:
        case Op("where", _, (Op("lt", _, (_, Const(0))), Const(0), _)):
            return True
        case Op("add", _, (Const(1), Op("erf" | "tanh"))):
            return True
    return False


def has_finite_weights(product: Product, weights: Sequence[Constant]) -> bool:
    """Zero times infinity is NaN, so the weights must be known, and finite."""
    right = product.right.buffer
    return right.home is Home.WEIGHT and math.isfinite(weights[right.position].peak)
