"""TorchScript's operators: its own, and then those that it shares with compiled graphs."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from rushlight.reference.ops.registry import OPERATORS, Table, qualified


class _ScriptTable(Table):
    def __init__(self) -> None:
        self.families: dict[str, str] = {}
        """The module that registered each name."""

    def load(self, family: str) -> None:
        import_module(f"{__package__}.{family}")
        self.families |= dict.fromkeys(self.keys() - self.families.keys(), family)


SCRIPT_OPERATORS = _ScriptTable()
"""A name that is in OPERATORS too has another meaning here, usually in what it aliases."""

operator = SCRIPT_OPERATORS.operator
primitive = SCRIPT_OPERATORS.primitive

# It counts elements in row-major order, where TorchScript counts them in the storage.
_ONLY_FOR_GRAPHS = "aten::as_strided_scatter"


def find(name: str) -> Callable[..., Any] | None:
    """The implementation that a PyTorch Mobile file means by a qualified name."""
    if name == _ONLY_FOR_GRAPHS or name.startswith("rushlight::"):
        return None
    return SCRIPT_OPERATORS.get(name) or OPERATORS.get(name)


def aten(name: str) -> Callable[..., Any]:
    """An operator that is registered already."""
    found = find(qualified(name))
    if found is None:
        raise KeyError(name)
    return found
