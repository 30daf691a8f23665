"""Drops the guards that refuse sizes at which the graph is right.

Most guards come from torch's tests for broadcasting and contiguity, such as that a crop is smaller
than what it is cut from. Points that break the same guards form a cell. A guard goes when the graph
works in a cell that breaks it, and a cell in which the graph fails stays refused.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sympy

from rushlight.compiler.frontend.exported.declared import SMALLEST_TRACED
from rushlight.compiler.frontend.sizes.grid import Grid, Mask
from rushlight.compiler.frontend.sizes.guards import Author, at_least
from rushlight.compiler.frontend.sizes.trials import Trials

_MOST_SPARE_TRIALS = 4


def doubtful_guards(
    traced: Mapping[sympy.Basic, Author], grid: Grid, *, has_eager: bool, is_plain: bool
) -> list[sympy.Basic]:
    """Those that a trial can judge. `is_plain` says that the model's own code tests no size.

    Without the module, even torch's guards must stay: a question that torch has asked is answered
    from memory when the model's code asks it again, and leaves no guard of its own.
    """

    def is_doubtful(guard: sympy.Basic, author: Author) -> bool:
        if author is Author.DECOMPOSITION or (has_eager and author is Author.TORCH):
            return True
        can_be_tried = has_eager or (is_plain and not isinstance(guard, sympy.Eq))
        return can_be_tried and _is_a_special_case(guard, grid)

    return [guard for guard, author in traced.items() if is_doubtful(guard, author)]


def _is_a_special_case(guard: sympy.Basic, grid: Grid) -> bool:
    """Such as `padding > 0`. Behind a test of `length <= 100` lie too many sizes to try."""
    return isinstance(guard, sympy.Rel) and _ways_to_break(guard, grid) <= SMALLEST_TRACED


def _ways_to_break(guard: sympy.Rel, grid: Grid) -> int:
    gaps = (grid.values(guard.lhs) - grid.values(guard.rhs))[~grid.holds(guard)]
    return len(np.unique(gaps))


def _weaker_forms(guards: Sequence[sympy.Basic], grid: Grid) -> Iterator[sympy.Basic]:
    """A graph that assumed `size >= 2` often works at 1 but not at 0."""
    for guard in guards:
        if hasattr(guard, "gts") and _ways_to_break(guard, grid) > 1 and guard.lts.is_Integer:
            is_strict = isinstance(guard, sympy.Gt | sympy.Lt)
            yield at_least(guard.gts, int(guard.lts) - (not is_strict))


def needed_guards(
    doubtful: Sequence[sympy.Basic],
    grid: Grid,
    allowed: Mask,
    sizes: Sequence[sympy.Symbol],
    trials: Trials,
) -> list[sympy.Basic]:
    doubtful = list(dict.fromkeys((*doubtful, *_weaker_forms(doubtful, grid))))
    special = {index for index, guard in enumerate(doubtful) if _is_a_special_case(guard, grid)}
    dropped: set[int] = set()
    failed: list[frozenset[int]] = []
    spare = _MOST_SPARE_TRIALS if trials.is_cheap else 0
    for cell, points in _cells(doubtful, grid, allowed & trials.affordable(grid), sizes):
        if any(map(cell.issuperset, failed)) or (cell <= dropped and (spare := spare - 1) < 0):
            continue
        count = 3 if trials.is_cheap else 1 if cell <= special else 2
        if trials.works_among(trials.witnesses(grid, points, count)):
            dropped |= cell
        else:
            failed.append(cell)
    kept = [guard for index, guard in enumerate(doubtful) if index not in dropped]
    return kept + [
        sympy.Or(*(doubtful[index] for index in sorted(cell)), evaluate=False)
        for cell in failed
        if cell <= dropped
    ]


def _cells(
    guards: Sequence[sympy.Basic], grid: Grid, among: Mask, sizes: Sequence[sympy.Symbol]
) -> Iterator[tuple[frozenset[int], Mask]]:
    """The simplest first. Each has only its points with the fewest sizes of 0 and 1."""
    if not guards:
        return
    broken = np.stack([~grid.holds(guard) for guard in guards], 1)
    edges = sum((np.maximum(SMALLEST_TRACED - grid.values(s), 0) ** 2 for s in sizes), 0 * among)
    members: defaultdict[bytes, list[int]] = defaultdict(list)
    for index in np.flatnonzero(among & broken.any(1)):
        members[broken[index].tobytes()].append(int(index))
    for indices in sorted(members.values(), key=lambda i: (edges[i].min(), broken[i[0]].sum())):
        points = np.zeros_like(among)
        points[indices] = edges[indices] == edges[indices].min()
        yield frozenset(np.flatnonzero(broken[indices[0]]).tolist()), points
