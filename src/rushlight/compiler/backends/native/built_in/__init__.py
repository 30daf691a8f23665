"""The C of the core library: its runtime, its steps, and the kernels that are built into those."""

from collections.abc import Sequence
from dataclasses import replace

from rushlight import core
from rushlight.compiler.backends.native.built_in import mappers, tables, templates
from rushlight.compiler.backends.native.built_in.levels import (
    float_kernels,
    integer_kernels,
    routines_header,
)
from rushlight.compiler.backends.native.headers import header, kernel_source
from rushlight.format.levels import Level, levels_of
from rushlight.sdk.code import Code, braced, c_text, string_literal
from rushlight.sdk.runtime import EXPORT_ALL, python_sources, runtime_sources
from rushlight.sdk.tables import step_tables
from rushlight.sdk.tasks import task_sources
from rushlight.sdk.toolchain import Source

_FILES = """ranges work routine_verifier access routine nests epilogues windows jobs bands
    products attention sorting fourier entry""".split()
"""Each uses only those before it."""
_UNHURRIED = "routine_verifier", "bands"
_SMALLEST = """\
#pragma clang attribute push(__attribute__((minsize)), apply_to = function)
{}
#pragma clang attribute pop"""
_SYSTEM_HEADERS = ("stdatomic.h", "stddef.h", "stdlib.h", "string.h")


def core_sources(platform: str) -> list[Source]:
    """Of the library that Python loads. Making them needs only numpy, flatbuffers and cffi."""
    own = (runtime_sources(platform) | task_sources(platform) | python_sources()).values()
    exported = (replace(source, text=EXPORT_ALL + source.text) for source in own)
    return [*step_sources(platform).values(), *exported]


def step_sources(platform: str, levels: Sequence[Level] = ()) -> dict[str, Source]:
    """The portable tier, by default for all of the platform's levels. Each stands alone."""
    levels = levels or levels_of(platform)
    built = dict.fromkeys(map(_with_built_ins, levels))
    sources = {
        "steps.c": _own_files(levels),
        **{f"floats_{x.name}.c": _on_core(x, float_kernels(x)) for x in built if not x.extends},
        **{f"integers_{x.name}.c": _on_core(x, integer_kernels(x)) for x in built},
    }
    return {name: source.lean(platform) for name, source in sources.items()}


def _with_built_ins(level: Level) -> Level:
    return level if level.has_built_ins else level.extends or level


def _on_core(level: Level, *parts: str) -> Source:
    shared = tables.constants(), core.header("steps.h"), c_text(core.__name__, "steps/core.h")
    return kernel_source(level, "\n\n".join([*shared, *parts]) + "\n")


def _own_files(levels: Sequence[Level]) -> Source:
    code = Code()
    code.lines(f"#include <{name}>" for name in _SYSTEM_HEADERS)
    code.lines(c_text(core.__name__, name) for name in ("system/pool.h", "checked.h"))
    code.line(header("fourier_plan.h"))
    code.line(routines_header())
    code.line(mappers.cold_mappers())
    rows = []
    for level in levels:
        floats = f"rl_floats_{(level.extends or level).name}"
        integers = f"rl_integers_{_with_built_ins(level).name}"
        code.line(f"extern const rl_float_kernels {floats};")
        code.line(f"extern const rl_integer_kernels {integers};")
        rows.append(braced([string_literal(level.name), f"&{floats}", f"&{integers}"]))
    code.array("static const rl_level RL_LEVELS", rows)
    texts = {name: c_text(core.__name__, f"steps/{name}.c") for name in _FILES}
    files = (_SMALLEST.format(text) if x in _UNHURRIED else text for x, text in texts.items())
    tabled = step_tables(), tables.tables(), templates.choices()
    source = _on_core(levels[-1], str(code), *tabled, *files)
    return Source(source.text, (*source.flags, "-Os"))
