"""Finds the integers and the scales that a layer's weight was made from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.graph import Constant, Value
from rushlight.compiler.ir.symbolic import hint
from rushlight.compiler.passes.integers.facts import Facts
from rushlight.compiler.passes.integers.forms import unwidened
from rushlight.format.dtypes import FLOAT32, Array

_SIGNED = np.iinfo(np.int8)


class Unsuited(Exception):
    """The message says why a layer stays in float."""


class Weight(NamedTuple):
    """(steps + offsets) * scales, with the outputs first."""

    steps: Array
    offsets: Array
    """For each output, what a zero point adds to steps that a signed byte could not hold."""
    scales: Array
    """Of (group, output). The groups are equal shares of an output's terms."""
    name: str


def weight_of(x: Value, is_transposed: bool, facts: Facts) -> Weight:
    steps, scales = (part.T if is_transposed else part for part in _factors(x, facts))
    rows, scales = steps.reshape(len(steps), -1), scales.reshape(len(steps), -1)
    if not np.isfinite(scales).all():
        raise Unsuited("a scale is not finite")
    # A group ends wherever any output's scale changes.
    ends = np.flatnonzero((scales[:, 1:] != scales[:, :-1]).any(0)) + 1
    size = int(np.gcd.reduce([*ends, rows.shape[1]]))
    least, most = rows.min(1), rows.max(1)
    offsets = np.maximum(most - _SIGNED.max, 0) + np.minimum(least - _SIGNED.min, 0)
    if (most - least > _SIGNED.max - _SIGNED.min).any():
        raise Unsuited("its weights have more than 8 bits")
    signed = (rows - offsets[:, None]).astype(np.int8).reshape(steps.shape)
    return Weight(signed, offsets, scales[:, ::size].T.astype(FLOAT32, "C"), _name_of(x, facts))


def _factors(x: Value, facts: Facts) -> tuple[Array, Array]:
    """Whole numbers and their scales, both in its shape."""
    node, shape = facts.producer(unwidened(x, facts)), tuple(map(hint, x.shape))

    def moved(inner: Value, move: Callable[[Array], Array]) -> tuple[Array, Array]:
        steps, scales = map(move, _factors(inner, facts))
        return steps, scales

    match ir.Operator.of(node):
        case ir.View(inner):
            return moved(inner, lambda part: part.reshape(shape))
        case ir.Permute(inner) as order:
            return moved(inner, lambda part: part.transpose(order.axes))
        case ir.Multiply(left, right) if node and node.output.dtype.itemsize >= FLOAT32.itemsize:
            factors = [facts.array(left), facts.array(right)]
        case _:
            factors = [facts.array(x), np.ones(())]
    for steps, scales in (factors, factors[::-1]):
        if steps is not None and scales is not None and steps.shape == shape:
            steps = steps.astype(np.promote_types(steps.dtype, FLOAT32), copy=False)
            if np.isfinite(steps).all() and (steps == np.rint(steps)).all():
                return steps, np.broadcast_to(scales, shape)
    raise Unsuited("its weights are not quantised")


def _name_of(x: Value, facts: Facts) -> str:
    """That of the tensor in the model."""
    while not isinstance(x, Constant) and (node := facts.producer(x)) and operands(node):
        x = max(operands(node), key=lambda each: hint(each.numel))
    return x.name
