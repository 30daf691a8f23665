"""Which nodes a GPU takes."""

from collections.abc import Hashable

from rushlight.compiler.gpu.kernels import TEMPLATES, Kernels
from rushlight.compiler.gpu.limits import Unsupported
from rushlight.compiler.gpu.shaders import WriteShader
from rushlight.compiler.ir.builder import argument_key, operands
from rushlight.compiler.ir.graph import Constant, Leaf, Node, Region, Value, map_leaves
from rushlight.compiler.ir.symbolic import Symbol, hint
from rushlight.compiler.loops.coverage import why_not_lowerable
from rushlight.compiler.loops.lowering import lower
from rushlight.format.gpu import INT_LIMIT

_DTYPES = ("float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")
_MOST_TRIPS = 1 << 15


class Coverage:
    def __init__(self, write: WriteShader) -> None:
        self._write = write
        self._reasons: dict[Hashable, str | None] = {}

    def why_declined(self, node: Node) -> str | None:
        if node.blocks:
            return "it has no control flow"
        if node.binds or any(output.is_scalar for output in node.outputs):
            return "a size or a number depends on data"
        for value in (*operands(node), *node.outputs):
            if value.dtype.name not in _DTYPES:
                return f"it has no {value.dtype}"
        if (
            node.op == "aten::view.dtype"
            and node.operand.dtype.itemsize != node.output.dtype.itemsize
        ):
            return f"it cannot regroup the bytes of {node.operand.dtype} as {node.output.dtype}"
        key = node.op, argument_key(map_leaves([node.args, [*node.outputs]], _described))
        if key not in self._reasons:
            self._reasons[key] = why_not_lowerable(node) or self._why_not_alone(node)
        return self._reasons[key]

    def _why_not_alone(self, node: Node) -> str | None:
        """Writes the node's shaders, to see whether that can be done."""
        reads = node.reads()
        inputs = [x for x in reads if isinstance(x, Value) and not isinstance(x, Constant)]
        region = Region("", "", inputs, [x for x in reads if isinstance(x, Symbol)], node.outputs)
        try:
            lowered = lower(region, [node], TEMPLATES, fuse=True)
            limits = Kernels(region, lowered, self._write).limits
        except Unsupported as reason:
            return str(reason)
        if any(hint(size) >= INT_LIMIT for size in limits.magnitudes):
            return "it counts beyond 32 bits"
        is_serial = any(hint(trips) > _MOST_TRIPS for trips in limits.trips)
        return "too much of its work must be done in order" if is_serial else None


def _described(leaf: Leaf) -> object:
    if not isinstance(leaf, Value):
        return leaf
    number = leaf.data.item() if isinstance(leaf, Constant) and leaf.numel == 1 else None
    return leaf.dtype, leaf.shape, number
