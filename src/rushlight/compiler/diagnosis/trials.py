"""Builds one captured method again and again, and measures each build against eager."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from rushlight.compiler.capture import TOLERANCES, Capture, Example
from rushlight.compiler.ir.effects import VIEWS
from rushlight.compiler.ir.graph import Method, Node, Origin
from rushlight.compiler.pipeline import build
from rushlight.compiler.program import Program
from rushlight.compiler.recipe import Recipe
from rushlight.compiler.self_check import Scope
from rushlight.compiler.self_check.comparison import (
    errors,
    form_difference,
    is_inexact,
    is_numeric,
    largest,
)
from rushlight.compiler.self_check.findings import DisagreementError
from rushlight.compiler.self_check.machines import Coverage, Written, host_machines
from rushlight.errors import RushlightError
from rushlight.format.program import Tree, TreeKind


@dataclass(frozen=True)
class Layer:
    value: str
    """The name of its result in the exported graph."""
    op: str
    origin: Origin


@dataclass(frozen=True)
class Errors:
    """Each is a share of the largest magnitude that eager has there."""

    layers: dict[Layer, float]
    outputs: float


class Trials:
    def __init__(
        self, captured: Capture, example: Example, recipe: Recipe, tolerance: float | None
    ) -> None:
        self._captured, self.recipe = captured, recipe
        self._scope = Scope(example.method, tolerance)
        self._optional = [backend.name for backend in recipe.create_backends() if backend.needs]
        self.caveats: list[str] = []
        self.disagreement = wrong = self.check()
        # A later call can be looked into only where it owes nothing to those before it.
        (self._method,) = (m for m in captured.module.methods if m.name == example.method)
        if wrong and wrong.call.method == example.method and not self._method.states:
            example = wrong.call
        self.example = example
        assert captured.oracle is not None
        self._intermediates = captured.oracle.intermediates(example)

    def check(self, blocked: Sequence[str] = ()) -> DisagreementError | None:
        """What `compile` would say."""
        captured = replace(self._captured, module=self._captured.module.copy())
        try:
            program = self._build(captured, blocked, self._scope)
        except DisagreementError as error:
            return error
        if not blocked:
            self.recipe = replace(self.recipe, quantization=program.quantization)
            self.caveats = program.caveats
        return None

    def tolerance(self, layer: Layer) -> float:
        if self._scope.tolerance is not None:
            return self._scope.tolerance
        if self.recipe.quantization:
            return self.recipe.quantization.limit
        return TOLERANCES[self._intermediates[layer.value][1]]

    def run(
        self, layers: Sequence[Layer] = (), blocked: Sequence[str] = ()
    ) -> tuple[Errors, Method]:
        """The layers become further outputs. Also gives the method as the passes left it."""
        module = replace(self._captured.module, methods=[self._method]).copy()
        (method,) = module.methods
        _expose(method, [layer.value for layer in layers])
        wanted = [self._intermediates[layer.value][0] for layer in layers]
        example = replace(self.example, result=(self.example.result, wanted))
        captured = replace(self._captured, module=module, examples=[self.example])
        file = self._build(captured, blocked, None).file
        machines = host_machines(Written(file), captured, Coverage(self._optional))
        at_fault = [x for x in machines if (wrong := self.disagreement) and x.name == wrong.machine]
        (actual,) = (at_fault or machines)[0].run([example])
        if isinstance(actual, RushlightError):
            raise actual
        found = {at: self._error(actual.get(at), x) for at, x in example.outcome.items()}
        by_layer = {layer: found.pop(f"output[1][{n}]") for n, layer in enumerate(layers)}
        return Errors(by_layer, max(found.values(), default=0.0)), method

    def _build(self, captured: Capture, blocked: Sequence[str], check: Scope | None) -> Program:
        recipe = replace(self.recipe, blocked=self.recipe.blocked.union(blocked))
        backends, quantization = recipe.create_backends(), recipe.quantization
        return build(captured, backends, recipe.blocked, quantization=quantization, check=check)

    def _error(self, actual: object, expected: object) -> float:
        if form_difference(actual, expected, sizes_may_differ=False):
            return np.inf
        if not is_numeric(expected):
            return 0.0
        got, wanted = np.asarray(actual), np.asarray(expected)
        if self.recipe.quantization:
            got, wanted = map(self.example.without_padding, (got, wanted))
        if not is_inexact(wanted):
            share = float(np.mean(got != wanted)) if got.size else 0.0
            return share if self.recipe.quantization or not share else np.inf
        return float(errors(got, wanted).max(initial=0)) / (largest(wanted) or 1)

    def layers_of(self, built: Method) -> list[Layer]:
        """The last result of each source line that the passes kept, so watching changes little."""
        results = (x for node in self._method.body.nodes for x in node.outputs if not x.is_scalar)
        known = {x.name for x in results} & self._intermediates.keys()
        nodes = [inner for node in built.body.nodes for inner in node.callee or [node]]
        kept = [node for node in nodes if node.op not in VIEWS and _result_name(node) in known]
        lasts = (list(run)[-1] for _, run in groupby(kept, lambda node: node.origin))
        return [*dict.fromkeys(Layer(_result_name(n), n.op, n.origin) for n in lasts)]


def _result_name(node: Node) -> str:
    return node.outputs[0].name if node.outputs else ""


def _expose(method: Method, names: Sequence[str]) -> None:
    values = {x.name: x for node in method.body.nodes for x in node.outputs}
    first = len(method.body.results)
    method.body.results += [values[name] for name in names]
    leaves = tuple(Tree(TreeKind.TENSOR, index=first + n) for n in range(len(names)))
    method.result = Tree(TreeKind.TUPLE, (method.result, Tree(TreeKind.LIST, leaves)))
