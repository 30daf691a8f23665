"""Tells which steps or fields do the same on other buffers, as those of a model's layers do."""

from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np

from rushlight.compiler.ir.literals import literal_key
from rushlight.compiler.ir.symbolic import Apply, Expr, Symbol
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import is_variable
from rushlight.compiler.loops.scalars import Scalar
from rushlight.compiler.loops.steps import Step

LITERALS = (str, bytes, int, float, np.dtype, Enum, type(None))
_WORDS = ("label", "message")


class Likeness(NamedTuple):
    key: Hashable
    """Equal for those that differ only in their words, and in which parts they have."""
    parts: list[Buffer | Symbol]
    """Its buffers and symbols. Those of two like ones correspond, in this order."""

    @property
    def buffers(self) -> list[Buffer]:
        return [part for part in self.parts if isinstance(part, Buffer)]


def likeness_of(whole: Step | Field) -> Likeness:
    describer = _Describer()
    return Likeness(describer.describe(whole), describer.parts)


@cache
def field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]


class _Describer:
    def __init__(self) -> None:
        self.parts: list[Buffer | Symbol] = []
        self._numbers: dict[object, int] = {}

    def describe(self, value: object) -> Hashable:
        if type(value) is int or value is None:
            return value
        if isinstance(value, Expr):
            return Expr, *[(*map(self.describe, atoms), n) for atoms, n in value.terms]
        if isinstance(value, (Symbol, Scalar, Buffer)):
            identity = value.name if isinstance(value, Symbol) else value
            if identity in self._numbers:
                return "again", self._numbers[identity]
            self._numbers[identity] = len(self._numbers)
            return self._describe_new(value)
        if isinstance(value, Apply):
            return value.op, self.describe(value.left), self.describe(value.right)
        if isinstance(value, (tuple, list)):
            return type(value), *map(self.describe, value)
        if isinstance(value, LITERALS):
            return literal_key(value)
        return self._describe_fields(value) if is_dataclass(value) else object()  # like no other

    def _describe_new(self, value: Buffer | Symbol | Scalar) -> Hashable:
        if isinstance(value, Scalar):
            return self._describe_fields(value)
        self.parts.append(value)
        if isinstance(value, Buffer):
            traits = value.dtype, value.home, value.slack, value.allows_halves
            return Buffer, self.describe(value.count), *traits
        name = None if is_variable(value) else value.name
        return Symbol, name, value.low, self.describe(value.high), value.hint

    def _describe_fields(self, value: object) -> Hashable:
        kind: type = type(value)
        names = (name for name in field_names(kind) if name not in _WORDS)
        return kind, *[self.describe(getattr(value, name)) for name in names]
