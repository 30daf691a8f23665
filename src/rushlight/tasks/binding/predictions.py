"""Asks the core's task functions, with Python's objects for their inputs, options and results."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from rushlight.errors import InputError
from rushlight.runtime.c_tensors import Tensors
from rushlight.runtime.library import ffi, open_core
from rushlight.runtime.model import Model
from rushlight.tasks.binding.jobs import Job, Session
from rushlight.tasks.binding.values import Value, from_value, utf8
from rushlight.tasks.options import OptionError, UnfitError
from rushlight.tasks.text import TruncationWarning

RawInput: TypeAlias = Mapping[str, object]
"""The fields of a rushlight_input, with bytes for a text and an array for the tensor."""

PLACE = ContextVar("place", default=0)
"""How many of the caller's inputs came before those that are being answered."""


def ask_core(
    subject: Model | Session,
    key: str,
    inputs: Sequence[RawInput],
    options: Mapping[str, object],
    settings: Mapping[str, object] | None = None,
    **answers: Callable[..., object],
) -> list[Any]:
    """`key` is one of signatures.py. A call that fails warns of nothing, as it may be repeated."""
    needed: list[object] = []
    fields = [{name: _field(x, needed) for name, x in each.items()} for each in inputs]
    given = Value({name: _plain(name, value) for name, value in options.items()})
    stored = None if settings is None else Value(settings)
    parts = {
        "task": ffi.new("char[]", key.encode()),
        "settings": stored.pointer if stored else ffi.NULL,
        "options": given.pointer,
        "inputs": ffi.new("rushlight_input[]", fields),
    }
    request = ffi.new("rl_request *", {**parts, "count": len(inputs), "place": PLACE.get()})
    job = Job(subject, **answers)
    try:
        results = job.call(open_core().rl_predict, request)
    except InputError as error:
        if request.is_unfit:
            raise UnfitError(str(error)) from None
        raise
    heard = job.call(open_core().rl_warnings_of)
    for each in (heard.items[n] for n in range(heard.count)):
        warnings.warn(from_value(each), TruncationWarning if each.integer else UserWarning, 2)
    return list(from_value(results))


def raw_text(input: object) -> RawInput:
    if not isinstance(input, str):
        raise InputError(f"This model takes text, as a str, not a {type(input).__name__}.")
    text = utf8(input)
    return {"text": text, "text_bytes": len(text)}


def _field(content: object, needed: list[object]) -> object:
    if isinstance(content, bytes):
        needed.append(text := ffi.new("char[]", content))
        return text
    if isinstance(content, np.ndarray):
        array = np.require(content, requirements=["C", "A"])
        needed += [array, tensors := Tensors.over([array])]
        return tensors.each[0]
    return content


def _plain(option: str, value: object) -> object:
    match value:
        case None | int() | float() | str():
            return value
        case np.generic() | np.ndarray():
            return _plain(option, value.tolist())
        case Iterable() if not isinstance(value, bytes | Mapping):
            return [_plain(option, item) for item in value]
    raise OptionError(f"{option} must be a number, a text or a list, not {value!r:.80}.")
