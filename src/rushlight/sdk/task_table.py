"""The core's table of tasks, from their signatures."""

import json
from collections.abc import Callable, Sequence
from inspect import Parameter, signature
from types import NoneType
from typing import get_origin

from rushlight.sdk.code import braced, defines, string_literal
from rushlight.tasks.signatures import SIGNATURES, kinds_of
from rushlight.tasks.table import TASKS, name_of

_KINDS = {Sequence: "texts", str: "text", float: "number", int: "integer", bool: "truth"}
"""Of several that an option allows, the first is its kind."""


def task_table() -> str:
    """Keys and descriptions lie end to end, with those that a file may name first."""
    keys = sorted(SIGNATURES, key=lambda key: key not in TASKS)
    rows = "\n".join(f'{string_literal(x)} "\\0"' for key in keys for x in (key, _about(key)))
    functions = [SIGNATURES[key].function.__name__ for key in keys]
    declared = (f"static void {name}(struct prediction *own);" for name in dict.fromkeys(functions))
    counts = defines(RL_TASK_COUNT=len(keys), RL_STORED_TASKS=len(SIGNATURES.keys() & TASKS))
    tables = (
        f'static const char RL_TASKS[] = ""\n{rows};',
        f"static void (*const RL_TASK_FUNCTIONS[])(struct prediction *own) = {braced(functions)};",
    )
    return "\n".join([counts, "struct prediction;", *declared, *tables])


def _about(key: str) -> str:
    takes, function = SIGNATURES[key]
    options = {name: _option(each) for name, each in signature(function).parameters.items()}
    known = {name: option for name, option in options.items() if option}
    return json.dumps(
        {"name": name_of(key), "takes": takes, "options": known}, separators=(",", ":")
    )


def _option(parameter: Parameter) -> dict[str, object] | None:
    kinds = [get_origin(kind) or kind for kind in kinds_of(parameter.annotation)]
    if Callable in kinds:
        return None
    about = {
        "kind": next((name for kind, name in _KINDS.items() if kind in kinds), None),
        "choices": [kind for kind in kinds if isinstance(kind, str)],
        "nullable": NoneType in kinds,
    }
    default = {} if parameter.default is Parameter.empty else {"default": parameter.default}
    return {name: fact for name, fact in about.items() if fact} | default
