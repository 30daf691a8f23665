"""A stand-in for float16 arithmetic, which NumPy would take a hundred times too long to copy.

It rounds the input and the sums of each layer that may compute so, a little more coarsely than a
device does. Its errors are not the device's, but they are of the same kind and size.
"""

from dataclasses import replace

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.operators import (
    Add,
    BitwiseAnd,
    GroupedLinear,
    Layer,
    Operator,
    Reinterpret,
    View,
)
from rushlight.format.dtypes import FLOAT32, INT32
from rushlight.format.levels import HALF_ARITHMETIC, levels_of
from rushlight.runtime.cpu import host_levels, host_platform

_FLOAT_BITS, _INPUT_BITS, _SUM_BITS = 24, 9, 10
"""Significant ones. Float16 has 11, but a device rounds again as it adds each term."""


def computes_in_halves(machine: str) -> bool:
    """It is named for its platform and level, unless it takes this CPU's best."""
    platform, _, name = machine.rpartition(":")
    platform, name = (platform, name) if platform else (host_platform(), host_levels()[0])
    return any(x.name == name and HALF_ARITHMETIC in x.features for x in levels_of(platform))


def as_if_in_halves(module: Module) -> Module:
    rewrite(copy := module.copy(), _round_layer)
    return copy


def _round_layer(node: Node, graph: Rewriter) -> Replacement:
    layer = Operator.of(node)
    if not isinstance(layer, Layer | GroupedLinear):
        return None
    if not (isinstance(layer.weight, Constant) and layer.weight.allows_halves):
        return None
    layer = replace(layer, x=_rounded(layer.x, _INPUT_BITS, graph))
    if isinstance(layer, GroupedLinear) or layer.bias is None:
        return _rounded(graph.emit(layer, like=node.output), _SUM_BITS, graph)
    # A bias may cancel most of a sum, but none of its error.
    sums = _rounded(graph.emit(replace(layer, bias=None), like=node.output), _SUM_BITS, graph)
    shape = (*layer.bias.shape, *[1] * (layer.weight.rank - 2))
    bias = graph.emit(View(layer.bias, [*shape]), like=Value(layer.bias.dtype, shape))
    return graph.emit(Add(sums, bias), like=node.output)


def _rounded(x: Value, bits: int, graph: Rewriter) -> Value:
    step, words = 1 << _FLOAT_BITS - bits, Value(INT32, x.shape)
    raised = graph.emit(Add(graph.emit(Reinterpret(x, INT32), words), step // 2), words)
    return graph.emit(Reinterpret(graph.emit(BitwiseAnd(raised, -step), words), FLOAT32), x)
