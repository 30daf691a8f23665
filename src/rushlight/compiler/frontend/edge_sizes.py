"""Decides whether a traced graph is right where a size is 0 or 1.

Torch traces as if every dynamic size were at least 2, and guards that sizes derived from them are
not 0 or 1 either. Most graphs are right there all the same. But x[:2] has a fixed length only
from 2 up, and a Python branch on `size == 1` leaves no trace at all. So each such size is tried:
every node must give the shape that torch predicted, and the graph must agree with the eager module.
"""

import operator
from collections.abc import Iterator, Mapping
from itertools import islice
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

_SEARCHED_SIZES = 64
_WITNESSES = 2
_TOLERANCES = {torch.bfloat16: 5e-2, torch.float16: 1e-2}
_TOLERANCE = 1e-4


class _DependsOnDataError(Exception):
    """The input sizes do not decide this number."""


class EdgeSizes:
    def __init__(
        self,
        entry: Entry,
        program: ExportedProgram,
        hints: Point,
        ranges: Mapping[Any, tuple[int, int | None]],
    ) -> None:
        self._entry, self._program, self._hints, self._ranges = entry, program, hints, ranges
        self._shapes: dict[str, Any] = {}
        self._verdicts: dict[tuple[int, ...], bool] = {}

    def revise(self, guards: list[Any]) -> list[Any]:
        """The guards without those that refuse good sizes, and with more that refuse bad ones."""
        doubtful = [guard for guard in guards if self._may_be_artefact(guard)]
        kept = [guard for guard in guards if guard not in doubtful]
        for guard in doubtful:
            witnesses = list(islice(self._violations(guard, kept), _WITNESSES))
            if not witnesses or not all(map(self._works, witnesses)):
                kept.append(guard)

        for symbol, (low, _) in self._ranges.items():
            for size in range(1, low - 1, -1):
                if self._is_wrongly_allowed({symbol: size}, kept):
                    kept.append(sympy.Ge(symbol, size + 1, evaluate=False))
                    break
        ones = {
            symbol: 1
            for symbol, (low, _) in self._ranges.items()
            if low <= 1 and sympy.Ge(symbol, 2, evaluate=False) not in kept
        }
        if len(ones) > 1 and self._is_wrongly_allowed(ones, kept):
            kept.append(sympy.Or(*(sympy.Ne(symbol, 1) for symbol in ones)))
        return kept

    def _may_be_artefact(self, guard: Any) -> bool:
        """Such as `length - 1 != 1`, from a test for broadcasting or contiguity."""
        return (
            isinstance(guard, sympy.Ne)
            and (guard.rhs in (0, 1) or guard.lhs in (0, 1))
            and guard.free_symbols <= self._ranges.keys()
            and not any("Mod" in type(part).__name__ for part in sympy.preorder_traversal(guard))
        )

    def _violations(self, guard: Any, others: list[Any]) -> Iterator[Point]:
        symbols = sorted(guard.free_symbols, key=list(self._ranges).index)
        for moved in dict.fromkeys((*((symbol,) for symbol in symbols), tuple(symbols))):
            low = max(max(self._ranges[symbol][0], 1) for symbol in moved)
            high = min(self._ranges[symbol][1] or _SEARCHED_SIZES for symbol in moved)
            for size in range(min(high, _SEARCHED_SIZES), low - 1, -1):
                point = self._hints | dict.fromkeys(moved, size)
                if not _holds(guard, point) and all(_holds(other, point) for other in others):
                    yield point

    def _is_wrongly_allowed(self, sizes: Point, guards: list[Any]) -> bool:
        point = self._hints | sizes
        return all(_holds(guard, point) for guard in guards) and not self._works(point)

    def _works(self, point: Point) -> bool:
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
                elif _has_shape_rule(node) and not self._shape_holds(node, point):
                    return False
            except _DependsOnDataError:
                continue
        return True

    def _shape_holds(self, node: torch.fx.Node, point: Point) -> bool:
        def shapes_in(result: Any) -> list[Any]:
            tensors = [x for x in pytree.tree_leaves(result) if isinstance(x, torch.Tensor)]
            return [[_at(size, point) for size in tensor.shape] for tensor in tensors]

        def stand_in(source: torch.fx.Node) -> Any:
            fake = source.meta.get("val")
            if not isinstance(fake, torch.Tensor):
                return _at(fake, point)
            return torch.empty(shapes_in(fake)[0], dtype=fake.dtype, device="meta")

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
        traced, eager = _attempt(self._run_graph, call), _attempt(self._run_module, call)
        if traced is None or eager is None:
            return traced is eager  # if both fail, it may be the fault of these values alone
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


def _holds(guard: Any, point: Point) -> bool:
    try:
        return bool(guard.xreplace({symbol: sympy.Integer(v) for symbol, v in point.items()}))
    except (ZeroDivisionError, TypeError, AssertionError):
        return False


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
