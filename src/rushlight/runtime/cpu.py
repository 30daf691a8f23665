"""What this machine is, and which levels of machine code it can run."""

import ctypes
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module

from rushlight.format.levels import ARM_FEATURES, AVX_VNNI, Feature, Level, levels_of

_ARCHITECTURE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}
_FOR_32_BITS = {"aarch64": "arm", "armv7l": "arm", "armv8l": "arm", "x86_64": "x86", "i686": "x86"}
"""A 64-bit system names its own CPU even to a 32-bit interpreter, as Raspberry Pi OS does."""
_SYSTEM_ALIASES = {"darwin": "macos", "win32": "windows"}
_AUXILIARY_ENTRIES = {"HWCAP": 16, "HWCAP2": 26}


def host_architecture() -> str:
    # Windows on Arm names its own CPU even to an interpreter that it emulates.
    is_x86_windows = sys.platform == "win32" and "(AMD64)" in sys.version
    machine = "amd64" if is_x86_windows else platform.machine().lower()
    name = _ARCHITECTURE_ALIASES.get(machine, machine)
    return name if sys.maxsize >> 32 else _FOR_32_BITS.get(name, name)


def host_platform() -> str:
    """Such as "x86_64-linux"."""
    return f"{host_architecture()}-{_SYSTEM_ALIASES.get(sys.platform, sys.platform)}"


def host_features() -> set[str]:
    if host_architecture() == "aarch64":
        return {feature.name for feature in ARM_FEATURES if _system_reports(feature)}
    # NumPy has already asked the CPU, and whether the system saves its wide registers.
    detected = import_module("numpy._core._multiarray_umath").__cpu_features__
    names = {name for name, present in detected.items() if present}
    return names | (_linux_flags() & {AVX_VNNI.name})


@cache
def _linux_flags() -> frozenset[str]:
    """Of the first CPU, since Linux takes a while to describe each."""
    with suppress(OSError), open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
        return frozenset(next((x for x in lines if x.startswith("flags")), "").split())
    return frozenset()


def _system_reports(feature: Feature) -> bool:
    """NumPy does not know all of Arm's."""
    if sys.platform == "win32":
        return bool(ctypes.CDLL("kernel32").IsProcessorFeaturePresent(feature.on_windows))
    if sys.platform == "darwin":
        is_there = ctypes.c_int32()
        places = map(ctypes.pointer, (is_there, ctypes.c_size_t(ctypes.sizeof(is_there))))
        ctypes.CDLL(None).sysctlbyname(feature.on_apple.encode(), *places, None, ctypes.c_size_t())
        return bool(is_there)
    if sys.platform in ("linux", "android"):
        word = ctypes.CDLL(None).getauxval(ctypes.c_ulong(_AUXILIARY_ENTRIES[feature.word]))
        return bool(word >> feature.bit & 1)
    return False


def runnable_levels() -> list[Level]:
    """Best first."""
    present, levels = host_features(), levels_of(host_platform())
    return [level for level in levels if all(x.name in present for x in level.features)]


def host_levels() -> list[str]:
    return [level.name for level in runnable_levels()]
