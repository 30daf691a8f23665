"""Which nodes have an index function that does all that they ask."""

from rushlight.compiler.ir.effects import is_custom
from rushlight.compiler.ir.graph import Node, flatten, values_in
from rushlight.compiler.loops.ops import INDEX_FUNCTIONS
from rushlight.format.dtypes import BOOL


def why_not_lowerable(node: Node) -> str | None:
    if is_custom(node):
        return "it is a custom operator"
    if node.op not in INDEX_FUNCTIONS and not node.blocks:
        return "it has no index function"
    leaves = [*flatten(node.args), *node.outputs]
    values = values_in(leaves)
    if any(v.dtype.kind == "c" for v in values) or any(isinstance(x, complex) for x in leaves):
        return "it works on complex numbers"
    if node.op == "aten::view.dtype":
        source, result = node.operand.dtype, node.output.dtype
        if source.itemsize != result.itemsize or result == BOOL:
            return f"it regroups the bytes of {source} as {result}"
    return None
