"""Tries a traced graph at sizes that torch did not consider.

It works there if every node gives the shape that torch predicted, and if it agrees with the eager
module on the example inputs, cut to those sizes.
"""

import operator
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.declared import resize
from rushlight.compiler.frontend.entry import Call, Entry
from rushlight.compiler.frontend.expressions import SYMBOLIC
from rushlight.compiler.frontend.fx import all_nodes, input_nodes, stored_value, user_inputs
from rushlight.compiler.frontend.snapshot import preserved

Point = dict[Any, int]
"""A value for each input symbol."""

_TOLERANCES = {torch.bfloat16: 5e-2, torch.float16: 1e-2}
_TOLERANCE = 1e-4


class _DependsOnDataError(Exception):
    """The input sizes do not decide this number."""


class Trials:
    def __init__(self, entry: Entry, program: ExportedProgram, example: Point) -> None:
        self._entry, self._program = entry, program
        self.example = example
        self.has_eager = entry.module is not None
        self._shapes: dict[str, Any] = {}
        self._verdicts: dict[tuple[int, ...], bool] = {}

    def works(self, point: Point) -> bool:
        key = tuple(point.values())
        if key not in self._verdicts:
            shapes_hold = self._shapes_hold(self._program.graph_module, point)
            self._verdicts[key] = shapes_hold and self._agrees_with_eager(point)
        return self._verdicts[key]

    def _shapes_hold(self, module: torch.fx.GraphModule, point: Point) -> bool:
        for node in module.graph.nodes:
            try:
                if isinstance(node.target, torch._ops.HigherOrderOperator):
                    if not all(self._shapes_hold(g, point) for g in _run_by(node, module, point)):
                        return False
                elif (
                    _has_shape_rule(node)
                    and not self._shape_holds(node, point)
                    and self._shape_holds(node, self.example)  # else its meta kernel is no guide
                ):
                    return False
            except _DependsOnDataError:
                continue
        return True

    def _shape_holds(self, node: torch.fx.Node, point: Point) -> bool:
        def shapes_in(result: Any) -> list[Any]:
            # After the first, a tuple may hold statistics whose shapes differ between devices.
            result = result[0] if len(node.target._schema.returns) > 1 else result
            tensors = [x for x in pytree.tree_leaves(result) if isinstance(x, torch.Tensor)]
            return [[_at(size, point) for size in tensor.shape] for tensor in tensors]

        def stand_in(source: torch.fx.Node) -> Any:
            fake = source.meta.get("val")
            if not isinstance(fake, torch.Tensor):
                return _at(fake, point)
            return torch.empty([_at(n, point) for n in fake.shape], dtype=fake.dtype, device="meta")

        predicted = shapes_in(node.meta.get("val"))
        if any(size < 0 for shape in predicted for size in shape):
            return False
        if "strided" in node.target.name() or "squeeze" in node.target.name():
            return True  # the importer checks these itself
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), stand_in)
        kwargs = {**kwargs, "device": "meta"} if "device" in kwargs else kwargs
        key = repr(pytree.tree_map_only(torch.Tensor, _describe, (node.target, args, dict(kwargs))))
        if key not in self._shapes:
            try:
                self._shapes[key] = shapes_in(node.target(*args, **kwargs))
            except NotImplementedError:
                self._shapes[key] = predicted
            except Exception:
                self._shapes[key] = None
        return bool(self._shapes[key] == predicted)

    def _agrees_with_eager(self, point: Point) -> bool:
        module, example, program = self._entry.module, self._entry.example, self._program
        if module is None or example is None:
            return True
        fakes = [node.meta.get("val") for node in user_inputs(program)]
        leaves = zip(example.leaves, fakes, strict=True)
        call = example.with_leaves([_resized(leaf, fake, point) for leaf, fake in leaves])
        if (traced := _attempt(self._run_graph, call)) is None:
            return (
                True  # the shapes hold, so these values are at fault, as a run-time check will say
            )
        if (eager := _attempt(self._run_module, call)) is None:
            return False
        is_random = any(
            torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            and "attention" not in str(node.target)
            for node in all_nodes(program)
        )
        dtypes = {getattr(node.meta.get("val"), "dtype", None) for node in program.graph.nodes}
        tolerance = max(_TOLERANCES.get(dtype, _TOLERANCE) for dtype in dtypes)
        return len(traced) == len(eager) and all(
            _are_alike(a, b, None if is_random else tolerance)
            for a, b in zip(traced, eager, strict=True)
        )

    def _run_graph(self, call: Call) -> list[Any]:
        """The results, then the mutated tensors."""
        program, leaves = self._program, iter(call.leaves)
        inputs = [
            next(leaves)
            if spec.kind == InputKind.USER_INPUT
            else (stored_value(program, spec.target) if spec.target else torch.empty(0))
            for spec, _ in input_nodes(program)
        ]
        specs = program.graph_signature.output_specs
        outputs = list(zip(specs, program.graph_module(*inputs), strict=True))
        results = [output for spec, output in outputs if spec.kind == OutputKind.USER_OUTPUT]
        return results + [output for spec, output in outputs if spec.target is not None]

    def _run_module(self, call: Call) -> list[Any]:
        module, program = self._entry.module, self._program
        assert module is not None
        given = dict(zip((node.name for node in user_inputs(program)), call.leaves, strict=True))
        written = [spec for spec in program.graph_signature.output_specs if spec.target is not None]
        stored = [spec.target for spec in written if spec.kind != OutputKind.USER_INPUT_MUTATION]
        with preserved(module, [stored_value(program, name) for name in stored]):
            results = pytree.tree_leaves(module(*call.args, **call.kwargs))
            results += [
                given[spec.target]
                if spec.kind == OutputKind.USER_INPUT_MUTATION
                else operator.attrgetter(spec.target)(module)
                for spec in written
            ]
            return list(pytree.tree_map_only(torch.Tensor, torch.clone, results))


