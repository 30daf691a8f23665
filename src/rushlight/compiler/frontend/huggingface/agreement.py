"""Whether a result is the pipeline's: the same keys, labels and words, and numbers close by."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

SCORE_TOLERANCE = 1e-3
"""Of a score. Of a larger number or an array, it is a share of the largest value."""
_PIXELS_IN_A_BOX = 1


def difference(ours: Any, theirs: Any) -> str | None:
    """The first place where they differ. Entries of nearly equal score may change places."""
    return next(_differences(ours, theirs, "the result", 0), None)


def _differences(ours: Any, theirs: Any, place: str, slack: int) -> Iterator[str]:
    if isinstance(ours, np.ndarray):
        yield from _of_arrays(ours, np.asarray(theirs), place)
    elif isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        if ours.keys() != theirs.keys():
            yield f"{place} has the keys {list(ours)}, and not {list(theirs)}"
            return
        for key in ours:
            slack_within = _PIXELS_IN_A_BOX if key == "box" else slack
            yield from _differences(ours[key], theirs[key], f"{place}[{key!r}]", slack_within)
    elif isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        yield from _of_lists(ours, theirs, place, slack)
    elif not _are_close(ours, theirs, slack):
        yield f"{place} is {ours!r:.200}, and not {theirs!r:.200}"


def _of_lists(ours: Sequence[Any], theirs: Sequence[Any], place: str, slack: int) -> Iterator[str]:
    if len(ours) != len(theirs):
        yield f"{place} has {len(ours)} entries, and not {len(theirs)}"
        return
    unmatched = list(theirs)
    for index, (entry, in_its_place) in enumerate(zip(ours, theirs, strict=True)):
        is_ranked = isinstance(entry, Mapping) and isinstance(entry.get("score"), Real)
        may_move = is_ranked and _are_close(entry["score"], in_its_place.get("score"), 0)
        rivals = unmatched if may_move else ()
        twin = next((n for n, x in enumerate(rivals) if not difference(entry, x)), None)
        if twin is None:
            yield from _differences(entry, unmatched[0], f"{place}[{index}]", slack)
        del unmatched[twin or 0]


def _of_arrays(ours: Any, theirs: Any, place: str) -> Iterator[str]:
    if ours.shape != theirs.shape:
        yield f"{place} has the shape {ours.shape}, and not {theirs.shape}"
        return
    gap = np.abs(ours.astype(np.float64) - theirs).max(initial=0)
    allowed = SCORE_TOLERANCE * np.abs(theirs).max(initial=0) if ours.dtype.kind == "f" else 0
    if not gap <= allowed:
        yield f"{place} is off by as much as {gap:.3g}"


def _are_close(ours: Any, theirs: Any, slack: int) -> bool:
    if not (isinstance(ours, Real) and isinstance(theirs, Real)):
        return bool(ours == theirs)
    gap, size = abs(float(ours) - float(theirs)), max(abs(float(theirs)), 1)
    return gap <= (slack if slack or isinstance(theirs, Integral) else SCORE_TOLERANCE * size)
