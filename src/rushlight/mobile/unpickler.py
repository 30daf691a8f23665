"""Reads the subset of pickle that TorchScript writes.

Nothing is imported or looked up by a name from the file. A global is a pair of strings, and what a
call of it means is for the caller's table to say.
"""

import pickletools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from rushlight.format.container import Malformed

MAX_DEPTH = 200
MAX_VALUES = 1 << 23
"""With each shared value counted as often as it is reached, so that any walk over them ends."""

_LITERALS = frozenset(
    {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "BINUNICODE8"}
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(frozen=True)
class Global:
    name: str
    """With its module, such as "torch.FloatStorage"."""


class Meanings(Protocol):
    def check_global(self, name: str) -> None: ...
    def call(self, name: str, arguments: tuple[object, ...]) -> object: ...
    def build(self, class_name: str, state: Any) -> object: ...
    def persistent(self, identifier: tuple[object, ...]) -> object: ...


@dataclass(eq=False, slots=True)
class _Item:
    """A value, with the measures of all that it holds."""

    value: Any
    depth: int = 0
    size: int = 1
    is_held: bool = False
    """Once it is inside another value it may not change, which rules out cycles."""
    is_unbuilt: bool = False

    def hold(self, parts: Iterable["_Item"]) -> list[object]:
        values = []
        for part in parts:
            if part.is_unbuilt:
                raise Malformed("an object is used before it has its state")
            part.is_held = True
            self.depth, self.size = max(self.depth, part.depth + 1), self.size + part.size
            values.append(part.value)
        if self.is_held:
            raise Malformed("a value changes after it is used, or holds itself")
        if self.depth > MAX_DEPTH or self.size > MAX_VALUES:
            raise Malformed("its values nest too deeply, or are too many")
        return values


def unpickle(data: bytes, meanings: Meanings, record: str) -> Any:
    machine = _Machine(meanings)
    try:
        for opcode, argument, _ in pickletools.genops(data):
            machine.step(opcode.name, argument)
        ((value,),) = [_Item(None).hold(frame) for frame in machine.frames]
    except Malformed as problem:
        raise Malformed(f"in {record}, {problem}") from problem
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        raise Malformed(f"{record} is not a pickle that TorchScript wrote") from error
    return value


class _Machine:
    def __init__(self, meanings: Meanings) -> None:
        self._meanings = meanings
        self._memo: dict[int, _Item] = {}
        self.frames: list[list[_Item]] = [[]]
        """The stack, cut at each mark."""

    def step(self, opcode: str, argument: Any) -> None:
        stack, meanings = self.frames[-1], self._meanings
        if opcode in _LITERALS:
            stack.append(_Item(argument))
        elif opcode in ("BINGET", "LONG_BINGET"):
            stack.append(self._memo[argument])
        elif opcode in ("BINPUT", "LONG_BINPUT"):
            self._memo[argument] = stack[-1]
        elif opcode in _TUPLE_LENGTHS:
            self._make(self._pop(_TUPLE_LENGTHS[opcode]), lambda *values: values)
        elif opcode in _CONSTANTS:
            stack.append(_Item(_CONSTANTS[opcode]))
        elif opcode == "MARK":
            self.frames.append([])
        elif opcode == "TUPLE":
            self._make(self.frames.pop(), lambda *values: values)
        elif opcode in ("EMPTY_LIST", "EMPTY_DICT"):
            stack.append(_Item([] if opcode == "EMPTY_LIST" else {}))
        elif opcode in ("APPEND", "APPENDS"):
            target, values = self._fill(self._pop(1) if opcode == "APPEND" else self.frames.pop())
            list.extend(target, values)
        elif opcode in ("SETITEM", "SETITEMS"):
            target, values = self._fill(self._pop(2) if opcode == "SETITEM" else self.frames.pop())
            dict.update(target, zip(values[::2], values[1::2], strict=True))
        elif opcode == "GLOBAL":
            name = argument.replace(" ", ".", 1)
            meanings.check_global(name)
            stack.append(_Item(Global(name)))
        elif opcode == "REDUCE":
            self._make(self._pop(2), lambda callee, given: meanings.call(_name(callee), given))
        elif opcode == "BINPERSID":
            self._make(self._pop(1), meanings.persistent)
        elif opcode == "NEWOBJ":
            kind, _ = self._pop(2)
            stack.append(_Item(kind.value, is_unbuilt=True))
        elif opcode == "BUILD":
            kind, (state,) = self._fill(self._pop(1))
            stack[-1].value, stack[-1].is_unbuilt = meanings.build(_name(kind), state), False
        elif opcode not in ("PROTO", "STOP"):
            raise Malformed(f"there is the opcode {opcode}, which TorchScript never writes")

    def _pop(self, count: int) -> list[_Item]:
        return [self.frames[-1].pop() for _ in range(count)][::-1]

    def _make(self, parts: list[_Item], make: Callable[..., object]) -> None:
        item = _Item(None)
        item.value = make(*item.hold(parts))
        item.is_held = True  # it may be one of its own parts, as a list with a type tag is
        self.frames[-1].append(item)

    def _fill(self, parts: list[_Item]) -> tuple[Any, list[object]]:
        target = self.frames[-1][-1]
        return target.value, target.hold(parts)


def _name(value: object) -> str:
    if not isinstance(value, Global):
        raise Malformed("something that is not a class or a function is called")
    return value.name
