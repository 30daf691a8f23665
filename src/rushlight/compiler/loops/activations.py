"""The activations that a routine has single instructions for, each as the arithmetic that it is."""

import math
from collections.abc import Callable

from rushlight.compiler.loops.scalars import Const, Op, Scalar, apply, where
from rushlight.format.dtypes import FLOAT32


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


def as_activation(op: Scalar) -> tuple[str, tuple[Scalar, ...]] | None:
    """Scalars are interned, so the activation of the right operands is the very same object."""
    match op:
        case Op("div", _, (_, Op("add", _, (_, Op("exp", _, (Op("neg", _, (x,)),)))))):
            guesses: dict[str, tuple[Scalar, ...]] = {"sigmoid": (x,)}
        case Op("mul", _, (Op("mul", _, (x, Const())), Op("add"))):
            guesses = {"gelu": (x,), "gelu_tanh": (x,)}
        case Op("mul", _, (x, Op("div"))):
            guesses = {"silu": (x,)}
        case Op("where", _, (_, x, Op("mul", _, (_, slope)))):
            guesses = {"leaky_relu": (x, slope)}
        case _:
            return None
    fitting = (
        guess
        for guess in guesses.items()
        if op.dtype == FLOAT32 and ACTIVATIONS[guess[0]](*guess[1]) is op
    )
    return next(fitting, None)
