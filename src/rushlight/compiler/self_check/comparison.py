"""Compares one value with eager's. A difference is given as the rest of a sentence."""

import numpy as np

from rushlight.compiler.capture import MASKED
from rushlight.format.dtypes import Array


def is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray | int | float | complex)


def is_inexact(array: Array) -> bool:
    return array.dtype.kind in "fc"


def largest(array: Array) -> float:
    """The greatest finite magnitude."""
    sizes = np.abs(array)
    greatest = float(sizes.max(initial=0))
    if greatest < -MASKED:
        return greatest
    is_finite = np.isfinite(sizes)
    shown = float(sizes.max(where=is_finite & (array.real > MASKED), initial=0))
    return shown or float(sizes.max(where=is_finite, initial=0))


def errors(actual: Array, expected: Array) -> Array:
    """Infinite wherever a NaN or an infinity is not matched."""
    wide = np.result_type(expected, np.float64)
    with np.errstate(all="ignore"):
        distance = np.abs(actual.astype(wide) - expected.astype(wide))
    if not is_inexact(expected):
        distance = np.maximum(distance, 1)  # large integers may meet as floats
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_same, 0, np.where(np.isnan(distance), np.inf, distance))


def allowance(expected: Array, tolerance: float) -> float:
    """How far an element may be from eager's. Below the least normal float, precision runs out."""
    if not is_inexact(expected):
        return 0.0
    scale = largest(expected)
    return tolerance * max(scale, float(np.finfo(expected.dtype).tiny)) if scale else 0.0


def too_far(actual: Array, expected: Array, tolerance: float) -> Array:
    """The flat positions of the elements that are beyond the tolerance."""
    actual, expected = actual.ravel(), expected.ravel()
    # Most of a cache is untouched, so the exact test goes first.
    unequal = np.flatnonzero(actual != expected)
    if not len(unequal) or not is_inexact(expected):
        return unequal
    wanted = expected[unequal]
    masks = np.where(np.isfinite(wanted), np.abs(wanted), 0) * np.float64(tolerance)
    allowed = np.maximum(allowance(expected, tolerance), masks)
    return np.asarray(unequal[errors(actual[unequal], wanted) > allowed])


def form_difference(actual: object, expected: object, sizes_may_differ: bool) -> str | None:
    def form(value: object, hides_sizes: bool = False) -> str:
        if isinstance(value, np.ndarray):
            shape = ["?"] * value.ndim if hides_sizes else map(str, value.shape)
            return f"{value.dtype}[{', '.join(shape)}]"
        return value if isinstance(value, str) else f"of type {type(value).__name__}"

    if form(actual, sizes_may_differ) == form(expected, sizes_may_differ):
        return None
    return f"is {form(actual)} where eager's is {form(expected)}"


def value_difference(actual: Array, expected: Array, wrong: Array, tolerance: float) -> str:
    """`wrong` holds the flat positions of the elements at fault."""
    error = errors(actual.ravel()[wrong], expected.ravel()[wrong])
    worst = tuple(map(int, np.unravel_index(wrong[np.argmax(error)], expected.shape)))
    allowed = allowance(expected, tolerance)
    rule = f" by more than {allowed:.3g}, which is {tolerance:g} of its largest value,"
    return (
        f"differs{rule * is_inexact(expected)} in {len(wrong)} of {expected.size} elements; "
        f"at {list(worst)} it is {actual[worst]} where eager has {expected[worst]}"
    )
