"""Assembles the C sources of a shared library: the kernels of each level, their table, the pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

from rushlight.format.program import KernelId
from rushlight.runtime.backends.native import declarations
from rushlight.sdk.code import Code, string_literal
from rushlight.sdk.targets import Level
from rushlight.sdk.toolchain import Source

_KERNEL_HEADERS = ("scalar.h", "vector.h", "integer.h", "launch.h", "sort.h")
_EXPORT = """\
#if defined(_WIN32)
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif"""


@dataclass(frozen=True)
class MachineCode:
    """The generated C of a program. Entry points are numbered as `ids` are."""

    ids: Sequence[KernelId]
    platforms: Mapping[str, Sequence[Level]]
    units: Mapping[Level, str]

    def kernels(self, platform: str) -> dict[Level, Source]:
        return {
            level: kernel_source(level, self.units[level]) for level in self.platforms[platform]
        }


def entry_name(number: int, level: Level) -> str:
    return f"rl_run_{number}_{level.name}"


@cache
def c_text(name: str) -> str:
    return resources.files(__package__).joinpath("c", name).read_text()


@cache
def _abi() -> str:
    return f"#include <stdint.h>\n\n{declarations()}\n"


def kernel_source(level: Level, code: str) -> Source:
    parts = (_abi(), f"#define RL_LANES {level.lanes}\n", *map(c_text, _KERNEL_HEADERS), code)
    return Source("\n".join(parts), level.flags)


def plain_source(text: str) -> Source:
    """Hand-written C, for every CPU of the platform."""
    return Source(_abi() + text)


def table_source(ids: Sequence[KernelId], levels: Sequence[Level]) -> Source:
    rows = [
        (string_literal(str(kernel)), level.name, entry_name(number, level))
        for number, kernel in enumerate(ids)
        for level in levels
    ]
    code = Code()
    code.line("void *rl_pool_create(int32_t threads);")
    code.line("void rl_pool_destroy(void *pool);")
    code.line("void rl_pool_parallel_for(void *, rl_task, const void *, int64_t);")
    for _, _, entry in rows:
        code.line(f"int32_t {entry}(rl_context *context);")
    code.line("static const rl_kernel kernels[] = {")
    for kernel, level, entry in rows:
        code.line(f'  {{{kernel}, "{level}", {entry}}},')
    code.line("};")
    code.line(f"{_EXPORT}\nconst rl_library rushlight_library = {{")
    code.line(f"  RL_ABI_VERSION, {len(rows)}, kernels,")
    code.line("  rl_pool_create, rl_pool_destroy, rl_pool_parallel_for,")
    code.line("};")
    return Source(f"{_abi()}{code}\n")
