"""Primitives on strings."""

import math
import operator as python
import re
from collections.abc import Callable
from typing import Any

from rushlight.errors import ExecutionError
from rushlight.mobile.ops.table import primitive

_WHITESPACE = " \n\t\f\v"


def _spelled(value: Any) -> str:
    """As TorchScript prints it, which for a whole float is "3."."""
    match value:
        case float() if math.isfinite(value):
            return f"{value:.0f}." if value.is_integer() and abs(value) < 1e10 else f"{value:.17g}"
        case list():
            return f"[{', '.join(map(_spelled, value))}]"
        case tuple():
            return f"({', '.join(map(_spelled, value))}{',' * (len(value) == 1)})"
        case dict():
            pairs = (f"{_spelled(key)}: {_spelled(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
    return str(value)


primitive("str")(_spelled)
primitive("add.str")(python.add)
primitive("ord")(ord)
primitive("chr")(chr)
primitive("hex")(hex)
primitive("oct")(oct)
primitive("bin")(bin)
primitive("join")(lambda separator, parts: separator.join(parts))
primitive("zfill")(lambda text, width: text.rjust(width, "0"))
primitive("expandtabs")(lambda text, size=8: text.expandtabs(size))
primitive("splitlines")(lambda text, keep_ends=False: text.splitlines(keep_ends))
primitive("replace")(lambda text, old, new, most=-1: text.replace(old, new, most))
primitive("split.str")(lambda text, separator=None, most=-1: text.split(separator, most))
primitive("rsplit")(lambda text, separator=" ", most=-1: text.rsplit(separator, most))
primitive("slice.str")(lambda text, start=None, end=None, step=1: text[start:end:step])

for _name in ("lower", "upper", "capitalize", "title", "swapcase"):
    primitive(_name)(getattr(str, _name))
for _name in ("alnum", "alpha", "decimal", "digit", "identifier", "numeric", "printable", "space"):
    primitive(f"is{_name}")(getattr(str, f"is{_name}"))
for _name in ("islower", "isupper", "istitle"):
    primitive(_name)(getattr(str, _name))


def _stripping(method: Callable[..., str]) -> Callable[..., str]:
    return lambda text, characters=_WHITESPACE: method(text, characters)


def _justifying(method: Callable[..., str]) -> Callable[..., str]:
    return lambda text, width, fill=" ": method(text, width, fill)


def _searching(method: Callable[..., Any]) -> Callable[..., Any]:
    """An end of -1 is the end of the text, and not the place before it."""

    def search(text: str, part: str, start: int = 0, end: int = -1) -> Any:
        return method(text, part, start, max(len(text) + end + 1, 0) if end < 0 else end)

    return search


for _name in ("strip", "lstrip", "rstrip"):
    primitive(_name)(_stripping(getattr(str, _name)))
for _name in ("ljust", "rjust", "center"):
    primitive(_name)(_justifying(getattr(str, _name)))
for _name in ("find", "rfind", "index.str", "rindex", "count", "startswith", "endswith"):
    primitive(_name)(_searching(getattr(str, _name.removesuffix(".str"))))


@primitive("partition")
def partition(text: str, separator: str) -> tuple[str, str, str]:
    return text.partition(separator)


@primitive("rpartition")
def partition_from_right(text: str, separator: str) -> tuple[str, str, str]:
    return text.rpartition(separator)


@primitive("format")
def fill_braces(text: str, *values: Any) -> str:
    """Only {} is a field. Python's own format() would let a file read attributes."""
    first, *pieces = text.split("{}")
    if len(values) < len(pieces):
        raise ExecutionError(f"{text!r} has {len(pieces)} fields for {len(values)} values")
    return first + "".join(_spelled(v) + piece for v, piece in zip(values, pieces, strict=False))


@primitive("percentFormat")
def fill_percents(text: str, *values: Any) -> str:
    remaining = list(values[0] if len(values) == 1 and isinstance(values[0], tuple) else values)

    def field(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        value = remaining.pop(0)
        return _spelled(value) if match[0] == "%s" else str(match[0] % value)

    return re.sub("%[%sdieEfFc]", field, text)


@primitive("prim::Print")
def show(*values: Any) -> None:
    print(*map(_spelled, values))
