"""Recorded calls, in a file that both this Python and Debian's can read without pickle."""

import json
from typing import Any, NamedTuple

import numpy as np


class Call(NamedTuple):
    method: str
    args: tuple
    result: Any


def save_calls(path, calls):
    arrays = {}

    def encode(value):
        if isinstance(value, np.ndarray):
            arrays[f"array{len(arrays)}"] = value
            return {"array": len(arrays) - 1}
        if isinstance(value, dict):
            return {"dict": [[key, encode(item)] for key, item in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": [encode(item) for item in value]}
        return [encode(item) for item in value] if isinstance(value, list) else value

    text = json.dumps(encode(list(calls)))
    np.savez_compressed(path, calls=np.frombuffer(text.encode(), np.uint8), **arrays)


def load_calls(path):
    def decode(node):
        ((kind, content),) = node.items()
        if kind == "array":
            return arrays[f"array{content}"]
        return dict(content) if kind == "dict" else tuple(content)

    with np.load(path) as arrays:
        return [Call(*call) for call in json.loads(arrays["calls"].tobytes(), object_hook=decode)]
