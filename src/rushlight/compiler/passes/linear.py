"""Recognises a product with a constant matrix as a linear layer, which backends run best."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, count_uses, nodes_of, rewrite
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.operators import (
    Add,
    Addmm,
    Linear,
    Matmul,
    Multiply,
    Operator,
    Permute,
    View,
)
from rushlight.compiler.passes.constant_folding import SMALL_BYTES
from rushlight.compiler.passes.identities import view_as


def recognise_linear_layers(module: Module) -> None:
    uses = count_uses(module)
    uses_as_matrix = Counter(filter(None, map(_matrix_of, nodes_of(module))))
    transposes: dict[Value, Constant] = {}

    def weight_for(matrix: Value, graph: Rewriter) -> Constant | None:
        """The matrix's transpose, if that will not leave a large weight stored twice."""
        if permute := Permute.of(graph.producer(matrix)):
            return permute.x if isinstance(permute.x, Constant) and permute.axes == (1, 0) else None
        if not isinstance(matrix, Constant):
            return None
        if uses[matrix] > uses_as_matrix[matrix] and matrix.rows.nbytes > SMALL_BYTES:
            return None
        if matrix not in transposes:
            transposes[matrix] = Constant(np.transpose(matrix.data), matrix.name)
        return transposes[matrix]

    def recognise(node: Node, graph: Rewriter) -> Replacement:
        if view := View.of(node):
            return _absorb_views(view, node.output, graph)
        matrix = _matrix_of(node)
        weight = weight_for(matrix, graph) if matrix else None
        return _as_linear(node, weight, graph) if weight else None

    rewrite(module, recognise)


def _matrix_of(node: Node) -> Value | None:
    match Operator.of(node):
        case Addmm(alpha=0):
            return None  # Even a NaN in the product is ignored.
        case Matmul(matrix=matrix) | Addmm(matrix=matrix) if node.output.dtype.kind == "f":
            return matrix if matrix.rank == 2 else None
    return None


def _as_linear(node: Node, weight: Constant, graph: Rewriter) -> Value:
    emit = partial(graph.emit, like=node.output)
    match Operator.of(node):
        case Addmm(addend, x, beta=1, alpha=1) if addend.shape == weight.shape[:1]:
            return emit(Linear(x, weight, addend))
        case Addmm(addend, x, beta=beta, alpha=alpha):
            y = emit(Linear(x, weight, None))
            y = y if alpha == 1 else emit(Multiply(y, alpha))
            return y if beta == 0 else emit(Add(y, addend, beta))
    return emit(Linear(Matmul.read(node).x, weight, None))


def _absorb_views(view: View, output: Value, graph: Rewriter) -> Replacement:
    """view(linear(view(x))) is linear(x), where the views only fold the rows together."""
    layer = Linear.of(graph.sole_producer(view.x))
    if layer is None or not graph.producer(layer.x, View.op):
        return None
    weight, bias, shape = layer.weight, layer.bias, output.shape
    if weight.rank != 2 or shape[-1:] != weight.shape[:1] or (bias and bias.rank > 1):
        return None
    x = view_as(graph, layer.x, (*shape[:-1], layer.x.shape[-1]))
    return graph.emit(replace(layer, x=x), like=output)
