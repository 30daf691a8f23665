"""Primitives on strings."""

import math
import operator as python
import re
from collections.abc import Callable

from rushlight.errors import ExecutionError
from rushlight.mobile.ops.table import operator

_WHITESPACE = " \n\t\f\v"


def _spelled(value: object) -> str:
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


operator("str")(_spelled)
operator("add.str")(python.add)
operator("ord")(ord)
operator("chr")(chr)
operator("hex")(hex)
operator("oct")(oct)
operator("bin")(bin)
operator("join")(lambda separator, parts: separator.join(parts))
operator("zfill")(lambda text, width: text.rjust(width, "0"))
operator("expandtabs")(lambda text, size=8: text.expandtabs(size))
operator("splitlines")(lambda text, keep_ends=False: text.splitlines(keep_ends))
operator("replace")(lambda text, old, new, most=-1: text.replace(old, new, most))
operator("split.str")(lambda text, separator=None, most=-1: text.split(separator, most))
operator("rsplit")(lambda text, separator=" ", most=-1: text.rsplit(separator, most))
operator("slice.str")(lambda text, start=None, end=None, step=1: text[start:end:step])
operator("partition", results=3)(str.partition)
operator("rpartition", results=3)(str.rpartition)

for _name in ("lower", "upper", "capitalize", "title", "swapcase"):
    operator(_name)(getattr(str, _name))
for _name in ("alnum", "alpha", "decimal", "digit", "identifier", "numeric", "printable", "space"):
    operator(f"is{_name}")(getattr(str, f"is{_name}"))
for _name in ("islower", "isupper", "istitle"):
    operator(_name)(getattr(str, _name))


def _stripping(method: Callable[..., str]) -> Callable[..., str]:
    return lambda text, characters=_WHITESPACE: method(text, characters)


def _justifying(method: Callable[..., str]) -> Callable[..., str]:
    return lambda text, width, fill=" ": method(text, width, fill)


def _searching(method: Callable[..., int]) -> Callable[..., int]:
    """An end of -1 is the end of the text, and not the place before it."""

    def search(text: str, part: str, start: int = 0, end: int = -1) -> int:
        return method(text, part, start, max(len(text) + end + 1, 0) if end < 0 else end)

    return search


for _name in ("strip", "lstrip", "rstrip"):
    operator(_name)(_stripping(getattr(str, _name)))
for _name in ("ljust", "rjust", "center"):
    operator(_name)(_justifying(getattr(str, _name)))
for _name in ("find", "rfind", "index.str", "rindex", "count", "startswith", "endswith"):
    operator(_name)(_searching(getattr(str, _name.removesuffix(".str"))))


@operator("format")
def fill_braces(text: str, *values: object) -> str:
    """Only {} is a field. Python's own format() would let a file read attributes."""
    first, *pieces = text.split("{}")
    if len(values) < len(pieces):
        raise ExecutionError(f"{text!r} has {len(pieces)} fields for {len(values)} values")
    return first + "".join(_spelled(v) + piece for v, piece in zip(values, pieces, strict=False))


@operator("percentFormat")
def fill_percents(text: str, *values: object) -> str:
    remaining = list(values[0] if len(values) == 1 and isinstance(values[0], tuple) else values)

    def field(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        value = remaining.pop(0)
        return _spelled(value) if match[0] == "%s" else str(match[0] % value)

    return re.sub("%[%sdieEfFc]", field, text)


@operator("prim::Print")
def show(*values: object) -> None:
    print(*map(_spelled, values))
