"""A GPU's quotients and square roots may miss by their last bits, so 41 / 41 may fall short of 1.
That matters only where the result is then cut to a whole number, so only those pay to be exact.
"""

from collections.abc import Sequence
from dataclasses import replace

from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.scalars import Branch, Load, Lookup, Op, Scalar
from rushlight.compiler.loops.steps import Check, Nest, Step, Store
from rushlight.compiler.loops.templates.steps import Attention, Depthwise, Product
from rushlight.format.dtypes import FLOAT32

_CUTS = ("ceil", "floor", "trunc")
_CAREFUL_FORMS = {"div": "nearest_quotient", "sqrt": "whole_sqrt"}
_CORRECTLY_ROUNDED = {*_CAREFUL_FORMS, *"abs add cast max min mul neg sub where".split()}


def exact_where_cut(steps: Sequence[Step]) -> list[Step]:
    tracer = _Tracer()
    return [tracer.step(step) for step in reversed(steps)][::-1]


class _Tracer:
    """Goes back from each cut, through buffers and through whatever arithmetic loses no bits."""

    def __init__(self) -> None:
        self._cut_later: set[Buffer] = set()
        self._traced: dict[tuple[Scalar, bool], Scalar] = {}

    def step(self, step: Step) -> Step:
        match step:
            case Nest() | Product() | Depthwise() | Attention():
                return replace(step, store=self._store(step.store))
            case Check():
                details = tuple(map(self._scalar, step.details))
                return replace(step, holds=self._scalar(step.holds), details=details)
        return step

    def _store(self, store: Store) -> Store:
        value = self._scalar(store.value, store.target.buffer in self._cut_later)
        lookups = tuple((symbol, self._scalar(found)) for symbol, found in store.lookups)
        return Store(store.target, value, self._scalar(store.condition), lookups)

    def _scalar(self, scalar: Scalar, is_cut: bool = False) -> Scalar:
        key = scalar, is_cut and scalar.dtype.kind == "f"
        if key not in self._traced:
            self._traced[key] = self._trace(*key)
        return self._traced[key]

    def _trace(self, scalar: Scalar, is_cut: bool) -> Scalar:
        name = scalar.name if isinstance(scalar, Op) else ""
        cuts = name in _CUTS or (name == "cast" and scalar.dtype.kind in "iu")
        carries = is_cut and (name in _CORRECTLY_ROUNDED or isinstance(scalar, Branch | Lookup))
        children = tuple(self._scalar(child, cuts or carries) for child in scalar.children)
        if is_cut and isinstance(scalar, Load):
            self._cut_later.add(scalar.buffer)
        if is_cut and name in _CAREFUL_FORMS:
            return Op(_CAREFUL_FORMS[name], FLOAT32, children)
        is_same = children == scalar.children
        return scalar if is_same else scalar.rebuild(list(children), list(scalar.dims))
