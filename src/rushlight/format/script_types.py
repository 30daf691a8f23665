"""Reads the types that bytecode names, which are written as in TorchScript."""

import re

from rushlight.format.container import Malformed
from rushlight.format.program import ScriptType

_MAX_NESTING = 50
_TOKEN = re.compile(r"[\[\],]|[^\[\],\s]+")


def parse_type(text: str) -> ScriptType:
    """Reads "Dict[str, List[int]]", or "__torch__.Pair[NamedTuple, [[a, int], [b, Tensor]]]"."""
    tokens = _TOKEN.findall(text)[::-1]

    def accept(token: str) -> bool:
        return tokens[-1:] == [token] and bool(tokens.pop())

    def read(depth: int) -> ScriptType:
        """A name, a bracketed list, or both."""
        if not tokens or depth > _MAX_NESTING:
            raise Malformed(f"the type {text[:200]!r} cannot be read")
        name = "" if tokens[-1] in ("[", "]", ",") else tokens.pop()
        parts = []
        if accept("["):
            while not accept("]"):
                parts.append(read(depth + 1))
                accept(",")
        if [part.name for part in parts] == ["NamedTuple", ""]:
            pairs = [pair.arguments for pair in parts[1].arguments]
            if any(len(pair) != 2 for pair in pairs):
                raise Malformed(f"the fields of {name!r} cannot be read")
            return ScriptType(name, tuple(p[1] for p in pairs), tuple(p[0].name for p in pairs))
        return ScriptType(name, tuple(part for part in parts if part.name != "()"))

    parsed = read(0)
    if tokens or not parsed.name:
        raise Malformed(f"the type {text[:200]!r} cannot be read")
    return parsed
