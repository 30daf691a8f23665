"""Text on a command line: as it is typed, in a file, or on standard input."""

import io
import os
import re
import sys
from collections.abc import Iterator
from typing import TextIO

from rushlight.cli import terminal
from rushlight.errors import InputError

STANDARD_INPUT = "-"

_ENCODING = "utf-8-sig"
_LIKE_A_FILE = re.compile(r"(?!\w+://)\S+(\.(txt|text|md|rst|csv|tsv|jsonl?)|\w/)", re.IGNORECASE)


def read_text(word: str) -> str:
    """The whole of the file or of standard input, if the word names one, or else the word."""
    if not is_source(word):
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
        raise InputError(f"Cannot read {name_of(source)} as text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name_of(source)}: {error.strerror}.") from error


def is_source(word: str) -> bool:
    """A misspelt file or folder/ counts, so that it is reported. A plain word may name a folder."""
    if os.path.isdir(word):
        return os.sep in word
    return word == STANDARD_INPUT or os.path.exists(word) or bool(_LIKE_A_FILE.fullmatch(word))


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


def name_of(source: str) -> str:
    return "standard input" if source == STANDARD_INPUT else source
