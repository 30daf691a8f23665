"""A region's graph while it is being built, and the nodes that XNNPACK can run as one."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from rushlight.compiler.backends.xnnpack.layouts import Order
from rushlight.compiler.backends.xnnpack.operators import PLAIN
from rushlight.compiler.ir.graph import Constant
from rushlight.compiler.ir.symbolic import Shape
from rushlight.format.packing import Grid
from rushlight.format.xnnpack import CLAMPING, Kind, Settings


@dataclass(eq=False)
class Tensor:
    shape: Shape
    weight: Constant | None = None
    axes: Order = ()
    bounds: Settings = PLAIN
    """Its `low` and `high` are the clamps that made it."""
    grid: Grid | None = None
    """Set if it holds bytes."""
    decodes: "Tensor | None" = None
    """The bytes that these floats were converted from."""


@dataclass(eq=False)
class Operation:
    kind: Kind
    inputs: list[Tensor]
    output: Tensor
    settings: Settings = PLAIN


def fuse(nodes: list[Operation], outputs: list[Tensor]) -> list[Operation]:
    """Folds clamps into their producers and zero padding into convolutions, and finds hardswish."""
    readers = Counter([*outputs, *(tensor for node in nodes for tensor in node.inputs)])
    kept: dict[Tensor, Operation] = {}

    def sole_producer(tensor: Tensor) -> Operation | None:
        return kept.get(tensor) if readers[tensor] == 1 else None

    for node in nodes:
        if earlier := sole_producer(node.inputs[0]):
            if node.kind is Kind.CLAMP and earlier.kind in CLAMPING:
                del kept[earlier.output]
                node = replace(
                    earlier, output=node.output, settings=within(earlier.settings, node.settings)
                )
            elif node.kind is Kind.CONVOLUTION and _pads_pixels_with_zeros(earlier):
                del kept[earlier.output]
                node = _with_padding(node, earlier)
            elif (gate := sole_producer(earlier.inputs[-1])) and _is_hardswish(gate, earlier, node):
                del kept[gate.output], kept[earlier.output]
                node = Operation(Kind.HARDSWISH, gate.inputs[:1], node.output)
        kept[node.output] = node
    return list(kept.values())


def within(first: Settings, second: Settings) -> Settings:
    """The first, followed by the second's clamp."""
    low, high = (min(max(bound, second.low), second.high) for bound in (first.low, first.high))
    return replace(first, low=low, high=high)


def _pads_pixels_with_zeros(node: Operation) -> bool:
    s = node.settings
    return node.kind is Kind.PAD and not any((s.scalar, *s.before[::3], *s.after[::3]))


def _with_padding(convolution: Operation, pad: Operation) -> Operation:
    own = convolution.settings
    before = tuple(map(int.__add__, own.before, pad.settings.before[1:]))
    after = tuple(map(int.__add__, own.after, pad.settings.after[1:]))
    inputs = [pad.inputs[0], *convolution.inputs[1:]]
    return replace(convolution, inputs=inputs, settings=replace(own, before=before, after=after))


def _is_hardswish(gate: Operation, gated: Operation, quotient: Operation) -> bool:
    """x * clamp(x + 3, 0, 6) / 6"""
    return (
        (gate.kind, gated.kind, quotient.kind) == (Kind.ADD, Kind.MULTIPLY, Kind.DIVIDE)
        and gate.inputs[0] is gated.inputs[0]
        and gate.inputs[0].shape == quotient.output.shape
        and (_number(gate.inputs[1]), _number(quotient.inputs[1])) == (3, 6)
        and (gate.settings, gated.settings) == (Settings(low=0, high=6), PLAIN)
    )


def _number(tensor: Tensor) -> float:
    return tensor.weight.data.item() if tensor.weight and tensor.weight.numel == 1 else math.nan
