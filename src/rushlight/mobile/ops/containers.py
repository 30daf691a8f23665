"""Primitives on lists, tuples and dicts."""

import operator as python
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops.primitives import truth

Key = TypeVar("Key")
Item = TypeVar("Item")

_KEYS = ("str", "int", "float", "bool")
_ELEMENTS = (*_KEYS, "Tensor")
_NUMBERS = ("int", "float", "bool")


def _each(pattern: str, kinds: Iterable[str]) -> list[str]:
    return [pattern.format(kind) for kind in kinds]


def _same(a: object, b: object) -> bool:
    return truth(np.asarray(a == b)) if isinstance(a, np.ndarray) else bool(a == b)


def _position(items: Sequence[object], index: int) -> int:
    if not -len(items) <= index < len(items):
        raise ExecutionError(f"index {index} is out of range for {len(items)} items")
    return index


operator("len.t", "len.str", "len.any", *_each("len.Dict_{}", _KEYS))(len)
operator("list", "list.t", "copy.t", "Size")(lambda items: list(items))
operator("add.t")(lambda a, b: [*a, *b])
operator("mul.left_t")(lambda items, count: list(items) * count)
operator("mul.right_")(lambda count, items: list(items) * count)
operator("add_.t")(python.iadd)
operator("mul_.t")(python.imul)
operator("prim::rangelist")(lambda count: list(range(count)))
operator("slice.t")(lambda items, start=None, end=None, step=1: list(items[start:end:step]))

operator("extend.t", results=0)(list.extend)
operator("insert.t", results=0)(list.insert)
operator("reverse.t", results=0)(list.reverse)
operator("clear.t", *_each("clear.{}", _KEYS), results=0)(lambda container: container.clear())
operator(*_each("sort.{}", (*_ELEMENTS, "any")), results=0)(
    lambda items, reverse=False: items.sort(reverse=reverse)
)

operator(*_each("any.{}", _KEYS))(any)
operator(*_each("all.{}", _NUMBERS))(all)
operator("sum.int", "sum.bool")(lambda items: sum(items))
operator("sum.float")(lambda items: sum(items, 0.0))
operator(*_each("sorted.{}", (*_ELEMENTS, "any")))(lambda items: sorted(items))
operator(*_each("prim::min.self_{}", _NUMBERS))(lambda items: min(items))
operator(*_each("prim::max.self_{}", _NUMBERS))(lambda items: max(items))
operator(*_each("prim::min.{}_list", _NUMBERS))(lambda a, b: min(list(a), list(b)))
operator(*_each("prim::max.{}_list", _NUMBERS))(lambda a, b: max(list(a), list(b)))


@operator("__getitem__.t", "__getitem__.str", "select.t", "prim::TupleIndex", "prim::StringIndex")
def item_at(items: Sequence[Item], index: int) -> Item:
    return items[_position(items, index)]


@operator("prim::TupleUnpack")
def unpack(items: tuple[Item, ...]) -> tuple[Item, ...]:
    return items


@operator("_set_item.t")
def set_item_at(items: list[Item], index: int, value: Item) -> list[Item]:
    items[_position(items, index)] = value
    return items


@operator("append.t")
def append(items: list[Item], value: Item) -> list[Item]:
    items.append(value)
    return items


@operator("pop.t")
@operator("Delete.t", results=0)
def pop_at(items: list[Item], index: int = -1) -> Item:
    return items.pop(_position(items, index))


@operator(*_each("eq.{}_list", _ELEMENTS))
def are_equal(a: list[Item], b: list[Item]) -> bool:
    return len(a) == len(b) and all(map(_same, a, b))


@operator(*_each("index.list_{}", _ELEMENTS))
def index_of(items: list[Item], value: Item) -> int:
    for index, item in enumerate(items):
        if _same(item, value):
            return index
    raise ExecutionError(f"{value!r} is not in the list")


operator(*_each("ne.{}_list", _ELEMENTS))(lambda a, b: not are_equal(a, b))
operator(*_each("count.{}", _ELEMENTS))(lambda items, x: sum(_same(item, x) for item in items))
operator(*_each("remove.{}", _ELEMENTS), results=0)(lambda items, x: items.pop(index_of(items, x)))
operator(*_each("__contains__.{}_list", ("int", "float", "str")))(python.contains)
operator(*_each("__contains__.{}", _KEYS))(python.contains)

operator("dict")(lambda: {})  # noqa: PIE807 (the builtin has no signature to read)
for _pattern in ("dict.{}", "dict.Dict_{}", "copy.Dict_{}"):
    operator(*_each(_pattern, _KEYS))(lambda source: dict(source))
operator(*_each("keys.{}", _KEYS))(lambda table: list(table))
operator(*_each("values.{}", _KEYS))(lambda table: list(table.values()))
operator(*_each("items.{}", _KEYS))(lambda table: list(table.items()))
operator(*_each("get.{}", _KEYS))(lambda table, key: table.get(key))
operator(*_each("get.default_{}", _KEYS))(lambda table, key, default: table.get(key, default))
operator(*_each("setdefault.{}", _KEYS))(lambda table, key, value: table.setdefault(key, value))
operator(*_each("pop.Dict_default_{}", _KEYS))(lambda table, key, default: table.pop(key, default))
operator(*_each("_set_item.{}", _KEYS), results=0)(python.setitem)


@operator(*_each("__getitem__.Dict_{}", _KEYS))
def look_up(table: dict[Key, Item], key: Key) -> Item:
    if key not in table:
        raise ExecutionError(f"the key {key!r} is not among {list(table)[:20]}")
    return table[key]


@operator(*_each("pop.Dict_{}", _KEYS))
@operator(*_each("Delete.Dict_{}", _KEYS), results=0)
def pop_key(table: dict[Key, Item], key: Key) -> Item:
    look_up(table, key)
    return table.pop(key)


@operator(*_each("popitem.{}", _KEYS), results=1)
def pop_first(table: dict[Key, Item]) -> tuple[Key, Item]:
    """Python takes the last item, and TorchScript the first."""
    if not table:
        raise ExecutionError("the dict is empty")
    key = next(iter(table))
    return key, table.pop(key)


@operator(*_each("update.{}", _KEYS))
def update(table: dict[Key, Item], more: dict[Key, Item]) -> None:
    """TorchScript keeps the value of a key that is there already."""
    for key, value in more.items():
        table.setdefault(key, value)
