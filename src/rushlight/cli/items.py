"""The images, recordings or texts that a command line names, each read only when it is wanted."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from rushlight.cli import terminal
from rushlight.cli.texts import STANDARD_INPUT, is_source, lines_of, name_of, read_text
from rushlight.errors import InputError
from rushlight.runtime.model import Model
from rushlight.tasks.base import forward_of
from rushlight.tasks.labels import Labels
from rushlight.tasks.media import SUFFIXES, Medium, files_in
from rushlight.tasks.text import TextRecipe

_TABLES = (".csv", ".tsv", ".json", ".jsonl")
_NAMES_SHOWN = 3


class Item(NamedTuple):
    name: str
    """A path, a path and the number of a line, or a text as it was typed."""
    value: object
    """What a task takes, or the InputError that reading it gave."""

    def read(self) -> object:
        if isinstance(self.value, InputError):
            raise self.value
        return self.value


class Items(NamedTuple):
    each: Iterable[Item]
    total: int | None
    """Unknown if some are still to come through a pipe."""


def read_items(medium: Medium, words: Sequence[str], are_whole: bool = False) -> Items:
    """A text file holds a document on each line, unless `are_whole` or it is in a folder."""
    parts = [_items_of(medium, word, are_whole) for word in words]
    totals = [part.total for part in parts if part.total is not None]
    total = sum(totals) if len(totals) == len(parts) else None
    return Items(chain.from_iterable(part.each for part in parts), total)


def with_query(
    model: Model, words: Sequence[str], query: str | None
) -> tuple[Sequence[str], str | None]:
    """The inputs, and the text that is paired with each. A reranker's two texts are one pair."""
    if [*words, query].count(STANDARD_INPUT) > 1:
        raise InputError("Standard input can be read only once. Give - once.")
    if query is not None:
        return words, read_text(query).strip() if is_source(query) else query
    if len(words) > 1 and (recipe := TextRecipe.find(model.program.assets)):
        if recipe.needs_pairs and len(words) == 2 and not any(map(is_source, words)):
            return words[1:], words[0]
        if not recipe.needs_pairs and _may_take_pairs(model):
            raise InputError(
                "This model may compare two texts, and its files do not say. To pair one text "
                "with each input, give it with --query. To run each alone, give them as the "
                "lines of one file."
            )
    return words, None


def _items_of(medium: Medium, word: str, are_whole: bool) -> Items:
    try:
        if medium == "text" and not is_source(word):
            if os.path.isdir(word):
                terminal.warn(f"{word} is taken as a text. For the folder, write {word}{os.sep}.")
            return Items([Item(word, word)], 1)
        if os.path.isdir(word):
            paths = _paths_in(Path(word), medium)
            return Items((_file(medium, path) for path in paths), len(paths))
        if medium == "text" and not are_whole:
            return _lines(word)
        return Items((_file(medium, source) for source in [word]), 1)
    except InputError as error:
        return Items([Item(name_of(word), error)], 1)


def _paths_in(folder: Path, medium: Medium) -> list[str]:
    wanted: list[str] = []
    others: list[str] = []
    for path in files_in(folder):
        (wanted if path.suffix.lower() in SUFFIXES[medium] else others).append(str(path))
    if not wanted:
        raise InputError(f"The folder {folder} has no file of {', '.join(SUFFIXES[medium])}.")
    if others:
        more = f" and {len(others) - _NAMES_SHOWN} more" * (len(others) > _NAMES_SHOWN)
        names = ", ".join(others[:_NAMES_SHOWN])
        terminal.warn(f"Skipped what is not named like a file of {medium}: {names}{more}.")
    return wanted


def _file(medium: Medium, source: str) -> Item:
    name = name_of(source)
    try:
        if medium != "text":
            return Item(name, sys.stdin.buffer.read() if source == STANDARD_INPUT else source)
        if text := "".join(lines_of(source)).strip():
            return Item(name, text)
        raise InputError(f"There is no text in {name}.")
    except InputError as error:
        return Item(name, error)


def _lines(source: str) -> Items:
    if Path(source).suffix.lower() in _TABLES and os.path.exists(source):
        raise InputError(
            f"{source} may have fields and a header. Give a file with one text on each line, or "
            "pipe this one to - to take its lines whole."
        )
    is_rereadable = source != STANDARD_INPUT and os.path.isfile(source)
    total = sum(bool(line.strip()) for line in lines_of(source)) if is_rereadable else None
    return Items(_each_line(source), total)


def _each_line(source: str) -> Iterator[Item]:
    name, count, number = name_of(source), 0, 0
    try:
        for number, line in enumerate(lines_of(source), 1):
            if line.strip():
                count += 1
                yield Item(f"{name}:{number}", line.removesuffix("\n"))
        if not count:
            raise InputError(f"There is no text in {name}. Give one on each line.")
    except InputError as error:
        yield Item(name, error)
    else:
        blanks = f", {number - count} blank and skipped" * (count < number)
        terminal.note(f"{name}: {number} line{'s' * (number > 1)}{blanks}")


def _may_take_pairs(model: Model) -> bool:
    labels = Labels.find(model.program.assets)
    return labels.suggest_pairs if labels else "start_logits" in forward_of(model).result.keys
