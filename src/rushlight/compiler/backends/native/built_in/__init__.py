"""The C of the core library: its own files, and the kernels that are built into it."""

from collections.abc import Sequence

from rushlight import core
from rushlight.compiler.backends.native.built_in import mappers, tables, templates
from rushlight.compiler.backends.native.built_in.kernel import BuiltInKernel as BuiltInKernel
from rushlight.compiler.backends.native.built_in.levels import (
    float_kernels,
    integer_kernels,
    routines_header,
)
from rushlight.compiler.backends.native.built_in.templates import Describe as Describe
from rushlight.compiler.backends.native.built_in.tiles import define_tiles as define_tiles
from rushlight.compiler.backends.native.headers import fourier_header as fourier_header
from rushlight.compiler.backends.native.headers import fourier_prefix as fourier_prefix
from rushlight.compiler.backends.native.headers import (
    header,
    kernel_source,
)
from rushlight.compiler.backends.native.schedules import tile as tile
from rushlight.compiler.backends.native.schedules import write_kernel as write_kernel
from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic as Arithmetic
from rushlight.compiler.backends.native.schedules.arithmetic import Blocks as Blocks
from rushlight.compiler.backends.native.schedules.arithmetic import Bytes as Bytes
from rushlight.compiler.backends.native.schedules.arithmetic import Halves as Halves
from rushlight.compiler.backends.native.schedules.quantized import block_offset as block_offset
from rushlight.format.dtypes import FLOAT32 as FLOAT32
from rushlight.format.dtypes import FLOAT64 as FLOAT64
from rushlight.format.levels import Level, levels_of
from rushlight.sdk.code import Code, braced, c_text, string_literal
from rushlight.sdk.code import defines as defines
from rushlight.sdk.library import LINKAGE, POOL
from rushlight.sdk.targets import detection
from rushlight.sdk.toolchain import Source

_FILES = """ranges work routine_verifier access routine nests epilogues windows products attention
    sorting fourier signatures machine prepare""".split()
"""Each uses only those before it."""
_SYSTEM_HEADERS = ("stdatomic.h", "stddef.h", "stdlib.h", "string.h")


def core_sources(platform: str) -> list[Source]:
    """Each stands alone. Making them needs only numpy, flatbuffers and cffi."""
    levels = levels_of(platform)
    floats = [_float_kernels(level) for level in levels if not level.extends]
    plain = POOL, LINKAGE + core.xnnpack_glue(), LINKAGE + c_text(core.__name__, "meter.c")
    return [_own_files(levels), *floats, *map(_integer_kernels, levels), *map(Source, plain)]


def _on_core(level: Level, *parts: str) -> Source:
    shared = tables.constants(), core.header("steps.h"), c_text(core.__name__, "steps/core.h")
    return kernel_source(level, "\n\n".join([*shared, *parts]) + "\n")


def _own_files(levels: Sequence[Level]) -> Source:
    code = Code()
    code.lines(f"#include <{name}>" for name in _SYSTEM_HEADERS)
    code.line(c_text("rushlight.sdk", "library.h"))
    code.line(header("fourier_plan.h"))
    code.line(routines_header())
    code.line(mappers.cold_mappers())
    rows = []
    for level in levels:
        floats, integers = f"rl_floats_{(level.extends or level).name}", f"rl_integers_{level.name}"
        code.line(f"extern const rl_float_kernels {floats};")
        code.line(f"extern const rl_integer_kernels {integers};")
        rows.append(braced([string_literal(level.name), f"&{floats}", f"&{integers}"]))
    code.array("static const rl_level RL_LEVELS", rows)
    files = (c_text(core.__name__, f"steps/{name}.c") for name in _FILES)
    source = _on_core(
        levels[-1], str(code), detection(levels), tables.tables(), templates.choices(), *files
    )
    return Source(source.text, (*source.flags, "-Os"))


def _float_kernels(level: Level) -> Source:
    return _on_core(level, float_kernels(level))


def _integer_kernels(level: Level) -> Source:
    return _on_core(level, integer_kernels(level))
