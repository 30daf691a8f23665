"""Builds one captured method again and again, and measures each build against eager."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from rushlight.compiler.capture import Capture, Example
from rushlight.compiler.ir.effects import VIEWS, is_random
from rushlight.compiler.ir.graph import Method, Node, Origin
from rushlight.compiler.pipeline import build
from rushlight.compiler.recipe import Recipe
from rushlight.compiler.self_check import checking
from rushlight.compiler.self_check.comparison import errors, form_difference, largest
from rushlight.compiler.self_check.outcomes import (
    Coverage,
    expected_outcome,
    reached_from,
    run_example,
)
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
    def __init__(self, captured: Capture, example: Example, recipe: Recipe) -> None:
        (method,) = (m for m in captured.module.methods if m.name == example.method)
        self._captured = replace(captured, module=replace(captured.module, methods=[method]))
        self._example, self.recipe = example, recipe
        self.coverage = Coverage(("xnnpack", "vulkan"))

    def run(
        self, layers: Sequence[Layer] = (), blocked: Sequence[str] = ()
    ) -> tuple[Errors, Method]:
        """The layers become further outputs. Also gives the method as the passes left it."""
        module = self._captured.module.copy()
        (method,) = module.methods
        _expose(method, [layer.value for layer in layers])
        drawn = [x for node in method.body.walk() if is_random(node) for x in node.outputs]
        random = reached_from(drawn, method)
        wanted = [self._example.intermediates[layer.value] for layer in layers]
        example = replace(self._example, result=(self._example.result, wanted))
        recipe = replace(self.recipe, blocked=self.recipe.blocked.union(blocked))
        captured, backends = replace(self._captured, module=module), recipe.create_backends()
        file = build(
            captured, backends, recipe.blocked, quantization=recipe.quantization, check=False
        ).file
        with checking(self._captured):
            actual = run_example(file, example, self.coverage)
        expected = expected_outcome(example).items()
        found = {at: _error(actual.get(at), x) for at, x in expected if at not in random}
        by_layer = {layer: found.pop(f"output[1][{n}]", 0.0) for n, layer in enumerate(layers)}
        return Errors(by_layer, max(found.values(), default=0.0)), method

    def layers_of(self, built: Method) -> list[Layer]:
        """The last result of each source line that the passes kept, so watching changes little."""
        (captured,) = self._captured.module.methods
        known = {x.name for node in captured.body.nodes for x in node.outputs if not x.is_scalar}
        known &= self._example.intermediates.keys()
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


def _error(actual: object, expected: object) -> float:
    if form_difference(actual, expected, sizes_may_differ=False):
        return np.inf
    got, wanted = np.asarray(actual), np.asarray(expected)
    if wanted.dtype.kind not in "fc":
        return 0.0 if np.array_equal(got, wanted) else np.inf
    return float(errors(got, wanted).max(initial=0)) / (largest(wanted) or 1)
