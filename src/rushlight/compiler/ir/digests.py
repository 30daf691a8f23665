"""Content hashes of tensors."""

import hashlib
from weakref import WeakKeyDictionary

import numpy as np

from rushlight.compiler.ir.graph import Constant
from rushlight.format.dtypes import Array

_DIGESTS: WeakKeyDictionary[Constant, bytes] = WeakKeyDictionary()


def raw_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def digest(constant: Constant) -> bytes:
    """Equal for constants of one dtype, shape and content. Each is hashed only once."""
    if constant not in _DIGESTS:
        hasher = hashlib.sha256(f"{constant.dtype.name}{constant.shape}".encode())
        hasher.update(raw_bytes(constant.data).data)
        _DIGESTS[constant] = hasher.digest()
    return _DIGESTS[constant]
