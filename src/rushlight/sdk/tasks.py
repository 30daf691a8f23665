"""The C of the tasks: `predict` and `generate`, which stand on the runtime."""

from collections.abc import Mapping

from rushlight import core
from rushlight.format import tokenizer
from rushlight.format.dtypes import CODE_OF_DTYPE
from rushlight.format.sizes import MOST_BYTES
from rushlight.sdk.code import braced, c_text, defines, string_literal
from rushlight.sdk.runtime import with_headers
from rushlight.sdk.tables import enum
from rushlight.sdk.task_table import task_table
from rushlight.sdk.toolchain import Source
from rushlight.tasks.generation.recipe import DEFAULT_MAX_TOKENS, GenerationRecipe
from rushlight.tasks.media import MISSHAPEN
from rushlight.tasks.refusals import NoChat, NoGeneration, NoMedia, NoTables, NoTask, NoText
from rushlight.tasks.sound.rates import LEAST_PERIOD, RATES

FILES = {
    "base": """job.c utf8.c values.c tensors.c json_reader.c json_writer.c fields.c session.c
        methods.c entry.c refusals.c""",

    "text": """tokenizer.h tables.h tables.c lookups.c pieces.c patterns.c mapping.c found.c
        merging.c words.c added.c stages.c hosted.c tokenizer.c spaces.c for_python.c""",

    "chat": "template.h table.c template.c",

    "schema": """schema.h forms.h expressions.c automata.c numbers.c keywords.c forms.c reader.c
        matcher.c masks.c""",

    "generate": """scores.c recipe.c adjustments.c draws.c sampling.c beams.c logits.c guesses.c
        causal.c decoder.c pieces.c prompts.c stream.c request.c""",

    "predict": "prediction.c labels.c entry.c",

    "texts": """encodings.c recipe.c rows.c batches.c windows.c classification.c embedding.c masks.c
        entities.c answers.c arrays.c""",

    "vision": "pixels.c sight.c whole.c detection.c segmentation.c zero_shot.c",

    "sound": """stream.c recording.c listening.c classification.c ctc.c whisper/spectrogram.c
        whisper/markers.c whisper/timestamps.c whisper/chunks.c whisper/windows.c whisper/task.c""",

    "rewriting": "languages.c task.c",
}  # fmt: skip
"""By folder. Each uses only those before it."""

_SHARED = "checked.h", "phrases.c", "memory.c", "floats.c", "bridge.h"
_UNHURRIED = tuple(
    f"tasks/{name}"
    for name in """predict/ texts/ sound/ rewriting/ chat/ base/fields base/session base/methods
        base/entry base/json_reader schema/keywords schema/forms schema/reader schema/numbers
        generate/recipe generate/request generate/prompts""".split()
)
"""They take no time beside the model's own, so they are built as if with -Oz."""
_SMALLEST = """#pragma clang attribute push(__attribute__((minsize)), apply_to = function)
{}
#pragma clang attribute pop"""
_SYSTEM_HEADERS = "float.h", "math.h", "stdlib.h"
_REFUSALS = {
    "NO_MEDIA": NoMedia,
    "NO_TASK": NoTask,
    "NO_TEXT": NoText,
    "NO_TABLES": NoTables,
    "NO_CHAT": NoChat,
    "NO_GENERATION": NoGeneration,
}


def task_sources(platform: str) -> dict[str, Source]:
    return {"tasks.c": Source(tasks_text(), ("-Os",)).lean(platform)}


def tasks_text(*after: str, folders: Mapping[str, str] = FILES) -> str:
    """What follows it can call its static functions, as tests do."""
    own = (f"tasks/{folder}/{x}" for folder, names in folders.items() for x in names.split())
    files = map(_file, (*_SHARED, *own))
    includes = (f"#include <{name}>" for name in _SYSTEM_HEADERS)
    tables = _tables(), _tokenizer_numbers(), task_table() if "predict" in folders else ""
    return with_headers(*includes, *tables, *files, *after)


def _file(name: str) -> str:
    text = c_text(core.__name__, name)
    return _SMALLEST.format(text) if name.startswith(_UNHURRIED) else text


def _tables() -> str:
    sizes = braced(f"[{code}] = {dtype.itemsize}" for dtype, code in CODE_OF_DTYPE.items())
    refusals = {
        name: f"((refusal){braced(map(string_literal, (kind.NAME, kind.CONSEQUENCE)))})"
        for name, kind in _REFUSALS.items()
    }
    constants = defines(
        RL_MOST_BYTES=f"INT64_C({MOST_BYTES})",
        RL_RECIPE_VERSION=GenerationRecipe.VERSION,
        RL_DEFAULT_MAX_TOKENS=DEFAULT_MAX_TOKENS,
        RL_MISSHAPEN=string_literal(MISSHAPEN),
        RL_LOWEST_RATE=RATES[0],
        RL_HIGHEST_RATE=RATES[-1],
        RL_LEAST_PERIOD=LEAST_PERIOD,
        **refusals,
    )
    return f"{constants}\nstatic const uint8_t RL_SIZE_OF[] = {sizes};"


def _tokenizer_numbers() -> str:
    constants = defines(
        RL_TOKENIZER_TABLES=string_literal(tokenizer.TABLES),
        RL_TOKENIZER_VERSION=tokenizer.VERSION,
        RL_MOST_TEXT_STEPS=tokenizer.MOST_STEPS,
        RL_MOST_TOKENS=tokenizer.MOST_TOKENS,
        RL_MOST_KEY_BYTES=tokenizer.MOST_KEY_BYTES,
        RL_MOST_STATES=tokenizer.MOST_STATES,
        RL_DIRECT_CODES=tokenizer.DIRECT_CODES,
    )
    enums = (enum(f"RL_{kind.__name__.upper()}", kind.__members__) for kind in tokenizer.ENUMS)
    return "\n".join((constants, *enums))
