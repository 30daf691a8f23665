"""Remembers sums and comparisons of symbolic sizes, of which each new tensor needs dozens."""

from collections.abc import Callable
from typing import Any, TypeAlias
from unittest.mock import patch

from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.sym_node import SymNode

from rushlight.compiler.frontend.stand_ins.replacing import Replacements

_Operation: TypeAlias = Callable[[SymNode, SymNode], SymNode]

_OPERATIONS = "add sub mul int_floordiv sym_max sym_min eq ne lt le gt ge".split()
"""Unlike a remainder, these make the same expression whatever is known of its symbols."""
_MOST_KNOWN = 1 << 15
_KNOWN: dict[object, tuple[Any, ...]] = {}


def replacements() -> Replacements:
    for name in _OPERATIONS:
        if original := getattr(SymNode, f"_{name}", None):
            yield patch.object(SymNode, f"_{name}", _remembering(name, original))


def _remembering(name: str, original: _Operation) -> _Operation:
    def operate(a: SymNode, b: SymNode) -> SymNode:
        if a.pytype is not int or b.pytype is not int or a.fx_node or get_proxy_mode():
            return original(a, b)
        key = name, a.expr, a.hint, a._optimized_summation, b.expr, b.hint, b._optimized_summation
        if known := _KNOWN.get(key):
            expr, kind, hint, is_sorted = known
            # A tracer tells sizes apart by their nodes, so each must be new.
            return SymNode(expr, a.shape_env, kind, hint, optimized_summation=is_sorted)
        made = original(a, b)
        if len(_KNOWN) >= _MOST_KNOWN:
            _KNOWN.clear()
        if a.hint is not None and b.hint is not None:
            _KNOWN[key] = made._expr, made.pytype, made.hint, made._optimized_summation
        return made

    return operate
