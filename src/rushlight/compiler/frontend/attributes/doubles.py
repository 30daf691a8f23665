"""Objects that take an attribute's place for one call."""

from collections.abc import Iterator, MutableMapping
from typing import Any, NoReturn

from torch.utils import _pytree as pytree

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_ABSORBED = [
    *(f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r")),
    *(f"__{name}__" for name in "lt le gt ge eq ne neg abs invert call getitem setitem".split()),
]
_DECIDING = [f"__{x}__" for x in "bool len iter contains index int float hash array".split()]


class Tripwire:
    """Whatever is computed from it is itself. It trips where its value would decide something.

    If a call neither trips it nor returns it, the attribute is only a record, such as a count.
    """

    is_tripped = False

    def _absorb(self, *_: Any, **__: Any) -> "Tripwire":
        return self

    def _trip(self, *_: Any, **__: Any) -> NoReturn:
        self.is_tripped = True
        raise TypeError("the attribute is read")

    def __getattr__(self, name: str) -> "Tripwire":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        wire = next(x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, cls))
        name = func.__name__
        is_in_place = name.endswith("_") != name.startswith("__") or name.startswith("__i")
        if is_in_place or name == "__setitem__" or "out" in (kwargs or {}):
            wire._trip()
        return wire


for _name in (*_ABSORBED, *_DECIDING):
    setattr(Tripwire, _name, Tripwire._trip if _name in _DECIDING else Tripwire._absorb)


class SymbolicDict(MutableMapping[Any, Any]):
    """Its keys may hold symbolic sizes, which have no hash."""

    def __init__(self) -> None:
        self._items: dict[str, tuple[Any, Any]] = {}

    def __getitem__(self, key: Any) -> Any:
        return self._items[repr(key)][1]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._items[repr(key)] = key, value

    def __delitem__(self, key: Any) -> None:
        del self._items[repr(key)]

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in self._items.values())

    def __len__(self) -> int:
        return len(self._items)
