"""How much of what the user gets is lost by quantising, as a share."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from rushlight.compiler.capture import Example, Outcome
from rushlight.compiler.self_check.comparison import errors, is_inexact, is_numeric, largest
from rushlight.compiler.self_check.reach import is_state
from rushlight.format.dtypes import Array

_FEW_ELEMENTS = 4
"""So few may all be near zero by chance, and are measured against their largest in any call."""


class OutputLoss(NamedTuple):
    share: float
    """What is held to the limit."""
    description: str
    place: str
    call: Example
    typical: float | None = None
    """For numbers, as against choices, the error's root mean square as a share of theirs."""


def measure(
    pairs: Iterable[tuple[Example, Outcome]], choices: Mapping[str, Collection[str]]
) -> list[OutputLoss]:
    """Each pair is an exact call and its quantised outcome.

    `choices` has, by method, the places that depend on an argmax, a comparison or the like.
    """
    seen: defaultdict[tuple[str, str], list[tuple[Example, Array, Array]]] = defaultdict(list)
    for call, outcome in pairs:
        for place, exact in call.outcome.items():
            if is_numeric(exact) and not is_state(place):
                arrays = (call.without_padding(np.asarray(x)) for x in (outcome[place], exact))
                seen[call.method, place].append((call, next(arrays), next(arrays)))
    losses = []
    for (method, place), calls in seen.items():
        resized = [(call, x.size, exact.size) for call, x, exact in calls if x.shape != exact.shape]
        if resized:
            # One row that comes or goes may be a near tie.
            changed = sum(abs(size - wanted) for _, size, wanted in resized)
            total = sum(max(x.size, exact.size) for _, x, exact in calls)
            row = max(x.size // max(*x.shape, 1) for _, x, _ in calls)
            description = f"changes the number of elements of {place} by {changed / total:.0%}"
            losses.append(
                OutputLoss((changed - row) / total / 2, description, place, resized[0][0])
            )
        calls = [(call, x, exact) for call, x, exact in calls if x.shape == exact.shape]
        if calls and not is_inexact(calls[0][2]) and place in choices[method]:
            losses.append(_of_choices(place, calls))
        elif calls:
            losses += _of_numbers(place, calls)
    return losses


def changed_choices(actual: Array, exact: Array) -> int:
    """A row that picks a few of many, as topk's does, may come in another order."""
    ordered = np.sort(np.atleast_1d(exact))
    count = ordered.shape[-1]
    if count < 2 or ordered.max(initial=0) < count or (ordered[..., 1:] == ordered[..., :-1]).any():
        return int(np.count_nonzero(actual != exact))
    rows = zip(actual.reshape(-1, count), exact.reshape(-1, count), strict=True)
    return sum(len(np.setdiff1d(wanted, got)) for got, wanted in rows)


def typical(array: Array) -> float:
    """The root mean square."""
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.square(array, dtype=np.float64).mean())) if array.size else 0.0


def size_of(exact: Array) -> float:
    """The root mean square of what is neither masked nor infinite."""
    sizes = np.abs(exact * 1.0)
    return typical(sizes[sizes <= largest(exact * 1.0)])


def _of_choices(place: str, calls: list[tuple[Example, Array, Array]]) -> OutputLoss:
    """Near ties are common, so one change is forgiven and the others count half."""
    changes = [changed_choices(actual, exact) for _, actual, exact in calls]
    sizes = [max(exact.size, 1) for _, _, exact in calls]
    groups = [*zip(changes, sizes, strict=True), (sum(changes), sum(sizes))]
    # A call on its own must have many changes, since it is the worst of several.
    shares = [
        (changed - 1 - (size**0.5 if n < len(calls) else 0)) / size / 2
        for n, (changed, size) in enumerate(groups)
    ]
    changed, size = groups[int(np.argmax(shares))]
    description = f"changes {changed / size:.0%} of the elements of {place}"
    return OutputLoss(max(0, *shares), description, place, calls[int(np.argmax(changes))][0])


def _of_numbers(place: str, calls: list[tuple[Example, Array, Array]]) -> Iterable[OutputLoss]:
    peaks = [largest(exact * 1.0) for _, _, exact in calls]
    for (call, actual, exact), peak in zip(calls, peaks, strict=True):
        error, size = errors(actual, exact), size_of(exact)
        if exact.size < _FEW_ELEMENTS or not peak:
            size = peak = max(peaks) or 1
        usual, worst = typical(error) / size, float(error.max(initial=0)) / peak
        measure = "its root mean square" if usual >= worst else "its largest value"
        share = max(usual, worst)
        yield OutputLoss(share, f"moves {place} by {share:.0%} of {measure}", place, call, usual)
