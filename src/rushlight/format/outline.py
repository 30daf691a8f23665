"""The graph as the compiler left it, for people to read. Nothing that runs a model needs it."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rushlight.errors import FileError

ASSET = "outline"
MAX_BYTES = 1 << 28


class OutlineNode(NamedTuple):
    op: str
    """With those that were fused after it, as in "aten::linear + aten::relu"."""
    backend: str
    module: str
    source: str
    result: str
    flops: int
    weight_bytes: int
    declined: str
    """Why a backend that was preferred did not take it."""
    inputs: list[int]
    """The nodes whose results it reads."""


def encode(methods: Mapping[str, Sequence[OutlineNode]]) -> bytes:
    return zlib.compress(json.dumps(methods, separators=(",", ":")).encode())


def decode(data: bytes) -> dict[str, list[OutlineNode]]:
    try:
        methods = json.loads(zlib.decompressobj().decompress(data, MAX_BYTES))
        return {name: list(map(_node, rows)) for name, rows in methods.items()}
    except (zlib.error, ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        raise FileError("The file's outline is damaged. Copy or compile it again.") from None


def _node(row: list[Any]) -> OutlineNode:
    """A later release may add fields at the end."""
    node = OutlineNode(*row[: len(OutlineNode._fields)])
    kinds = [*[str] * 5, int, int, str, list, *[int] * len(node.inputs)]
    if list(map(type, (*node, *node.inputs))) != kinds:
        raise TypeError
    return node
