"""The core's task functions, each with its options as keywords.

The core's table is written from these, and so are the flags of `run` and what rushlight_task
tells a binding. A function that is an option, such as `progress`, is Python's alone.
"""

from collections.abc import Callable, Iterator
from types import UnionType
from typing import Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from rushlight.tasks.media import Medium

_F = TypeVar("_F", bound=Callable[..., None])


class Signature(NamedTuple):
    takes: Medium
    function: Callable[..., None]


SIGNATURES: dict[str, Signature] = {}
"""By the keys of table.py. Any other key is a question that only Python may ask."""


def _answers(takes: Medium, *keys: str) -> Callable[[_F], _F]:
    def declare(function: _F) -> _F:
        SIGNATURES.update(dict.fromkeys(keys, Signature(takes, function)))
        return function

    return declare


def kinds_of(annotation: object) -> Iterator[object]:
    """Each type that an option allows, and each literal word."""
    if get_origin(annotation) in (Union, UnionType, Literal):
        for part in get_args(annotation):
            yield from kinds_of(part)
    else:
        yield annotation


# Text


# Images


# Sound


# Text to text
