"""Lets one definition of a layer run in NumPy, and on torch's tensors when a file is migrated.

Such a layer calls a Library's functions, and only those methods that arrays and tensors share.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from rushlight.format.dtypes import FLOAT32, FLOAT64, Array
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops import activations, gathering, matmul, normalization
from rushlight.reference.ops.operands import cast
from rushlight.reference.ops.registry import Implementation, Registered, qualified

T = TypeVar("T")


class Library(NamedTuple, Generic[T]):
    concatenate: Callable[[list[T], int], T]
    embedding: Callable[[T, T], T]
    exp: Callable[[T], T]
    float32: Callable[[T], T]
    float64: Callable[[T], T]
    gelu: Callable[[T], T]
    layer_norm: Callable[[T, Sequence[int], T, T, float], T]
    linear: Callable[[T, T, T], T]
    relu: Callable[[T], T]
    softmax: Callable[[T, int], T]
    stack: Callable[[list[T]], T]
    tanh: Callable[[T], T]
    where: Callable[[T, T | float, T | float], T]


NUMPY = Library[Array](
    concatenate=np.concatenate,
    embedding=gathering.embedding,
    exp=np.exp,
    float32=partial(cast, dtype=FLOAT32),
    float64=partial(cast, dtype=FLOAT64),
    gelu=activations.gelu,
    layer_norm=normalization.layer_norm,
    linear=matmul.linear,
    relu=activations.relu,
    softmax=partial(normalization.softmax, half_to_float=False),
    stack=np.stack,
    tanh=np.tanh,
    where=np.where,
)
LAYERS: dict[str, Implementation] = {}
"""By qualified name. Each takes a Library, and then its schema's arguments."""


def layer(*names: str, results: int | None = None) -> Callable[[Registered], Registered]:
    def register(function: Registered) -> Registered:
        LAYERS.update(dict.fromkeys(map(qualified, names), function))
        operator(*names, results=results)(partial(function, NUMPY))
        return function

    return register
