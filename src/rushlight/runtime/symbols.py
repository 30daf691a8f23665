"""Finds the values of a method's symbols from a call's shapes, and holds them to its rules."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rushlight.errors import InputError
from rushlight.format.program import SymbolSpec
from rushlight.format.sizes import Size, describe, evaluate, symbols_in

_INT64_MIN, _INT64_MAX = -(2**63), 2**63 - 1
_EDGES = (
    " A size of 0 or 1 is served only where it was shown right: compile the nn.Module itself, "
    "not an exported program, or compile for this size alone."
)


class Observation(NamedTuple):
    """A number that a call shows, such as "dimension 1 of argument x", and what it must equal."""

    place: str
    size: Size
    actual: int

    def __str__(self) -> str:
        return f"{self.place} is {self.actual}"


def bind_symbols(
    specs: Sequence[SymbolSpec], guards: Sequence[Size], observations: Sequence[Observation]
) -> dict[str, int]:
    """Each symbol's value, in the order of `specs`."""
    values, sources = _solve(observations)

    def explain(size: Size) -> str:
        names = sorted(symbols_in(size))
        return " and ".join(f"{name} = {values[name]} ({sources[name]})" for name in names)

    for spec in specs:
        if spec.name not in values:
            raise InputError(
                f"The size {spec.name} cannot be worked out from the arguments. "
                "Compile the model with it as a whole dimension of an input."
            )
        if rule := broken_bound(spec, values[spec.name]):
            is_edge = values[spec.name] in (0, 1) and spec.low in (1, 2)
            raise InputError(
                f"The model was compiled for {rule}, but {explain(spec.name)}. Keep within that "
                f"range, or compile with wider bounds in dynamic_shapes.{_EDGES if is_edge else ''}"
            )
    for seen in observations:
        expected = _evaluate(seen.size, values)
        if expected == seen.actual:
            continue
        if isinstance(seen.size, int):
            raise InputError(
                f"The model was compiled with {seen.place} fixed at {expected}, but it is "
                f"{seen.actual}. To let it vary, compile with dynamic_shapes (--dynamic)."
            )
        raise InputError(
            f"The model needs {seen.place} to equal {describe(seen.size)}, "
            f"where {explain(seen.size)}, but it is {seen.actual}."
        )
    for guard in guards:
        if not _evaluate(guard, values):
            raise InputError(
                f"The model was compiled for sizes with {describe(guard)}, but {explain(guard)}. "
                "Use sizes that meet the rule, or compile with an example of these."
            )
    return {spec.name: values[spec.name] for spec in specs}


def broken_bound(spec: SymbolSpec, value: int) -> str | None:
    """The symbol's range as a rule, if the value lies outside it."""
    low = _INT64_MIN if spec.low is None else spec.low
    high = _INT64_MAX if spec.high is None else spec.high
    if low <= value <= high:
        return None
    if spec.low is not None and spec.high is not None:
        return f"{low} <= {spec.name} <= {high}"
    return f"{spec.name} >= {low}" if value < low else f"{spec.name} <= {high}"


def _evaluate(size: Size, values: Mapping[str, int]) -> int | None:
    try:
        return evaluate(size, values)
    except ZeroDivisionError:
        return None


def _solve(observations: Sequence[Observation]) -> tuple[dict[str, int], dict[str, Observation]]:
    """Takes each symbol from the first size in which it is the one unknown, plain sizes first."""
    values: dict[str, int] = {}
    sources: dict[str, Observation] = {}
    ordered = sorted(observations, key=lambda seen: not isinstance(seen.size, str))
    known = -1
    while known < len(values):
        known = len(values)
        for seen in ordered:
            unknown = symbols_in(seen.size) - values.keys()
            if len(unknown) == 1:
                (name,) = unknown
                if (value := _solve_linear(seen, name, values)) is not None:
                    values[name], sources[name] = value, seen
    return values, sources


def _solve_linear(seen: Observation, name: str, values: Mapping[str, int]) -> int | None:
    at_0, at_1, at_2 = (_evaluate(seen.size, {**values, name: trial}) for trial in range(3))
    if at_0 is None or at_1 is None or at_1 == at_0 or at_2 != 2 * at_1 - at_0:
        return None
    value, remainder = divmod(seen.actual - at_0, at_1 - at_0)
    if remainder:
        raise InputError(
            f"The model needs {seen.place} to equal {describe(seen.size)} for a whole number "
            f"{name}, but it is {seen.actual}."
        )
    return value
