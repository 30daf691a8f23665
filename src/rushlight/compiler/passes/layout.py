"""Chooses how values lie in memory. Shapes keep PyTorch's meaning; only the order changes.

Convolutions write channels innermost (NHWC), and what follows them keeps that order, so a network
converts once on the way in. Constant weights are stored in the panels that products stream.
"""

from rushlight.compiler.ir.builder import nodes_of, operands
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.operators import (
    Attention,
    AveragePool,
    BatchNorm,
    Convolution,
    GroupedLinear,
    Linear,
    MaxPool,
    Operator,
    Pad,
    Permute,
    QuantizedConvolution,
    Slice,
    Softmax,
    View,
)
from rushlight.compiler.ir.symbolic import hint, prod
from rushlight.compiler.loops.indices import channels_last
from rushlight.compiler.loops.ops import POINTWISE
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import Panels
from rushlight.reference.ops.promotion import arithmetic_type

_KEEP_ORDER = {
    *POINTWISE,
    *(op for kind in (Pad, Slice, BatchNorm, Softmax, MaxPool, AveragePool) for op in kind.ops),
    *("aten::cat", "aten::flip", "aten::index.Tensor", "aten::index_select"),
    *("aten::group_norm", "aten::_log_softmax", "aten::upsample_bilinear2d"),
    *("aten::_adaptive_avg_pool2d", "aten::_adaptive_avg_pool3d"),
}
_TOLERABLE_PADDING = 1 << 14


def choose_layouts(module: Module) -> None:
    for node in nodes_of(module):
        if node.region is None or node.region.is_final:
            continue
        for output in node.outputs:
            order = _order_of(node, output)
            output.order = None if order == tuple(range(output.rank)) else order
        _pack_weight(node)


def _order_of(node: Node, output: Value) -> tuple[int, ...] | None:
    if node.callee:
        return node.called_region.orders.get(output)
    rank = output.rank
    match Operator.of(node):
        case Convolution() | QuantizedConvolution():
            return channels_last(rank)
        case Attention() if rank == 4:
            return (0, 2, 1, 3)  # a position's heads are about to be joined
        case Permute(x) as permute:
            return tuple(map(permute.axes.index, x.order or range(rank)))
        case View(x):
            return _viewed_order(x, output)
    if node.op in _KEEP_ORDER:
        return next((x.order for x in operands(node) if x.rank == rank and x.order), None)
    return None


def _viewed_order(source: Value, result: Value) -> tuple[int, ...] | None:
    """Each new axis lies where the old one does that its steps first move along."""
    if source.order is None:
        return None
    order, old_steps, new_steps = source.order, _steps(source), _steps(result)

    def place(axis: int) -> int:
        outer = sum(step > new_steps[axis] for step in old_steps)
        is_leading = hint(result.numel) <= new_steps[axis]
        return -1 if is_leading else order.index(outer)

    return tuple(sorted(range(result.rank), key=place))


def _steps(value: Value) -> list[int]:
    return [hint(prod(value.shape[axis + 1 :])) for axis in range(value.rank)]


def _pack_weight(node: Node) -> None:
    match Operator.of(node):
        case Linear(weight=Constant(rank=2) as weight):
            layout = Panels()
        case GroupedLinear(weight=Constant() as weight, ends=ends):
            layout = Panels(hint(ends.numel))
        case Convolution(weight=Constant() as weight, is_transposed=False) as layer:
            layout = Panels(1 if layer.is_depthwise else layer.groups)
        case _:
            return
    if weight.layout is None and arithmetic_type(weight.dtype) == FLOAT32 and weight.rows.size > 1:
        padding = layout.stored_count(weight.rows.shape) - weight.rows.size
        if padding <= max(weight.rows.size, _TOLERABLE_PADDING):
            weight.layout = layout
