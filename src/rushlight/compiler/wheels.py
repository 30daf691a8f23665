"""The platforms that have a wheel, and the core library of each."""

import os
import sys
from dataclasses import replace
from platform import libc_ver
from typing import NamedTuple

from rushlight.compiler.backends.native.built_in import core_sources
from rushlight.core.built import library_path
from rushlight.errors import CompileError
from rushlight.runtime import cpu
from rushlight.sdk.targets import OLDEST_SYSTEMS
from rushlight.sdk.toolchain import Toolchain


class Wheel(NamedTuple):
    platform: str
    triple: str = ""
    """For zig, if the wheel's tag promises another system than the platform's oldest."""


WHEELS = {
    "manylinux_2_17_x86_64": Wheel("x86_64-linux"),
    "manylinux_2_17_aarch64": Wheel("aarch64-linux"),
    "manylinux_2_31_riscv64": Wheel("riscv64-linux"),
    "manylinux_2_17_armv7l": Wheel("arm-linux"),
    "manylinux_2_17_i686": Wheel("x86-linux"),
    "musllinux_1_2_x86_64": Wheel("x86_64-linux", "x86_64-linux-musl"),
    "musllinux_1_2_aarch64": Wheel("aarch64-linux", "aarch64-linux-musl"),
    "macosx_11_0_arm64": Wheel("aarch64-macos"),
    "macosx_11_0_x86_64": Wheel("x86_64-macos"),
    "win_amd64": Wheel("x86_64-windows"),
    "win_arm64": Wheel("aarch64-windows"),
}
"""By platform tag."""


def host_tag() -> str | None:
    """None if no wheel suits this interpreter."""
    is_musl = sys.platform == "linux" and libc_ver()[0] != "glibc"
    for tag, wheel in WHEELS.items():
        if wheel.platform == cpu.host_platform() and tag.startswith("musllinux") == is_musl:
            return tag
    return None


def platform_of(tag: str | None) -> str:
    return WHEELS[tag].platform if tag else cpu.host_platform()


def compile_core(tag: str | None) -> bytes:
    """With no tag, for this machine alone."""
    toolchain, platform = replace(_toolchain(tag), jobs=os.cpu_count() or 1), platform_of(tag)
    return toolchain.build_shared(core_sources(platform), library_path(platform).name)


def _toolchain(tag: str | None) -> Toolchain:
    """A wheel ignores CC, which would link against this machine's own C library."""
    if tag:
        platform, triple = WHEELS[tag]
        return Toolchain.zig(platform, triple or OLDEST_SYSTEMS[platform])
    if sys.byteorder != "little":
        raise CompileError("Rushlight runs only on little-endian machines, and this is not one.")
    try:
        return Toolchain.system()
    except CompileError as error:
        raise CompileError(
            f"No wheel suits {cpu.host_platform()}, so the core needs this machine's own C "
            "compiler. Install Clang or GCC, and if it is not `cc`, name it in CC."
        ) from error
