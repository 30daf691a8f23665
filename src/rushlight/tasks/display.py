"""Results as lines for a terminal, and as JSON."""

import json
import math
from collections.abc import Iterator, Mapping

import numpy as np

from rushlight.format.dtypes import Array

_SHOWN_VALUES = 6


def describe(result: object) -> Iterator[str]:
    """An array's summary, a text, a score beside its label, or each of several of these."""
    match result:
        case np.ndarray():
            yield from summarize(result)
        case list():
            for part in result:
                yield from describe(part)
        case {"score": float(score), "label": label}:
            yield f"{score:7.1%}  {label}" if 0 <= score <= 1 else f"{score:7.4g}  {label}"
        case {"text": str(text)}:
            yield text.strip()
        case Mapping():
            for name, part in result.items():
                first, *rest = [*describe(part)] or [""]
                yield from (f"{name}: {first}", *rest)
        case _:
            yield str(result)


def summarize(array: Array) -> Iterator[str]:
    yield f"{array.dtype} {list(array.shape)}"
    style = ".6g" if array.dtype.kind in "fc" else ""
    shown = [format(value, style) for value in array.flat[:_SHOWN_VALUES].tolist()]
    is_long = array.size > _SHOWN_VALUES
    yield f"  [{', '.join(shown)}{', ...' if is_long else ''}]"
    if is_long and array.dtype.kind in "fiu":
        with np.errstate(all="ignore"):
            mean = array.mean(dtype=np.float64)
        yield f"  min {array.min():.6g}, mean {mean:.6g}, max {array.max():.6g}"


def as_json(result: object) -> str:
    """On one line. An array becomes nested lists, and a number that JSON lacks becomes null."""
    return json.dumps(_plain(result))


def _plain(value: object) -> object:
    match value:
        case np.ndarray() if value.dtype.kind == "f" and not np.isfinite(value).all():
            return _plain(value.tolist())
        case np.ndarray() | np.generic():
            return value.tolist()
        case Mapping():
            return {key: _plain(part) for key, part in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
        case float() if not math.isfinite(value):
            return None
    return value
