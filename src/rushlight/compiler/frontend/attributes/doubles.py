"""Objects that take an attribute's place for one call."""

from collections.abc import Callable, Container, Iterator, MutableMapping
from typing import NoReturn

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

    def _absorb(self, *_: object, **__: object) -> "Tripwire":
        return self

    def _trip(self, *_: object, **__: object) -> NoReturn:
        self.is_tripped = True
        raise TypeError("the attribute is read")

    def __getattr__(self, name: str) -> "Tripwire":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., object], _: object, args: object = (), kwargs: Container[str] = ()
    ) -> "Tripwire":
        wire = next(x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, cls))
        name = func.__name__
        is_in_place = name.endswith("_") != name.startswith("__") or name.startswith("__i")
        if is_in_place or name == "__setitem__" or "out" in (kwargs or {}):
            wire._trip()
        return wire


for _name in (*_ABSORBED, *_DECIDING):
    setattr(Tripwire, _name, Tripwire._trip if _name in _DECIDING else Tripwire._absorb)


class SymbolicDict(MutableMapping[object, object]):
    """Its keys may hold symbolic sizes, which have no hash."""

    def __init__(self) -> None:
        self._items: dict[str, tuple[object, object]] = {}

    def __getitem__(self, key: object) -> object:
        return self._items[repr(key)][1]

    def __setitem__(self, key: object, value: object) -> None:
        self._items[repr(key)] = key, value

    def __delitem__(self, key: object) -> None:
        del self._items[repr(key)]

    def __iter__(self) -> Iterator[object]:
        return (key for key, _ in self._items.values())

    def __len__(self) -> int:
        return len(self._items)
