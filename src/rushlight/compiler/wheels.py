"""The platforms that have a wheel, and the core library of each."""

import os
import sys
from dataclasses import replace
from platform import libc_ver
from typing import NamedTuple

from rushlight.compiler.backends.native.built_in import core_sources
from rushlight.core.built import library_path
from rushlight.runtime import cpu
from rushlight.sdk.targets import OLDEST_SYSTEMS
from rushlight.sdk.toolchain import Toolchain


class Wheel(NamedTuple):
    platform: str
    triple: str = ""
    """For zig, if the wheel's tag promises another system than the platform's oldest."""

    def compile_core(self) -> bytes:
        """CC is ignored: another compiler would link against this machine's own C library."""
        zig = Toolchain.zig(self.platform, self.triple or OLDEST_SYSTEMS[self.platform])
        toolchain = replace(zig, jobs=os.cpu_count() or 1)
        return toolchain.build_shared(core_sources(self.platform), library_path(self.platform).name)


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
