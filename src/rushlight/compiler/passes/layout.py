"""Chooses how values lie in memory. Shapes keep PyTorch's meaning; only the order changes.

Convolutions write channels innermost (NHWC), and what follows them keeps that order, so a network
converts once on the way in. Constant weights are stored in the panels that products stream.
"""

from rushlight.compiler.ir.builder import nodes_of, operands
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.symbolic import hint, prod
from rushlight.compiler.loops.indices import channels_last
from rushlight.compiler.loops.ops import POINTWISE
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import Panels
from rushlight.reference.ops.promotion import arithmetic_type

_KEEP_ORDER = POINTWISE | {
    f"aten::{name}"
    for name in (
        *("cat", "constant_pad_nd", "slice.Tensor", "flip", "index.Tensor", "index_select"),
        *("batch_norm", "group_norm", "_softmax", "_log_softmax", "upsample_bilinear2d"),
        *(f"{kind}_pool{rank}d" for kind in ("avg", "_adaptive_avg") for rank in (2, 3)),
        *(f"max_pool{rank}d_with_indices" for rank in (2, 3)),
    )
}
_TOLERABLE_PADDING = 1 << 14


def choose_layouts(module: Module) -> None:
    for node in nodes_of(module):
        if node.region is None or node.region.is_final:
            continue
        for output in node.outputs:
            order = (
                node.called_region.orders.get(output)
                if node.callee
                else _order_of(node, output.rank)
            )
            output.order = None if order == tuple(range(output.rank)) else order
        _pack_weight(node)


def _order_of(node: Node, rank: int) -> tuple[int, ...] | None:
    if node.op in ("aten::convolution", "rushlight::quantized_convolution"):
        return channels_last(rank)
    if node.op == "aten::scaled_dot_product_attention" and rank == 4:
        return (0, 2, 1, 3)  # a position's heads are about to be joined
    if node.op == "aten::permute":
        source, dims = node.args
        axes = [dim % rank for dim in dims]
        return tuple(axes.index(axis) for axis in source.order or range(rank))
    if node.op == "aten::view":
        return _viewed_order(node.args[0], node.output)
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
    match node.op, node.args:
        case "aten::linear", [_, Constant() as weight, _] if weight.rank == 2:
            layout = Panels()
        case "rushlight::grouped_linear", [_, Constant() as weight, ends]:
            layout = Panels(hint(ends.numel))
        case "aten::convolution", [x, Constant() as weight, *_, False, _, groups]:
            is_depthwise = x.shape[1] == weight.shape[0] == groups
            layout = Panels(1 if is_depthwise else groups)
        case _:
            return
    if weight.layout is None and arithmetic_type(weight.dtype) == FLOAT32 and weight.data.size > 1:
        padding = layout.stored_count(weight.data.shape) - weight.data.size
        if padding <= max(weight.data.size, _TOLERABLE_PADDING):
            weight.layout = layout
