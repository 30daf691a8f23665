"""Compares one value with eager's. A difference is given as the rest of a sentence."""

from typing import Any

import numpy as np

from rushlight.format.dtypes import FLOAT16, Array

TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}
"""As a share of an output's largest value. Half-precision eager is allowed ten of its own steps."""


def largest(array: Array) -> float:
    """The greatest finite magnitude."""
    return float(np.max(np.abs(array), where=np.isfinite(array), initial=0))


def errors(actual: Array, expected: Array) -> Array:
    """Infinite wherever a NaN or an infinity is not matched."""
    wide = np.result_type(expected, np.float64)
    with np.errstate(all="ignore"):
        distance = np.abs(actual.astype(wide) - expected.astype(wide))
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_same, 0, np.where(np.isnan(distance), np.inf, distance))


def form_difference(actual: Any, expected: Any, sizes_may_differ: bool) -> str | None:
    def form(value: Any) -> str:
        if isinstance(value, np.ndarray):
            shape = ["?"] * value.ndim if sizes_may_differ else map(str, value.shape)
            return f"{value.dtype}[{', '.join(shape)}]"
        return value if isinstance(value, str) else f"of type {type(value).__name__}"

    if form(actual) == form(expected):
        return None
    return f"is {form(actual)} where eager's is {form(expected)}"


def value_difference(actual: Any, expected: Any, tolerance: float) -> str | None:
    """For values of one form."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind in "fc":
        if expected.dtype == FLOAT16:
            tolerance = max(tolerance, TOLERANCES["float16"])
        error, allowed = errors(actual, expected), tolerance * largest(expected)
        rule = f" by more than {allowed:.3g}, which is {tolerance:g} of its largest value,"
    else:
        error, allowed, rule = np.asarray(actual != expected), 0, ""
    count = np.count_nonzero(error > allowed)
    if not count:
        return None
    worst = tuple(map(int, np.unravel_index(np.argmax(error), error.shape)))
    return (
        f"differs{rule} in {count} of {error.size} elements; "
        f"at {list(worst)} it is {actual[worst]} where eager has {expected[worst]}"
    )
