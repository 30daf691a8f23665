"""Text on a command line: as it is typed, in a file, or on standard input."""

import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from rushlight.cli import terminal
from rushlight.errors import InputError
from rushlight.format.program import Method, ProgramFile
from rushlight.tasks.labels import Labels
from rushlight.tasks.text import TextRecipe

STANDARD_INPUT = "-"

_ENCODING = "utf-8-sig"
_TABLES = (".csv", ".tsv", ".json", ".jsonl")
_LIKE_A_FILE = re.compile(r"(?!\w+://)\S+\.(txt|text|md|csv|tsv|jsonl?)", re.IGNORECASE)


class Media(NamedTuple):
    items: Sequence[str]
    query: str | None


def read_media(
    program: ProgramFile, method: Method, words: Sequence[str], query: str | None = None
) -> Media:
    """The paths of images as they are, or else a sentence for each word or line."""
    if (recipe := TextRecipe.find(program.assets)) is None:
        return Media(words, query)
    if [*words, query].count(STANDARD_INPUT) > 1:
        raise InputError("Standard input can be read only once. Give - once.")
    if query is None and len(words) > 1:
        if recipe.needs_pairs and len(words) == 2 and not any(map(_is_source, words)):
            return Media(words[1:], words[0])
        if not recipe.needs_pairs and _may_take_pairs(program, method):
            raise InputError(
                "This model may compare two texts, and its files do not say. To pair one text "
                "with each input, give it with --query. To run each alone, give them as the "
                "lines of one file."
            )
    items = [text for word in words for text in (_read_lines(word) if _is_source(word) else [word])]
    if query is not None and _is_source(query):
        query = read_text(query).strip()
    return Media(items, query)


def read_text(word: str) -> str:
    """The whole of the file or of standard input, if the word names one, or else the word."""
    if not _is_source(word):
        return word
    text = "".join(lines_of(word))
    if word != STANDARD_INPUT:
        terminal.note(f"{word}: {len(text)} characters")
    return text


def lines_of(source: str) -> Iterator[str]:
    """Each as it comes, and ending in a plain newline."""
    try:
        if source == STANDARD_INPUT:
            yield from map(_checked, _standard_input())
        else:
            with open(source, encoding=_ENCODING) as file:
                yield from map(_checked, file)
    except UnicodeError as error:
        raise InputError(f"Cannot read {_name(source)} as text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {_name(source)}: {error.strerror}.") from error


def _is_source(word: str) -> bool:
    """A misspelt name of a file counts, so that it is reported. A plain word may name a folder."""
    if os.path.isdir(word):
        return os.sep in word
    return word == STANDARD_INPUT or os.path.exists(word) or bool(_LIKE_A_FILE.fullmatch(word))


def _read_lines(source: str) -> list[str]:
    if Path(source).suffix.lower() in _TABLES and os.path.exists(source):
        raise InputError(
            f"{source} may have fields and a header. Give a file with one text on each line, or "
            "pipe this one to - to take its lines whole."
        )
    lines = [line.removesuffix("\n") for line in lines_of(source)]
    if not (texts := [line for line in lines if line.strip()]):
        raise InputError(f"There is no text in {_name(source)}. Give one on each line.")
    blanks = f", {len(lines) - len(texts)} blank and skipped" if texts != lines else ""
    terminal.note(f"{_name(source)}: {len(lines)} line{'s' * (len(lines) > 1)}{blanks}")
    return texts


def _standard_input() -> TextIO:
    if sys.stdin is None:
        raise InputError("Standard input is closed. Pipe some text to it.")
    if isinstance(sys.stdin, io.TextIOWrapper) and sys.stdin.encoding != _ENCODING:
        sys.stdin.reconfigure(encoding=_ENCODING, errors="strict", newline=None)
    return sys.stdin


def _checked(line: str) -> str:
    if "\0" in line:  # UTF-16 with no byte-order mark decodes, but to nonsense
        raise UnicodeError("a null character")
    return line


def _name(source: str) -> str:
    return "standard input" if source == STANDARD_INPUT else source


def _may_take_pairs(program: ProgramFile, method: Method) -> bool:
    labels = Labels.find(program.assets)
    return labels.suggest_pairs if labels else "start_logits" in method.result.keys
