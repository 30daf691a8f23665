"""Which of its operands a TorchScript operator may write to, and which its result may share."""

import re

from rushlight.mobile.ops.table import FAMILIES

_NONE, _FIRST, _LAST, _ALL = slice(0), slice(1), slice(-1, None), slice(None)
_IN_PLACE = re.compile(r".*[^_]_|__i(and|or|xor)__")
_EDITS = {"Delete", "clear", "pop", "popitem", "remove", "reverse", "sort"}
_INSERTIONS = {"_set_item", "append", "extend", "insert", "setdefault", "update"}
_OTHER_VIEWS = re.compile(r"view|permute|expand|slice|select|diagonal|unfold|dequantize|.*dropout")


def written_operands(name: str) -> slice:
    base, overload = split_name(name)
    if is_structural(name) and base in _EDITS | _INSERTIONS:
        return _FIRST
    if overload in ("out", "out_mode"):
        return _LAST
    return _FIRST if _IN_PLACE.fullmatch(base) else _NONE


def aliased_operands(name: str) -> slice:
    if is_structural(name):
        return _ALL
    is_view = FAMILIES.get(name) in ("properties", "views")
    return _FIRST if is_view or _OTHER_VIEWS.fullmatch(split_name(name)[0]) else _NONE


def is_insertion(name: str) -> bool:
    """Whether it puts its other operands into the list or dict that is its first."""
    return is_structural(name) and split_name(name)[0] in _INSERTIONS


def is_structural(name: str) -> bool:
    """Whether it works on lists, tuples, dicts and objects, whatever they hold."""
    return FAMILIES.get(name) in ("containers", "control")


def split_name(name: str) -> tuple[str, str]:
    """Such as ("add", "Tensor")."""
    base, _, overload = name.partition("::")[2].partition(".")
    return base, overload
