"""Where a task's results go as they come: the terminal, or the files that -o names."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rushlight.cli import terminal
from rushlight.cli.arrays import Rows, write_arrays
from rushlight.cli.items import Item
from rushlight.errors import InputError
from rushlight.format.atomic import atomic_write
from rushlight.format.dtypes import Array
from rushlight.tasks.base import Task
from rushlight.tasks.display import as_json
from rushlight.tasks.media import SUFFIXES

Take: TypeAlias = Callable[[Item, Any], None]
"""Is given each input with its result, or with its InputError."""

_NAMES = "names"
_OF_RECORDS = (".json", ".jsonl")
_OF_SOME_TASK = (*SUFFIXES["image"], ".srt", ".vtt", ".txt")
_LONGEST_HEADING = 100


def holds_arrays(task: Task, path: Path) -> bool:
    """Whether it is a .npy, a .npz or a folder, as against a file of results."""
    suffix, known = path.suffix.lower(), (*task.RENDERS, *_OF_RECORDS)
    if suffix in _OF_SOME_TASK and suffix not in known and not path.is_dir():
        raise InputError(
            f"This file's task, {task.name}, writes no {suffix} file. Give -o one of "
            f"{', '.join(known)}, .npy, .npz or a folder."
        )
    return suffix not in known


def print_json(item: Item, result: object) -> None:
    is_error = isinstance(result, InputError)
    terminal.stream(as_json(_record(item, result) if is_error else result) + "\n")


def printer(task: Task, is_alone: bool) -> Take:
    def show(item: Item, result: object) -> None:
        if isinstance(result, InputError):
            return
        if not is_alone:
            is_line = task.TAKES == "text" and not os.path.isfile(item.name)
            terminal.say(str(item.value)[:_LONGEST_HEADING] if is_line else item.name, "bold")
        terminal.say("\n".join(task.describe(result)) or "Nothing was found.")

    return show


@contextmanager
def records(path: Path) -> Iterator[Take]:
    """A line for each input. In a .json file they are the entries of one list."""
    is_list = path.suffix.lower() == ".json"
    start, between, end = (b"[\n", b",\n", b"\n]\n") if is_list else (b"", b"\n", b"\n")
    with atomic_write(path) as file:

        def write(item: Item, result: object) -> None:
            file.write(between if file.tell() else start)
            file.write(as_json(_record(item, result)).encode())

        yield write
        file.write(end)


def renderer(task: Task, path: Path, is_alone: bool) -> Take:
    """With several inputs, cat.jpg makes out.png into out-cat.png."""
    taken: set[str] = set()
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")

    def write(item: Item, result: object) -> None:
        if isinstance(result, InputError):
            return
        stem = path.stem if is_alone else f"{path.stem}-{Path(item.name).stem}"
        stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
        own = path.with_stem(next(x for x in stems if x.casefold() not in taken))
        taken.add(own.stem.casefold())
        if own.exists() and os.path.exists(item.name) and own.samefile(item.name):
            raise InputError(f"{own} is the input, and would be overwritten. Choose another.")
        with atomic_write(own) as file:
            file.write(task.render(path.suffix.lower(), item.value, result))
        terminal.note(f"Wrote {own}.")

    return write


@contextmanager
def arrays(path: Path, pad_side: str) -> Iterator[Take]:
    """A row for each input that was answered, and its name: beside a .npy, or else as `names`."""
    columns: dict[str, Rows] = {}
    with ExitStack() as stack:
        folder = next(parent for parent in path.absolute().parents if parent.is_dir())
        names = stack.enter_context(Rows(folder))

        def add(item: Item, row: Mapping[str, Array] | InputError) -> None:
            if isinstance(row, InputError):
                return
            if not row:
                raise InputError(f"This model gives no arrays for {path}. Give -o a .jsonl file.")
            names.add(np.array(item.name))
            for key, array in row.items():
                if key not in columns:
                    columns[key] = stack.enter_context(Rows(folder, pad_side))
                columns[key].add(array)

        yield add
        if columns and path.suffix.lower() == ".npy":
            write_arrays(columns, path)
            write_arrays({_NAMES: names}, path.with_suffix(f".{_NAMES}.npy"))
        elif columns:
            write_arrays({**columns, _NAMES: names}, path)


def _record(item: Item, result: object) -> dict[str, object]:
    if isinstance(result, InputError):
        return {"input": item.name, "error": str(result)}
    return {"input": item.name, "result": result}
