"""Squeeze-and-excitation scales each channel of an image, and then convolves it.

Where the image is much larger than the weights, the weights are scaled instead.
"""

from collections.abc import Sequence

from rushlight.compiler.ir.symbolic import hint, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.lowering import Epilogue, TemplateRule
from rushlight.compiler.loops.ops.convolution import Window
from rushlight.compiler.loops.scalars import Load, Op
from rushlight.format.dtypes import FLOAT32

_PIXELS_FOR_AN_OUTPUT = 4


def gating_weights(convolution: TemplateRule) -> TemplateRule:
    def rule(
        context: Context, epilogue: Epilogue, x: Field, weight: Field, *rest: object
    ) -> Field | Sequence[Field] | None:
        if _suits(Window.of(context.node), x, weight) and (parts := _image_and_gates(x)):
            (x, gates), plain = parts, weight
            weight = Field.of(plain.shape, lambda i: plain[i] * gates[i[1:2]])
        return convolution(context, epilogue, x, weight, *rest)

    return rule


def _suits(window: Window, x: Field, weight: Field) -> bool:
    """Padding would meet the gates too, and an infinite one would then spoil it."""
    is_pointwise = prod(window.taps) == window.groups == 1 and not any(window.padding)
    is_large = hint(prod(x.shape[2:])) >= _PIXELS_FOR_AN_OUTPUT * hint(weight.shape[0])
    is_float = x.dtype == weight.dtype == FLOAT32
    return is_pointwise and is_large and is_float and not window.is_transposed


def _image_and_gates(x: Field) -> tuple[Field, Field] | None:
    """All samples must have the same gates, as they do if there is only one."""
    match x.body:
        case Op("mul", _, (Load() as a, Load() as b)):
            for image, gate in (a, b), (b, a):
                if gate.symbols & {*x.variables} == {x.variables[1]}:
                    return Field(x.variables, image), Field(x.variables[1:2], gate)
    return None
