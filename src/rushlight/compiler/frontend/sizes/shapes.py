"""Whether every node of a graph gives the shape that torch predicted, at other input sizes."""

import math
from contextlib import suppress
from typing import Any

import sympy
import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.frontend.exported.fx import graphs_among
from rushlight.compiler.frontend.sizes.grid import Grid, Point


class _DependsOnDataError(Exception):
    """The input sizes do not decide this number."""


class Numbers:
    """Gives torch's symbolic numbers their values at a point, or -1 where they have none."""

    def __init__(self, point: Point) -> None:
        self._symbols, self._grid = point.keys(), Grid.of(point)
        self._values: dict[sympy.Basic, float] = dict(point)

    def __call__(self, number: object) -> Any:
        if not isinstance(number, SYMBOLIC):
            return number
        expr = number.node.expr
        if expr not in self._values:
            if not expr.free_symbols <= self._symbols:
                raise _DependsOnDataError
            self._values[expr] = self._grid.values(expr)[0]
        value = self._values[expr]
        return number.node.pytype(value) if math.isfinite(value) else -1


class Predictions:
    def __init__(self, module: GraphModule, example: Point) -> None:
        self._module, self._example = module, Numbers(example)
        self._shapes: dict[str, list[list[int]] | None] = {}

    def hold(self, point: Point) -> bool:
        return self._graph_holds(self._module, Numbers(point))

    def _graph_holds(self, module: GraphModule, at: Numbers) -> bool:
        for node in module.graph.nodes:
            try:
                if isinstance(node.target, HigherOrderOperator):
                    if not all(self._graph_holds(g, at) for g in _run_by(node, module, at)):
                        return False
                elif (
                    _has_shape_rule(node)
                    and not self._shape_holds(node, at)
                    and self._shape_holds(node, self._example)  # else its meta kernel is no guide
                ):
                    return False
            except _DependsOnDataError:
                continue
        return True

    def _shape_holds(self, node: Node, at: Numbers) -> bool:
        op, arguments = node.target, (node.args, node.kwargs)
        assert isinstance(op, OpOverload)

        def shapes_in(result: Any) -> list[list[int]]:
            # After the first, a tuple may hold statistics whose shapes differ between devices.
            leaves = pytree.tree_leaves(result[0] if len(op._schema.returns) > 1 else result)
            return [list(map(at, x.shape)) for x in leaves if isinstance(x, torch.Tensor)]

        def describe(source: Node) -> Any:
            if not isinstance(fake := source.meta.get("val"), torch.Tensor):
                return at(fake)
            return fake.dtype, list(map(at, fake.shape))

        def stand_in(source: Node) -> Any:
            if not isinstance(fake := source.meta.get("val"), torch.Tensor):
                return at(fake)
            return torch.empty(list(map(at, fake.shape)), dtype=fake.dtype, device="meta")

        predicted = shapes_in(node.meta.get("val"))
        if any(size < 0 for shape in predicted for size in shape):
            return False
        if "strided" in op.name() or "squeeze" in op.name():
            return True  # the importer checks these itself
        key = repr((op, map_arg(arguments, describe)))
        if key not in self._shapes:
            try:
                args, kwargs = map_arg(arguments, stand_in)
                kwargs = {**kwargs, "device": "meta"} if "device" in kwargs else kwargs
                self._shapes[key] = shapes_in(op(*args, **kwargs))
            except NotImplementedError:
                self._shapes[key] = predicted
            except Exception:
                self._shapes[key] = None
        return self._shapes[key] == predicted


def _has_shape_rule(node: Node) -> bool:
    """Whether the node gives tensors whose shapes follow from its arguments' shapes."""
    if not isinstance(op := node.target, OpOverload) or op.namespace != "aten":
        return False
    depends_on_data = torch.Tag.dynamic_output_shape in op.tags and "index" not in str(op)
    return not depends_on_data and isinstance(node.meta.get("val"), torch.Tensor | tuple | list)


def _run_by(node: Node, module: GraphModule, at: Numbers) -> list[GraphModule]:
    """The graphs that a higher-order operator may run at these sizes."""
    graphs = graphs_among(node.all_input_nodes, module)
    if node.target is torch.ops.higher_order.cond and isinstance(node.args[0], Node):
        predicate = node.args[0].meta.get("val")
        if isinstance(predicate, SYMBOLIC):
            with suppress(_DependsOnDataError):
                return [graphs[0] if at(predicate) else graphs[-1]]
    return graphs
