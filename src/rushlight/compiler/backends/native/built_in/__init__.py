"""The C of the core library: its own files, and the kernels that are built into it."""

from collections.abc import Mapping, Sequence

from rushlight import core
from rushlight.compiler.backends.native.built_in import mappers, tables, templates
from rushlight.compiler.backends.native.built_in.kernel import BuiltInKernel
from rushlight.compiler.backends.native.built_in.templates import Describe
from rushlight.compiler.backends.native.headers import (
    fourier_header,
    fourier_prefix,
    header,
    kernel_source,
)
from rushlight.compiler.backends.native.schedules import write_kernel
from rushlight.compiler.backends.native.schedules.quantized import block_offset
from rushlight.format.dtypes import FLOAT16, FLOAT32, FLOAT64
from rushlight.format.levels import Level, levels_of
from rushlight.sdk.code import Code, braced, c_text, defines, string_literal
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
    code.line(_routines_header())
    code.lines(x.source() for x in dict.fromkeys(mappers.MAPPERS) if not x.is_hot)
    rows = []
    for level in levels:
        floats, integers = f"rl_floats_{(level.extends or level).name}", f"rl_integers_{level.name}"
        code.line(f"extern const rl_float_kernels {floats};")
        code.line(f"extern const rl_integer_kernels {integers};")
        rows.append(braced([string_literal(level.name), f"&{floats}", f"&{integers}"]))
    code.array("static const rl_level RL_LEVELS", rows)
    files = (c_text(core.__name__, f"steps/{name}.c") for name in _FILES)
    return _on_core(
        levels[-1], str(code), detection(levels), tables.tables(), templates.choices(), *files
    )


def _float_kernels(level: Level) -> Source:
    kernels: dict[str, Describe] = {"spread_patches": templates.spread_patches}
    for n, weights in enumerate((FLOAT32, FLOAT16)):
        kernels[f"product[{n}]"] = templates.product(weights)
        kernels[f"winograd[{n}]"] = templates.winograd_product(weights)
        if level.skips_zeros:
            kernels[f"sparse[{n}]"] = templates.sparse_product(weights)
    for n, shape in enumerate((*templates.DEPTHWISE_SHAPES, None)):
        kernels[f"depthwise[{n}]"] = templates.depthwise(shape)
    kernels |= {"by_row": templates.attention(True), "by_block": templates.attention(False)}

    code = Code()
    code.lines(
        x.source() if x.is_hot else f"{x.signature};" for x in dict.fromkeys(mappers.MAPPERS)
    )
    code.array("static const rl_mapper mappers", (x.row for x in mappers.MAPPERS))
    code.lines(mappers.fold(*combination) for combination in mappers.COMBINATIONS)
    members = {
        "mappers": "mappers",
        "transpose": "rl_transpose_all",
        "folds": braced(f"rl_fold_{name}_{dtype}" for name, dtype in mappers.COMBINATIONS),
    }
    code.lines([header("fourier_plan.h"), *map(fourier_header, (FLOAT32, FLOAT64))])
    members["transforms"] = braced(
        braced([f"{fft}lanes", f"{fft}prepare", f"{fft}group"])
        for fft in map(fourier_prefix, (FLOAT32, FLOAT64))
    )
    return _table(level, f"rl_float_kernels rl_floats_{level.name}", kernels, members, str(code))


def _integer_kernels(level: Level) -> Source:
    kernels = {f"blocks[{n}]": templates.block_product(bits) for n, bits in enumerate((4, 8))}
    kernels["bytes"] = templates.byte_product
    members = {"quantize": "rl_quantize_blocks"}
    return _table(level, f"rl_integer_kernels rl_integers_{level.name}", kernels, members)


def _table(
    level: Level,
    declaration: str,
    kernels: Mapping[str, Describe],
    members: Mapping[str, str],
    code: str = "",
) -> Source:
    """A struct of these kernels and other members, with all that they need."""
    helpers: dict[str, str] = {}
    functions, members = [], dict(members)
    for member, describe in kernels.items():
        kernel, name = BuiltInKernel(level), member.replace("[", "_").rstrip("]")
        write_kernel(describe(kernel), kernel)
        helpers |= kernel.helpers
        functions.append(
            kernel.source(name, "rl_attention" if name.startswith("by_") else "rl_product")
        )
        members[member] = braced([f"{name}_plan", f"{name}_run"])
    table = (
        f"const {declaration} = {braced(f'.{name} = {value}' for name, value in members.items())};"
    )
    return _on_core(level, _routines_header(), code, *helpers.values(), *functions, table)


def _routines_header() -> str:
    offsets = {f"RL_OFFSET_OF_{bits}_BITS": f"({block_offset(bits)})" for bits in (4, 8)}
    return f"{defines(**offsets)}\n{header('routines.h')}"
