"""Whether every node of a graph gives the shape that torch predicted, at other input sizes."""

import math
import operator
from contextlib import suppress
from typing import Any

import torch
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.frontend.sizes.grid import Grid, Point


class _DependsOnDataError(Exception):
    """The input sizes do not decide this number."""


class Numbers:
    """Gives torch's symbolic numbers their values at a point, or -1 where they have none."""

    def __init__(self, point: Point) -> None:
        self._symbols, self._grid = point.keys(), Grid.of(point)
        self._values: dict[Any, float] = dict(point)

    def __call__(self, number: Any) -> Any:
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
    def __init__(self, module: torch.fx.GraphModule, example: Point) -> None:
        self._module, self._example = module, Numbers(example)
        self._shapes: dict[str, Any] = {}

    def hold(self, point: Point) -> bool:
        return self._graph_holds(self._module, Numbers(point))

    def _graph_holds(self, module: torch.fx.GraphModule, at: Numbers) -> bool:
        for node in module.graph.nodes:
            try:
                if isinstance(node.target, torch._ops.HigherOrderOperator):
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

    def _shape_holds(self, node: torch.fx.Node, at: Numbers) -> bool:
        def shapes_in(result: Any) -> list[Any]:
            # After the first, a tuple may hold statistics whose shapes differ between devices.
            result = result[0] if len(node.target._schema.returns) > 1 else result
            tensors = [x for x in pytree.tree_leaves(result) if isinstance(x, torch.Tensor)]
            return [[at(size) for size in tensor.shape] for tensor in tensors]

        def describe(source: torch.fx.Node) -> Any:
            fake = source.meta.get("val")
            if not isinstance(fake, torch.Tensor):
                return at(fake)
            return fake.dtype, [at(size) for size in fake.shape]

        def stand_in(source: torch.fx.Node) -> Any:
            if not isinstance(source.meta.get("val"), torch.Tensor):
                return describe(source)
            dtype, shape = describe(source)
            return torch.empty(shape, dtype=dtype, device="meta")

        predicted = shapes_in(node.meta.get("val"))
        if any(size < 0 for shape in predicted for size in shape):
            return False
        if "strided" in node.target.name() or "squeeze" in node.target.name():
            return True  # the importer checks these itself
        key = repr((node.target, torch.fx.node.map_arg((node.args, node.kwargs), describe)))
        if key not in self._shapes:
            try:
                args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), stand_in)
                kwargs = {**kwargs, "device": "meta"} if "device" in kwargs else kwargs
                self._shapes[key] = shapes_in(node.target(*args, **kwargs))
            except NotImplementedError:
                self._shapes[key] = predicted
            except Exception:
                self._shapes[key] = None
        return bool(self._shapes[key] == predicted)


def _has_shape_rule(node: torch.fx.Node) -> bool:
    """Whether the node gives tensors whose shapes follow from its arguments' shapes."""
    return (
        isinstance(node.target, torch._ops.OpOverload)
        and node.target.namespace == "aten"
        and isinstance(node.meta.get("val"), torch.Tensor | tuple | list)
        and not (
            torch.Tag.dynamic_output_shape in node.target.tags and "index" not in str(node.target)
        )
    )


def _run_by(node: torch.fx.Node, module: torch.fx.GraphModule, at: Numbers) -> list[Any]:
    """The graphs that a higher-order operator may run at these sizes."""
    attributes = (source for source in node.all_input_nodes if source.op == "get_attr")
    found = [operator.attrgetter(source.target)(module) for source in attributes]
    graphs = [graph for graph in found if isinstance(graph, torch.fx.GraphModule)]
    if node.target is torch.ops.higher_order.cond and isinstance(node.args[0], torch.fx.Node):
        predicate = node.args[0].meta.get("val")
        if isinstance(predicate, SYMBOLIC):
            with suppress(_DependsOnDataError):
                return [graphs[0] if at(predicate) else graphs[-1]]
    return graphs
