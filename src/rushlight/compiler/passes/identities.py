"""Removes nodes that give back their operand. It is part of constant folding."""

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.graph import Module, Node, Value
from rushlight.compiler.ir.symbolic import Shape


def remove_identities(module: Module) -> None:
    rewrite(module, _simplify)


def view_as(graph: Rewriter, value: Value, shape: Shape) -> Value:
    """The value in another shape, by one view at most."""
    if inner := graph.producer(value, "aten::view"):
        value = inner.args[0]
    if value.shape == shape:
        return value
    return graph.emit("aten::view", [value, list(shape)], value.dtype, shape)


def _simplify(node: Node, graph: Rewriter) -> Replacement:
    if node.op == "aten::view" and graph.producer(node.args[0], "aten::view"):
        return view_as(graph, node.args[0], node.output.shape)
    source = _source_of_elements(node)
    if source is None or source.is_scalar or node.binds:
        return None
    is_same = (source.dtype, source.shape) == (node.output.dtype, node.output.shape)
    return source if is_same else None


def _source_of_elements(node: Node) -> Value | None:
    """The operand that the output equals, provided that their dtypes and shapes agree."""
    match node.op, node.args:
        case "aten::view" | "aten::expand" | "aten::slice.Tensor", [Value() as x, *_]:
            return x
        case "aten::_to_copy" | "aten::clone" | "aten::repeat", [Value() as x, *_]:
            return x
        case "aten::copy" | "aten::slice_scatter", [_, Value() as x, *_]:
            return x
        case "aten::cat", [[Value() as x], _]:
            return x
        case "aten::constant_pad_nd", [Value() as x, pads, _] if all(pad == 0 for pad in pads):
            return x
        case "aten::permute", [Value() as x, axes]:
            return x if [axis % x.rank for axis in axes] == list(range(x.rank)) else None
    return None
