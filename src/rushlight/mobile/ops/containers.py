"""Primitives on lists, tuples and dicts."""

import operator as python
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.mobile.ops.table import primitive
from rushlight.reference.ops.primitives import truth

Items = list[Any]
Dict = dict[Any, Any]

_KEYS = ("str", "int", "float", "bool")
_ELEMENTS = (*_KEYS, "Tensor")
_NUMBERS = ("int", "float", "bool")


def _each(pattern: str, kinds: Iterable[str]) -> list[str]:
    return [pattern.format(kind) for kind in kinds]


def _same(a: Any, b: Any) -> bool:
    return truth(np.asarray(a == b)) if isinstance(a, np.ndarray) else bool(a == b)


def _position(items: Sequence[Any], index: int) -> int:
    if not -len(items) <= index < len(items):
        raise ExecutionError(f"index {index} is out of range for {len(items)} items")
    return index


primitive("len.t", "len.str", "len.any", *_each("len.Dict_{}", _KEYS))(len)
primitive("list", "list.t", "copy.t", "Size")(lambda items: list(items))
primitive("add.t")(lambda a, b: [*a, *b])
primitive("mul.left_t")(lambda items, count: list(items) * count)
primitive("mul.right_")(lambda count, items: list(items) * count)
primitive("add_.t")(python.iadd)
primitive("mul_.t")(python.imul)
primitive("prim::rangelist")(lambda count: list(range(count)))

primitive(*_each("any.{}", _KEYS))(any)
primitive(*_each("all.{}", _NUMBERS))(all)
primitive("sum.int", "sum.bool")(lambda items: sum(items))
primitive("sum.float")(lambda items: sum(items, 0.0))
primitive(*_each("sorted.{}", (*_ELEMENTS, "any")))(lambda items: sorted(items))
primitive(*_each("prim::min.self_{}", _NUMBERS))(lambda items: min(items))
primitive(*_each("prim::max.self_{}", _NUMBERS))(lambda items: max(items))
primitive(*_each("prim::min.{}_list", _NUMBERS))(lambda a, b: min(list(a), list(b)))
primitive(*_each("prim::max.{}_list", _NUMBERS))(lambda a, b: max(list(a), list(b)))


@primitive("__getitem__.t", "__getitem__.str", "select.t", "prim::TupleIndex", "prim::StringIndex")
def item_at(items: Sequence[Any], index: int) -> Any:
    return items[_position(items, index)]


@primitive("prim::TupleUnpack")
def unpack(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return items


@primitive("_set_item.t")
def set_item_at(items: Items, index: int, value: Any) -> Items:
    items[_position(items, index)] = value
    return items


@primitive("slice.t")
def sublist(items: Items, start: int | None = None, end: int | None = None, step: int = 1) -> Items:
    return list(items[start:end:step])


@primitive("append.t")
def append(items: Items, value: Any) -> Items:
    items.append(value)
    return items


@primitive("extend.t")
def extend(items: Items, more: Items) -> None:
    items.extend(more)


@primitive("insert.t")
def insert(items: Items, index: int, value: Any) -> None:
    items.insert(index, value)


@primitive("pop.t")
def pop_at(items: Items, index: int = -1) -> Any:
    return items.pop(_position(items, index))


@primitive("Delete.t")
def delete_at(items: Items, index: int) -> None:
    pop_at(items, index)


@primitive("reverse.t")
def reverse(items: Items) -> None:
    items.reverse()


@primitive("clear.t", *_each("clear.{}", _KEYS))
def clear(container: Items | Dict) -> None:
    container.clear()


@primitive(*_each("sort.{}", (*_ELEMENTS, "any")))
def sort(items: Items, reverse: bool = False) -> None:
    items.sort(reverse=reverse)


@primitive(*_each("eq.{}_list", _ELEMENTS))
def are_equal(a: Items, b: Items) -> bool:
    return len(a) == len(b) and all(map(_same, a, b))


@primitive(*_each("ne.{}_list", _ELEMENTS))
def differ(a: Items, b: Items) -> bool:
    return not are_equal(a, b)


@primitive(*_each("count.{}", _ELEMENTS))
def count(items: Items, value: Any) -> int:
    return sum(_same(item, value) for item in items)


@primitive(*_each("index.list_{}", _ELEMENTS))
def index_of(items: Items, value: Any) -> int:
    for index, item in enumerate(items):
        if _same(item, value):
            return index
    raise ExecutionError(f"{value!r} is not in the list")


@primitive(*_each("remove.{}", _ELEMENTS))
def remove(items: Items, value: Any) -> None:
    del items[index_of(items, value)]


primitive(*_each("__contains__.{}_list", ("int", "float", "str")))(python.contains)
primitive(*_each("__contains__.{}", _KEYS))(python.contains)

primitive("dict")(lambda: {})  # noqa: PIE807 (the builtin has no signature to read)
for _pattern in ("dict.{}", "dict.Dict_{}", "copy.Dict_{}"):
    primitive(*_each(_pattern, _KEYS))(lambda source: dict(source))
primitive(*_each("keys.{}", _KEYS))(lambda table: list(table))
primitive(*_each("values.{}", _KEYS))(lambda table: list(table.values()))
primitive(*_each("items.{}", _KEYS))(lambda table: list(table.items()))
primitive(*_each("get.{}", _KEYS))(lambda table, key: table.get(key))
primitive(*_each("get.default_{}", _KEYS))(lambda table, key, default: table.get(key, default))
primitive(*_each("setdefault.{}", _KEYS))(lambda table, key, value: table.setdefault(key, value))
primitive(*_each("pop.Dict_default_{}", _KEYS))(lambda table, key, default: table.pop(key, default))


@primitive(*_each("__getitem__.Dict_{}", _KEYS))
def look_up(table: Dict, key: Any) -> Any:
    if key not in table:
        raise ExecutionError(f"the key {key!r} is not among {list(table)[:20]}")
    return table[key]


@primitive(*_each("_set_item.{}", _KEYS))
def assign(table: Dict, key: Any, value: Any) -> None:
    table[key] = value


@primitive(*_each("pop.Dict_{}", _KEYS))
def pop_key(table: Dict, key: Any) -> Any:
    look_up(table, key)
    return table.pop(key)


@primitive(*_each("Delete.Dict_{}", _KEYS))
def delete_key(table: Dict, key: Any) -> None:
    pop_key(table, key)


@primitive(*_each("popitem.{}", _KEYS))
def pop_first(table: Dict) -> Any:
    """Python takes the last item, and TorchScript the first."""
    if not table:
        raise ExecutionError("the dict is empty")
    key = next(iter(table))
    return key, table.pop(key)


@primitive(*_each("update.{}", _KEYS))
def update(table: Dict, more: Dict) -> None:
    """TorchScript keeps the value of a key that is there already."""
    for key, value in more.items():
        table.setdefault(key, value)
