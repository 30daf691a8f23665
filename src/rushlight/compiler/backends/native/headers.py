"""The hand-written C that generated kernels build on."""

from rushlight.sdk.code import c_text
from rushlight.sdk.library import ABI
from rushlight.format.levels import Level
from rushlight.sdk.toolchain import Source

_FOR_EVERY_KERNEL = ("scalar.h", "vector.h", "integer.h", "launch.h", "sort.h")


def header(name: str) -> str:
    return c_text(__package__, name)


def kernel_source(level: Level, code: str) -> Source:
    parts = (ABI, f"#define RL_LANES {level.lanes}\n", *map(header, _FOR_EVERY_KERNEL), code)
    return Source("\n".join(parts), level.flags)
