"""`rushlight.generate`: puts a request in the core's terms."""

import json
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from rushlight.errors import InputError
from rushlight.format.reader import Source
from rushlight.loading import load
from rushlight.runtime.library import ffi, open_core
from rushlight.runtime.model import Model
from rushlight.tasks.binding.jobs import Job
from rushlight.tasks.binding.values import utf8
from rushlight.tasks.chat import Message, as_data
from rushlight.tasks.generation.recipe import DEFAULT_MAX_TOKENS
from rushlight.tasks.generation.stream import Generation
from rushlight.tasks.options import OptionError, is_whole_number

Prompt: TypeAlias = str | Sequence[Message] | Sequence[int]


class _Default(int):
    """A number that the caller did not choose, and that gives way to the model's own."""


_OWN_LIMIT = _Default(DEFAULT_MAX_TOKENS)


def generate(
    model: Model | Source,
    prompt: Prompt,
    *,
    max_tokens: int | None = _OWN_LIMIT,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    repetition_penalty: float | None = None,
    num_beams: int | None = None,
    seed: int | None = None,
    stop: str | int | Iterable[str | int] | None = (),
    raw: bool = False,
    schema: Mapping[str, object] | bool | str | bytes | None = None,
    speculate: bool = True,
) -> Generation:
    """Streams a language model's continuation of a prompt, or its answer if it has an encoder.

    Whatever the prompt shares with the model's last sequence is not computed again, so a chat
    passes all its messages each time. A sampling option of None takes the model's own setting.

    Args:
        model: A loaded model, or its file.
        prompt: Text, a list of {"role": ..., "content": ...} messages, or a list of token ids.
        max_tokens: The most tokens to generate. If it is left out, the model's own limit wins.
        temperature: 0 always takes the likeliest token.
        top_k: Draws from this many of the likeliest tokens. 0 is all of them.
        top_p: Draws from the fewest tokens that have this much probability between them.
        repetition_penalty: Above 1, discourages tokens that are already in the sequence.
        num_beams: Above 1, searches for the likeliest text, which then comes all at once.
        seed: Makes the draws repeatable.
        stop: Strings or token ids that end the text, besides the model's own. They are left out.
        raw: Whether to continue the text as it is, with its control tokens and no chat template.
        schema: A JSON Schema, or its text, which the output then fits.
        speculate: Whether to run ahead where the text repeats itself. It changes no token.
    """
    job = Job(model := model if isinstance(model, Model) else load(model))
    options = {
        "max_tokens": None if max_tokens is _OWN_LIMIT else max_tokens,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "repetition_penalty": repetition_penalty,
        "num_beams": num_beams,
        "seed": seed,
        "stop": stop,
        "raw": bool(raw),
        "speculate": bool(speculate),
    }
    fields = {**_prompt_fields(prompt), "options": _as_json(options)}
    if schema is not None:
        fields["schema"] = _as_json(_parsed(schema) if isinstance(schema, str | bytes) else schema)
    request = ffi.new("rushlight_request *", {"bytes": ffi.sizeof("rushlight_request"), **fields})
    return Generation(model, job, job.call(open_core().rl_generate, request))


def _prompt_fields(prompt: Prompt) -> dict[str, object]:
    if isinstance(prompt, str):
        return {"text": ffi.new("char[]", text := utf8(prompt)), "text_bytes": len(text)}
    items: Any = prompt.tolist() if isinstance(prompt, np.ndarray) else prompt
    if isinstance(items, list | tuple) and all(map(is_whole_number, items)):
        if wild := [token for token in items if abs(int(token)) >> 31]:
            raise InputError(f"There is no token {wild[0]}. Give the ids of this model's.")
        return {"tokens": ffi.new("int32_t[]", [*map(int, items), 0]), "token_count": len(items)}
    are_messages = isinstance(items, list | tuple) and all(isinstance(x, Mapping) for x in items)
    return {"messages": _as_json([*map(as_data, items)] if are_messages else None)}


def _parsed(schema: str | bytes) -> object:
    try:
        return json.loads(schema if isinstance(schema, bytes) else utf8(schema))
    except (ValueError, RecursionError) as error:
        raise OptionError(f"The schema is not JSON ({error}). Correct it.") from error


def _as_json(content: object) -> Any:
    try:
        text = json.dumps(content, ensure_ascii=False, default=_simpler)
    except (TypeError, ValueError, RecursionError) as error:
        raise OptionError(f"An argument is not plain data ({error}). Correct it.") from error
    return ffi.new("char[]", utf8(text))


def _simpler(content: object) -> object:
    match content:
        case Integral():
            return int(content)
        case Real():
            return float(content)
        case Mapping():
            return dict(content)
        case Iterable() if not isinstance(content, bytes | bytearray):
            return list(content)
    raise TypeError(f"it holds {content!r:.80}")
