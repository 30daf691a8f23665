"""How much of what the user gets is lost by quantising, as a share."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from rushlight.compiler.capture import Example, Outcome, is_state
from rushlight.compiler.self_check.comparison import errors, is_inexact, is_numeric, largest
from rushlight.format.dtypes import Array

_FEW_ELEMENTS = 4
"""So few may all be near zero by chance, and are measured against their largest in any call."""

_Calls: TypeAlias = list[tuple[Example, Array, Array]]
"""Each with a place's quantised value, and its exact one."""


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
    seen: defaultdict[tuple[str, str], _Calls] = defaultdict(list)
    for call, outcome in pairs:
        for place, exact in call.outcome.items():
            if is_numeric(exact) and not is_state(place):
                arrays = (call.without_padding(np.asarray(x)) for x in (outcome[place], exact))
                seen[call.method, place].append((call, next(arrays), next(arrays)))
    losses = []
    for (method, place), calls in seen.items():
        if any(actual.shape != exact.shape for _, actual, exact in calls):
            losses.append(_of_sizes(place, calls))
        calls = [(call, x, exact) for call, x, exact in calls if x.shape == exact.shape]
        if calls and not is_inexact(calls[0][2]) and place in choices[method]:
            losses.append(_of_choices(place, calls))
        elif calls:
            losses += _of_numbers(place, calls, is_chosen=place in choices[method])
    return losses


def changed_choices(actual: Array, exact: Array) -> int:
    """A row that picks a few of many, as topk's does, may come in another order."""
    ordered = np.sort(np.atleast_1d(exact))
    count = ordered.shape[-1]
    if count < 2 or ordered.max(initial=0) < count or (ordered[..., 1:] == ordered[..., :-1]).any():
        return int(np.count_nonzero(actual != exact))
    rows = zip(actual.reshape(-1, count), exact.reshape(-1, count), strict=True)
    return sum(len(np.setdiff1d(wanted, got)) for got, wanted in rows)


def row_size(array: Array) -> int:
    """The fewest elements that a change of shape is likely to add."""
    return array.size // max([1, *array.shape])


def typical(array: Array) -> float:
    """The root mean square."""
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.square(array, dtype=np.float64).mean())) if array.size else 0.0


def percent(share: float) -> str:
    """To three significant digits, since a limit may be of any size, and a loss close to it."""
    return np.format_float_positional(100 * share, 3, fractional=False, trim="-") + "%"


def size_of(exact: Array) -> float:
    """The root mean square of what is neither masked nor infinite."""
    sizes = np.abs(exact * 1.0)
    return typical(sizes[sizes <= largest(exact * 1.0)])


def _of_sizes(place: str, calls: _Calls) -> OutputLoss:
    """Near ties are common, so one row is forgiven and the others count half."""
    changes = [abs(actual.size - exact.size) for _, actual, exact in calls]
    total = sum(max(actual.size, exact.size, 1) for _, actual, exact in calls)
    row = max(row_size(array) for _, *arrays in calls for array in arrays)
    description = f"changes the size of {place} by {percent(sum(changes) / total)}"
    call, *_ = calls[int(np.argmax(changes))]
    return OutputLoss((sum(changes) - row) / total / 2, description, place, call)


def _of_choices(place: str, calls: _Calls) -> OutputLoss:
    """One change is forgiven here too. The worst of several calls is allowed for its bad luck."""
    counts = [(changed_choices(actual, exact), max(exact.size, 1)) for _, actual, exact in calls]
    changed, size = map(sum, zip(*counts, strict=True))
    alone = [((count - 1 - n**0.5) / n, count / n) for count, n in counts]
    counted, share = max(((changed - 1) / size, changed / size), *alone)
    call, *_ = calls[alone.index(max(alone))]
    description = f"changes {percent(share)} of the elements of {place}"
    return OutputLoss(counted / 2, description, place, call)


def _of_numbers(place: str, calls: _Calls, is_chosen: bool) -> Iterable[OutputLoss]:
    """After a choice, one near tie may move a single element by any amount."""
    peaks = [largest(exact * 1.0) for _, _, exact in calls]
    for (call, actual, exact), peak in zip(calls, peaks, strict=True):
        error, size = errors(actual, exact), size_of(exact)
        if exact.size < _FEW_ELEMENTS or not peak:
            size = peak = max(peaks) or 1
        usual, worst = typical(error) / size, float(error.max(initial=0)) / peak
        worst = 0 if is_chosen else worst
        measure = "its root mean square" if usual >= worst else "its largest value"
        share = max(usual, worst)
        description = f"moves {place} by {percent(share)} of {measure}"
        yield OutputLoss(share, description, place, call, usual)
