"""The activations that a routine has single instructions for, each as the arithmetic that it is."""

import math
from collections.abc import Callable

from rushlight.compiler.loops.scalars import Scalar, apply, where


def sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + apply("exp", -x))


def silu(x: Scalar) -> Scalar:
    return x * sigmoid(x)


def gelu(x: Scalar) -> Scalar:
    return x * 0.5 * (1 + apply("erf", x * math.sqrt(0.5)))


def gelu_tanh(x: Scalar) -> Scalar:
    return x * 0.5 * (1 + apply("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)))


def leaky_relu(x: Scalar, slope: Scalar) -> Scalar:
    return where(x > 0, x, x * slope)


ACTIVATIONS: dict[str, Callable[..., Scalar]] = {
    function.__name__: function for function in (sigmoid, silu, gelu, gelu_tanh, leaky_relu)
}
