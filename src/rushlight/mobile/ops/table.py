"""TorchScript's operators: its own, and then those that it shares with compiled graphs."""

from collections.abc import Callable
from importlib import import_module

from rushlight.reference.ops.registry import OPERATORS, Implementation, Registered, Table, qualified

SCRIPT_OPERATORS = Table()
"""A name that is in OPERATORS too has another meaning here, usually in what it aliases."""
FAMILIES: dict[str, str] = {}
"""The module that registered each name."""
RESULT_COUNTS: dict[str, int] = {}

# It counts elements in row-major order, where TorchScript counts them in the storage.
_ONLY_FOR_GRAPHS = "aten::as_strided_scatter"


def load(family: str) -> None:
    import_module(f"{__package__}.{family}")
    FAMILIES.update(dict.fromkeys(SCRIPT_OPERATORS.keys() - FAMILIES.keys(), family))


def operator(*names: str, results: int | None = None) -> Callable[[Registered], Registered]:
    """Registers a function. `results` is their count, where its annotation does not give that."""
    if results is not None:
        RESULT_COUNTS.update(dict.fromkeys(map(qualified, names), results))
    return SCRIPT_OPERATORS.primitive(*names)


def find(name: str) -> Implementation | None:
    """The implementation that a PyTorch Mobile file means by a qualified name."""
    if name == _ONLY_FOR_GRAPHS or name.startswith("rushlight::"):
        return None
    return SCRIPT_OPERATORS.get(name) or OPERATORS.get(name)


def aten(name: str) -> Implementation:
    """An operator that is registered already."""
    found = find(qualified(name))
    if found is None:
        raise KeyError(name)
    return found
