"""Checks engines against eager and times them in turn, so that noise falls on all alike."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils._pytree import tree_leaves

from rushlight.format.dtypes import Array

Runner = Callable[[], Any]
"""Gives the outputs, in any structure."""
TOLERANCE = 1e-4
TURN_SECONDS = 0.15
PAUSE_SECONDS = 0.1
BRIEF_TURN_SECONDS, PAIRING_SECONDS, LEAST_PAIRS = 0.01, 1.5, 15
"""Long enough for the last engine's workers to stop spinning."""


def relative_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The worst error in any output, as a share of that output's largest value."""
    if [a.shape for a in actual] != [e.shape for e in expected]:
        return math.inf
    errors = [
        np.abs(a - e).max() / (np.abs(e).max() or 1) for a, e in zip(actual, expected, strict=True)
    ]
    return float(np.nan_to_num(errors, nan=math.inf).max())


def seconds_of(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def check(runners: Mapping[str, Runner], expected: Sequence[Array]) -> None:
    for name, run in runners.items():
        if (error := relative_error(tree_leaves(run()), expected)) > TOLERANCE:
            raise ValueError(f"{name} differs from eager by {error:.1e} of the largest output.")


def median_milliseconds(runners: Mapping[str, Runner], rounds: int) -> dict[str, float]:
    """The median of each turn's own median."""
    samples: dict[str, list[float]] = {name: [] for name in runners}
    order = list(runners)
    for _ in range(rounds):
        for name in order:
            samples[name].append(statistics.median(_take_turn(runners[name])))
        order = order[1:] + order[:1]
    return {name: 1e3 * statistics.median(seconds) for name, seconds in samples.items()}


def paired_ratio(first: Runner, second: Runner) -> float:
    """The median ratio of their times in neighbouring turns, which a host's drift hardly moves.

    There is no pause, so the two must share their workers.
    """
    ratios: list[float] = []
    deadline = time.perf_counter() + PAIRING_SECONDS
    while len(ratios) < LEAST_PAIRS or time.perf_counter() < deadline:
        ratios.append(_brief_turn(first) / _brief_turn(second))
    return statistics.median(ratios)


def _brief_turn(run: Runner) -> float:
    return statistics.median(_calls_for(BRIEF_TURN_SECONDS, run))


def _take_turn(run: Runner) -> list[float]:
    time.sleep(PAUSE_SECONDS)
    run()  # wakes the workers and refills the caches
    return _calls_for(TURN_SECONDS, run)


def _calls_for(duration: float, run: Runner) -> list[float]:
    seconds: list[float] = []
    deadline = time.perf_counter() + duration
    while (start := time.perf_counter()) < deadline:
        run()
        seconds.append(time.perf_counter() - start)
    return seconds
