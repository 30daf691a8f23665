"""Turns the words of a command line into a method's arguments."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import typer

from rushlight.cli.arrays import SUFFIXES, read_arrays
from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.format.program import Method, Tree, TreeKind
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task, forward_of
from rushlight.tasks.predict import find_task
from rushlight.tasks.refusals import NoMedia, NoTask

_OPTION = re.compile(r"--?[A-Za-z][\w-]*(=.*)?")
_NAMED = re.compile(r"([A-Za-z_][\w.]*)=(.+)", re.DOTALL)
_UNNAMED_MEMBER = re.compile(r"(arr_)?\d+")
_LEAVES = (TreeKind.TENSOR, TreeKind.SIZE, TreeKind.CONSTANT)


Value: TypeAlias = Array | float


@dataclass
class Values:
    positional: list[Value] = field(default_factory=list)
    named: dict[str, Value] = field(default_factory=dict)

    def add(self, name: str | None, value: Value) -> None:
        if name is None:
            self.positional.append(value)
        elif name in self.named:
            raise InputError(f"The input {name} is given twice.")
        else:
            self.named[name] = value


def task_for(model: Model, method: str, words: Sequence[str]) -> Task | None:
    """The file's task, if the words are its raw inputs, as against arrays and numbers."""
    arrays = [word.lower().endswith(SUFFIXES) for word in words]
    if words and not any(arrays):
        NoMedia.enforce(model.program.assets)
    task = None if all(arrays) else find_task(model)
    for word in words:
        is_for_task = task and word.startswith("--") and not any(arrays)
        if _OPTION.fullmatch(word) and _number(word) is None and not is_for_task:
            raise typer.BadParameter(f"there is no option {word}")
    if task is None:
        if words and not any(arrays):
            NoTask.enforce(model.program.assets)
        return None
    if method != forward_of(model).name:
        return None
    if any(arrays):
        raise InputError(f"Give either arrays or {task.TAKES}, and not both.")
    return task


def read_values(words: Sequence[str]) -> Values:
    values = Values()
    for word in words:
        named = None if os.path.isfile(word) else _NAMED.fullmatch(word)
        name, text = named.groups() if named else (None, word)
        value = _read_value(text)
        if not isinstance(value, dict):
            values.add(name, value)
        elif name is not None and len(value) == 1:
            values.add(name, *value.values())
        else:
            for key, array in value.items():
                is_unnamed = name is None and _UNNAMED_MEMBER.fullmatch(key)
                values.add(None if is_unnamed else f"{name}.{key}" if name else key, array)
    return values


def _read_value(text: str) -> Value | dict[str, Array]:
    if text.lower().endswith(SUFFIXES):
        return read_arrays(Path(text))
    if (number := _number(text)) is None:
        raise InputError(
            f"{text!r} is not a .npy file, a .npz file or a number. Only a file with a task takes "
            "images, recordings or texts, and only without --method."
        )
    return number


def _number(text: str) -> bool | int | float | None:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return None


def leaves(tree: Tree, name: str = "") -> Iterator[tuple[str, Tree]]:
    """Each argument, or each part of a nested one, under a name such as "state.0"."""
    if tree.kind in _LEAVES:
        yield name, tree
    for part, child in _children(tree, name):
        yield from leaves(child, part)


def _children(tree: Tree, name: str) -> Iterator[tuple[str, Tree]]:
    for key, child in zip(tree.keys or range(len(tree.children)), tree.children, strict=True):
        yield (f"{name}.{key}" if name else str(key)), child


def as_call(method: Method | None, values: Values) -> tuple[Sequence[object], dict[str, Value]]:
    """A .ptl file's method has no description here, and checks its own arguments."""
    return (_bind(method, values), {}) if method else (values.positional, values.named)


def _bind(method: Method, values: Values) -> list[object]:
    """The method's positional arguments. One that was fixed at compile time may be left out."""
    slots = dict(leaves(method.arguments))
    needed = [name for name, leaf in slots.items() if leaf.kind != TreeKind.CONSTANT]
    takes = f"{method.name} takes {', '.join(needed) or 'no inputs'}."
    if unknown := [name for name in values.named if name not in slots]:
        raise InputError(f"There is no input {unknown[0]}: {takes}")
    given = dict(values.named)
    free = [name for name in slots if name not in given]
    for value in values.positional:
        while free and not _can_fill(slots[free[0]], value):
            del free[0]
        if not free:
            raise InputError(f"There are too many inputs: {takes}")
        given[free.pop(0)] = value
    if missing := [name for name in needed if name not in given]:
        raise InputError(f"No value is given for {', '.join(missing)}: {takes}")
    return [_build(child, name, given) for name, child in _children(method.arguments, "")]


def _can_fill(leaf: Tree, value: Value) -> bool:
    numbers = isinstance(value, int | float) and isinstance(leaf.value, int | float)
    return leaf.kind != TreeKind.CONSTANT or numbers


def _build(tree: Tree, name: str, given: Mapping[str, Value]) -> object:
    if tree.kind in _LEAVES:
        return given.get(name, tree.value)
    parts = [_build(child, part, given) for part, child in _children(tree, name)]
    if tree.kind == TreeKind.DICT:
        return dict(zip(tree.keys, parts, strict=True))
    return parts if tree.kind == TreeKind.LIST else tuple(parts)
