"""Decides which layers can run on integers, and says so."""

from collections import defaultdict
from dataclasses import replace
from math import prod

from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.graph import Node, Value
from rushlight.compiler.passes.identities import view_as
from rushlight.compiler.passes.integers.facts import Facts
from rushlight.compiler.passes.integers.forms import grid_of, stepped
from rushlight.compiler.passes.integers.products import ByteProducts
from rushlight.compiler.passes.integers.weights import Unsuited, Weight, weight_of
from rushlight.format.dtypes import FLOAT32, INT32
from rushlight.format.packing import MOST_BYTE_TERMS, Grid

_LEAST_GROUP = 32
"""Each group is a pass over the results, which fewer terms would not repay."""
_MOST_NAMED = 3


class Layers:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._count = 0
        self._left: defaultdict[str, list[str]] = defaultdict(list)
        """The layers that stay in float, by the reason."""

    def rewrite(self, node: Node) -> Value | None:
        facts, (layer, is_transposed) = self._facts, self._layer_of(node)
        if layer is None or not facts.is_fixed(layer.weight) or layer.weight.rank < 2:
            return None
        if 0 in layer.weight.shape or not facts.is_quantized(layer.weight):
            return None
        name = node.origin.module or node.output.name
        try:
            result = self._in_integers(layer, is_transposed, node.output)
        except Unsuited as reason:
            self._left[str(reason)].append(name)
            return None
        if isinstance(layer, ir.Convolution) and layer.is_depthwise:
            self._left["it is depthwise, which only xnnpack runs on integers"].append(name)
        else:
            self._count += 1
        return result

    def notes(self) -> list[str]:
        total = self._count + sum(map(len, self._left.values()))
        lines = [f"Of the layers that arrived quantised, {self._count} of {total} run on integers."]
        for reason, names in self._left.items():
            more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
            lines.append(f"In float: {', '.join(names[:_MOST_NAMED])}{more} ({reason}).")
        return lines if total else []

    def _layer_of(self, node: Node) -> tuple[ir.Layer | None, bool]:
        """And whether its weight has the outputs last."""
        match ir.Operator.of(node):
            case ir.Layer() as layer:
                return layer, False
            case ir.Matmul(x, matrix) if matrix.rank == 2 and x.dtype.kind == "f":
                return ir.Linear(x, matrix, None), True
            case ir.Addmm(bias, x, matrix, beta=1, alpha=1):
                return ir.Linear(x, matrix, bias), True
            case ir.Convert(sums) if sums.dtype == INT32 and node.output.dtype == FLOAT32:
                product = ir.Matmul.of(self._facts.producer(sums))
                if product and product.matrix.rank == 2:
                    return ir.Linear(product.x, product.matrix, None), True
        return None, False

    def _in_integers(self, layer: ir.Layer, is_transposed: bool, result: Value) -> Value:
        facts = self._facts
        if result.dtype != FLOAT32:
            raise Unsuited(f"it computes in {result.dtype}")
        grid = grid_of(layer.x, facts) if layer.x.dtype == FLOAT32 else None
        layer = layer if grid else self._with_rows_unfolded(layer)
        if not (form := grid or stepped(layer.x, facts)):
            raise Unsuited("its input is not quantised")
        weight = weight_of(layer.weight, is_transposed, facts)
        _require_kernel(layer, weight)
        is_linear = isinstance(layer, ir.Linear)
        shape = (*layer.x.shape[:-1], result.shape[-1]) if is_linear else result.shape
        own_bias = layer.bias is None or layer.bias.shape == weight.steps.shape[:1]
        plain = layer if own_bias else replace(layer, bias=None)
        products = ByteProducts(facts, plain, weight, Value(FLOAT32, shape))
        y = products.on_grid(form) if isinstance(form, Grid) else products.of_steps(form)
        y = y if shape == result.shape else view_as(facts, y, result.shape)
        return y if own_bias or not layer.bias else facts.emit(ir.Add(y, layer.bias), y)

    def _with_rows_unfolded(self, layer: ir.Layer) -> ir.Layer:
        """Their scales have the shape from before."""
        view = ir.View.of(self._facts.producer(layer.x))
        if view and isinstance(layer, ir.Linear) and view.x.shape[-1:] == layer.x.shape[-1:]:
            return self._with_rows_unfolded(replace(layer, x=view.x))
        return layer


def _require_kernel(layer: ir.Layer, weight: Weight) -> None:
    terms, groups = prod(weight.steps.shape[1:]), len(weight.scales)
    if terms > MOST_BYTE_TERMS:
        raise Unsuited("its sums could pass 32 bits")
    if isinstance(layer, ir.Convolution):
        if layer.is_transposed:
            raise Unsuited("it is transposed")
        if groups > 1:
            raise Unsuited("its weights have several scales for one output")
        groups = layer.groups
    elif groups > 1 and terms // groups < _LEAST_GROUP:
        raise Unsuited(f"its weights have a scale for each {terms // groups}")
    if groups > 1 and weight.offsets.any():
        raise Unsuited(
            "it has groups, and weights that pass a signed byte without their zero point"
        )
