"""Tells plain values apart, wherever two that mean the same are made one."""

import struct
from collections.abc import Hashable

import numpy as np

_INEXACT = float, complex, np.inexact


def literal_key(value: object) -> Hashable:
    """== confuses 1, 1.0 and True, and the two zeros. `repr` drops the sign of a NaN."""
    kind: type = type(value)
    if isinstance(value, _INEXACT):
        return kind, struct.pack("dd", value.real, value.imag)
    return kind, tuple(map(literal_key, value)) if isinstance(value, (tuple, list)) else value
