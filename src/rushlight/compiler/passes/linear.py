"""Recognises a product with a constant matrix as a linear layer, which backends run best."""

from collections import Counter

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, count_uses, nodes_of, rewrite
from rushlight.compiler.ir.graph import Argument, Constant, Module, Node, Value
from rushlight.compiler.passes.constant_folding import SMALL_BYTES
from rushlight.compiler.passes.identities import view_as

_POSITION_OF_MATRIX = {"aten::mm": 1, "aten::matmul": 1, "aten::addmm": 2}


def recognise_linear_layers(module: Module) -> None:
    uses = count_uses(module)
    uses_as_matrix = Counter(filter(None, map(_matrix_of, nodes_of(module))))
    transposes: dict[Value, Constant] = {}

    def weight_for(matrix: Value, graph: Rewriter) -> Constant | None:
        """The matrix's transpose, if that will not leave a large weight stored twice."""
        if permute := graph.producer(matrix, "aten::permute"):
            tied, axes = permute.args
            return tied if isinstance(tied, Constant) and axes[0] % 2 == 1 else None
        if not isinstance(matrix, Constant):
            return None
        if uses[matrix] > uses_as_matrix[matrix] and matrix.data.nbytes > SMALL_BYTES:
            return None
        if matrix not in transposes:
            transposes[matrix] = Constant(np.transpose(matrix.data), matrix.name)
        return transposes[matrix]

    def recognise(node: Node, graph: Rewriter) -> Replacement:
        if node.op == "aten::view":
            return _absorb_views(node, graph)
        matrix = _matrix_of(node)
        weight = weight_for(matrix, graph) if matrix else None
        return _as_linear(node, weight, graph) if weight else None

    rewrite(module, recognise)


def _matrix_of(node: Node) -> Value | None:
    if node.op not in _POSITION_OF_MATRIX or node.output.dtype.kind != "f":
        return None
    if node.op == "aten::addmm" and node.args[4] == 0:
        return None  # With an alpha of zero, even a NaN in the product is ignored.
    matrix: Value = node.args[_POSITION_OF_MATRIX[node.op]]
    return matrix if matrix.rank == 2 else None


def _as_linear(node: Node, weight: Constant, graph: Rewriter) -> Value:
    def emit(op: str, *args: Argument) -> Value:
        return graph.emit_like(node.output, op, *args)

    if node.op != "aten::addmm":
        return emit("aten::linear", node.args[0], weight, None)
    addend, x, _, beta, alpha = node.args
    if alpha == beta == 1 and addend.shape == weight.shape[:1]:
        return emit("aten::linear", x, weight, addend)
    y = emit("aten::linear", x, weight, None)
    y = y if alpha == 1 else emit("aten::mul.Tensor", y, alpha)
    return y if beta == 0 else emit("aten::add.Tensor", y, addend, beta)


def _absorb_views(node: Node, graph: Rewriter) -> Replacement:
    """view(linear(view(x))) is linear(x), where the views only fold the rows together."""
    layer = graph.sole_producer(node.args[0], "aten::linear")
    if layer is None:
        return None
    rows, weight, bias = layer.args
    shape = node.output.shape
    if weight.rank != 2 or shape[-1:] != weight.shape[:1] or (bias and bias.rank > 1):
        return None
    if not graph.producer(rows, "aten::view"):
        return None
    x = view_as(graph, rows, (*shape[:-1], rows.shape[-1]))
    return graph.emit_like(node.output, "aten::linear", x, weight, bias)
