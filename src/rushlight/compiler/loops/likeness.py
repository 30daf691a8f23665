"""Tells which steps do the same work on other buffers, as those of a model's layers do."""

from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np

from rushlight.compiler.ir.symbolic import Apply, Expr, Symbol
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import is_variable
from rushlight.compiler.loops.scalars import Scalar
from rushlight.compiler.loops.steps import Step


class Likeness(NamedTuple):
    key: object
    """Equal for steps that differ only in their words, and in which parts they have."""
    parts: list[Buffer | Symbol]
    """Its buffers and symbols. Those of two like steps correspond, in this order."""


def likeness_of(step: Step) -> Likeness:
    describer = _Describer()
    return Likeness(describer.describe(step), describer.parts)


class _Describer:
    def __init__(self) -> None:
        self.parts: list[Buffer | Symbol] = []
        self._numbers: dict[object, int] = {}

    def describe(self, value: object) -> object:
        if type(value) is int or value is None:
            return value
        if isinstance(value, Expr):
            return Expr, *((*map(self.describe, atoms), n) for atoms, n in value.terms)
        if isinstance(value, Buffer | Symbol | Scalar):
            if value in self._numbers:
                return "again", self._numbers[value]
            self._numbers[value] = len(self._numbers)
            return self._describe_new(value)
        if isinstance(value, Apply):
            return value.op, self.describe(value.left), self.describe(value.right)
        if isinstance(value, tuple | list):
            return type(value), *map(self.describe, value)
        if isinstance(value, str | bool | float | np.dtype | Enum):
            return type(value), repr(value) if isinstance(value, float) else value
        if is_dataclass(value):
            own = (item for item in vars(value).items() if item[0] not in ("label", "message"))
            return type(value), *((name, self.describe(x)) for name, x in own)
        return object()  # which is like no other

    def _describe_new(self, value: Buffer | Symbol | Scalar) -> object:
        if isinstance(value, Scalar):
            return type(value), *(self.describe(getattr(value, x)) for x in _fields_of(type(value)))
        self.parts.append(value)
        if isinstance(value, Buffer):
            return Buffer, value.dtype, self.describe(value.count), value.home, value.slack
        name = None if is_variable(value) else value.name
        return Symbol, name, value.low, self.describe(value.high), value.hint


@cache
def _fields_of(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]
