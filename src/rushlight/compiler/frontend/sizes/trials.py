"""Tries a traced graph at sizes that torch did not consider.

It works there if every node gives the shape that torch predicted, and if it agrees with its source
on varied values. That is the eager module, or else the program before it was decomposed.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.export import ExportedProgram

from rushlight.compiler.capture import TOLERANCES
from rushlight.compiler.frontend.exported.declared import SMALLEST_TRACED
from rushlight.compiler.frontend.exported.entry import Call, Entry
from rushlight.compiler.frontend.exported.fakes import expr_of
from rushlight.compiler.frontend.exported.fx import all_nodes, is_random, user_inputs
from rushlight.compiler.frontend.exported.tensors import is_inexact
from rushlight.compiler.frontend.sizes import values
from rushlight.compiler.frontend.sizes.grid import Column, Grid, Mask, Point
from rushlight.compiler.frontend.sizes.runs import Runs
from rushlight.compiler.frontend.sizes.shapes import Predictions
from rushlight.compiler.frontend.sizes.unchecked import checking_for

_MOST_TOLERANCE = 5e-2
"""The self-check allows more for computing bfloat16 in float32. In a trial both sides round."""
_LEAST_SCALE = 1e-2
_FEW_NODES = 300
_FEW_ELEMENTS = 1 << 20
_MOST_ELEMENTS = 1 << 24
_TELLING_ELEMENTS = 32

_Run = Callable[[list[object]], list[object]]


class Trials:
    def __init__(self, entry: Entry, program: ExportedProgram, example: Point) -> None:
        self._entry, self.example = entry, example
        self._predictions = Predictions(program.graph_module, example)
        self._fakes = [node.meta.get("val") for node in user_inputs(program)]
        self._leaves = entry.example.leaves if entry.example else list(map(_zeros, self._fakes))
        self._verdicts: dict[tuple[int, ...], bool] = {}

        results = [node.meta.get("val") for node in program.graph.nodes]
        tensors = [x for x in results if isinstance(x, torch.Tensor)]
        types = {"float32", *(str(x.dtype).removeprefix("torch.") for x in tensors)}
        self._tolerance = min(max(TOLERANCES.get(name, 0) for name in types), _MOST_TOLERANCE)
        self._shapes = Counter(tuple(map(expr_of, x.shape)) for x in tensors)
        self._example_work = float(self._work(Grid.of(example))[0])
        self.is_cheap = len(results) <= _FEW_NODES and self._example_work <= _FEW_ELEMENTS
        """Whether the graph is so small that trials need not be spared."""

        self._runs = Runs(entry, program, repeats=self.is_cheap)
        self._checking = checking_for(entry.program)
        self._is_random = is_random(program)
        # On values that it was not written for, a loop may never end.
        loops = any(node.target is torch.ops.higher_order.while_loop for node in all_nodes(program))
        self._fillings = [values.unchanged] if loops else values.FILLINGS

    def affordable(self, grid: Grid) -> Mask:
        return self._work(grid) <= max(2 * self._example_work, _MOST_ELEMENTS)

    def degenerate(self, grid: Grid) -> Mask:
        """Where some tensor has a size of 0 or 1 that was traced as larger."""
        sizes = {n for shape in self._shapes for n in shape if n.free_symbols}
        traced, found = Grid.of(self.example), ~grid.holds()
        for size in sizes:
            if size.free_symbols <= self.example.keys() and traced.values(size) >= SMALLEST_TRACED:
                found |= grid.values(size) < SMALLEST_TRACED
        return found

    def witnesses(self, grid: Grid, among: Mask, most: int) -> list[Point]:
        """The nearest point to the example, then the largest, least and middle cheap ones."""
        work = self._work(grid)
        cheap = np.flatnonzero(among & (work <= max(1.25 * self._example_work, _FEW_ELEMENTS)))
        if not len(cheap):
            return [grid.point(i) for i in np.flatnonzero(among & self.affordable(grid))[:1]]
        by_work = cheap[np.argsort(work[cheap], kind="stable")]
        chosen = dict.fromkeys((cheap[0], by_work[-1], by_work[0], by_work[len(by_work) // 2]))
        return [grid.point(index) for index in list(chosen)[:most]]

    def works(self, point: Point) -> bool:
        key = tuple(point.values())
        if key not in self._verdicts:
            self._verdicts[key] = self._predictions.hold(point) and self._agrees(point)
        return self._verdicts[key]

    def works_among(self, points: Sequence[Point]) -> bool:
        """At some of the points, and with nothing to get wrong at the others."""
        is_never_wrong = all(self.works(point) or self._is_moot(point) for point in points)
        return is_never_wrong and any(map(self.works, points))

    def _is_moot(self, point: Point) -> bool:
        """The shapes hold, but both runs fail a check that the model makes too, as of an index."""
        return (
            self._predictions.hold(point)
            and self._attempt(self._runs.decomposed, point, values.unchanged) is None
            and not self.eager_runs(point)
        )

    def eager_runs(self, point: Point) -> bool:
        fillings = (values.unchanged, *self._fillings[-2:])
        tried = fillings if any(map(_is_whole, self._leaves)) else fillings[:1]
        return any(self._attempt(self._runs.source, point, each) is not None for each in tried)

    def call_at(self, point: Point) -> Call:
        assert self._entry.example is not None
        leaves = values.leaves_at(self._leaves, self._fakes, point, values.unchanged)
        return self._entry.example.with_leaves(leaves).copy()

    def _work(self, grid: Grid) -> Column:
        """How many elements the graph reads and makes, but for those that data decides."""
        total = grid.values(expr_of(0)).copy()
        for shape, count in self._shapes.items():
            sizes = (grid.values(n) for n in shape if n.free_symbols <= self.example.keys())
            # An empty axis counts as one, since reducing over it leaves all the others.
            total += count * np.nan_to_num(np.prod([np.maximum(np.abs(n), 1) for n in sizes], 0))
        return total

    def _agrees(self, point: Point) -> bool:
        """The source must take some values at these sizes, and the graph must agree on all such."""
        agreed, needed = False, _TELLING_ELEMENTS if self.is_cheap else 1
        for filling in self._fillings:
            if (expected := self._attempt(self._runs.source, point, filling)) is None:
                continue
            if self._matches(expected, point, filling):
                agreed = True
                needed -= min(map(_telling_elements, expected), default=needed)
            elif filling is values.unchanged or not self._is_noisy(filling):
                return False
            if needed <= 0:
                break
        return agreed

    def _is_noisy(self, filling: values.Filling) -> bool:
        """Whether such values part the graph from its source at the traced sizes too."""
        expected = self._attempt(self._runs.source, self.example, filling)
        return expected is not None and not self._matches(expected, self.example, filling)

    def _matches(self, expected: list[object], point: Point, filling: values.Filling) -> bool:
        def gives(run: _Run, tolerance: float | None) -> bool:
            actual = self._attempt(run, point, filling)
            return (
                actual is not None
                and len(actual) == len(expected)
                and all(_are_alike(*pair, tolerance) for pair in zip(actual, expected, strict=True))
            )

        if not self._is_random:
            return gives(self._runs.decomposed, self._tolerance)
        # A decomposition may draw its numbers in another way, but the exported graph does not.
        return gives(self._runs.decomposed, None) and gives(self._runs.exported, self._tolerance)

    def _attempt(self, run: _Run, point: Point, filling: values.Filling) -> list[object] | None:
        try:
            leaves = values.leaves_at(self._leaves, self._fakes, point, filling)
            with self._checking, values.seeded():
                return run(leaves)
        except Exception:
            return None


def _zeros(fake: object) -> object:
    """Stands in for an example input that a program was saved without."""
    if not isinstance(fake, torch.Tensor):
        return fake
    return torch.zeros([1] * fake.ndim, dtype=fake.dtype)


def _is_whole(leaf: object) -> bool:
    return isinstance(leaf, torch.Tensor) and not is_inexact(leaf)


def _telling_elements(result: object) -> int:
    """Zeros and NaNs may hide a difference. What is empty has none to hide."""
    if not isinstance(result, torch.Tensor) or not result.numel():
        return _TELLING_ELEMENTS
    filled = result.count_nonzero()
    return int(filled if result.sum().isfinite() else filled - (~result.isfinite()).sum())


def _are_alike(traced: object, eager: object, tolerance: float | None) -> bool:
    """With no tolerance, compares only shapes."""
    if not (isinstance(traced, torch.Tensor) and isinstance(eager, torch.Tensor)):
        return type(traced) is type(eager) and traced == eager
    if traced.shape != eager.shape:
        return False
    if tolerance is None or eager.numel() == 0:
        return True
    traced = traced.to(eager.dtype)
    if _is_whole(eager):
        return torch.equal(traced, eager)
    if not eager.is_complex():
        # A cache is large. Where both are finite, their extremes decide at a tenth of the cost.
        worst, peak = (float(torch.stack(x.aminmax()).abs().max()) for x in (traced - eager, eager))
        if math.isfinite(worst):
            return worst <= tolerance * max(peak, _LEAST_SCALE)
    scale = max(float(eager.abs().nan_to_num(0, 0, 0).max()), _LEAST_SCALE)
    return torch.allclose(traced, eager, 0, tolerance * scale, equal_nan=True)
