"""Removes nodes that give back their operand. It is part of constant folding."""

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewriting
from rushlight.compiler.ir.graph import Node, Value
from rushlight.compiler.ir.operators import Convert, Operator, Pad, Permute, Slice, View
from rushlight.compiler.ir.symbolic import Shape


def view_as(graph: Rewriter, value: Value, shape: Shape) -> Value:
    """The value in another shape, by one view at most."""
    if inner := View.of(graph.producer(value)):
        value = inner.x
    if value.shape == shape:
        return value
    return graph.emit(View(value, list(shape)), like=Value(value.dtype, shape))


@rewriting
def remove_identities(node: Node, graph: Rewriter) -> Replacement:
    if (view := View.of(node)) and graph.producer(view.x, View.op):
        return view_as(graph, view.x, node.output.shape)
    source = _source_of_elements(node)
    if source is None or source.is_scalar or node.binds:
        return None
    is_same = (source.dtype, source.shape) == (node.output.dtype, node.output.shape)
    return source if is_same else None


def _source_of_elements(node: Node) -> Value | None:
    """The operand that the output equals, provided that their dtypes and shapes agree."""
    match Operator.of(node):
        case View(x) | Slice(x) | Convert(x):
            return x
        case Pad(x, widths) if not any(widths):
            return x
        case Permute(x) as permute if permute.axes == tuple(range(x.rank)):
            return x
    match node.op, node.args:
        case "aten::expand" | "aten::clone" | "aten::repeat", [Value() as x, *_]:
            return x
        case "aten::copy" | "aten::slice_scatter", [_, Value() as x, *_]:
            return x
        case "aten::cat", [[Value() as x], _]:
            return x
    return None