def _at(number: Any, point: Point) -> Any:
    if not isinstance(number, SYMBOLIC):
        return number
    expr = number.node.expr
    if expr in point:
        return point[expr]
    if not expr.free_symbols <= point.keys():
        raise _DependsOnDataError
    try:
        value = expr.xreplace({symbol: sympy.Integer(v) for symbol, v in point.items()})
        return number.node.pytype(value)
    except (ZeroDivisionError, TypeError, AssertionError):
        return -1


def _describe(tensor: torch.Tensor) -> str:
    return f"{tensor.dtype}{tensor.shape}"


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


def _run_by(node: torch.fx.Node, module: torch.fx.GraphModule, point: Point) -> list[Any]:
    """The graphs that a higher-order operator may run at these sizes."""
    attributes = (source for source in node.all_input_nodes if source.op == "get_attr")
    found = [operator.attrgetter(source.target)(module) for source in attributes]
    graphs = [graph for graph in found if isinstance(graph, torch.fx.GraphModule)]
    if node.target is torch.ops.higher_order.cond and isinstance(node.args[0], torch.fx.Node):
        predicate = node.args[0].meta.get("val")
        if isinstance(predicate, SYMBOLIC) and predicate.node.expr.free_symbols <= point.keys():
            return [graphs[0] if _at(predicate, point) else graphs[-1]]
    return graphs


def _resized(leaf: Any, fake: Any, point: Point) -> Any:
    if not isinstance(leaf, torch.Tensor):
        return _at(fake, point) if isinstance(fake, SYMBOLIC) else leaf
    for axis, size in enumerate(fake.shape):
        leaf = resize(leaf, axis, _at(size, point))
    return leaf


def _attempt(run: Any, call: Call) -> list[Any] | None:
    try:
        return list(run(call.copy()))
    except Exception:
        return None


def _are_alike(traced: Any, eager: Any, tolerance: float | None) -> bool:
    """With no tolerance, compares only shapes."""
    if not (isinstance(traced, torch.Tensor) and isinstance(eager, torch.Tensor)):
        return type(traced) is type(eager) and traced == eager
    if traced.shape != eager.shape:
        return False
    if tolerance is None or eager.numel() == 0:
        return True
    traced = traced.to(eager.dtype)
    if not (eager.is_floating_point() or eager.is_complex()):
        return bool(torch.equal(traced, eager))
    scale = max(float(eager.abs().nan_to_num(0, 0, 0).max()), 1e-2)
    return bool(torch.allclose(traced, eager, 0, tolerance * scale, equal_nan=True))
