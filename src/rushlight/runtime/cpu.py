"""What this machine is, and which levels of machine code it can run."""

import os
import platform
import sys
from importlib import import_module

_AVX512 = ("AVX512F", "AVX512CD", "AVX512BW", "AVX512DQ", "AVX512VL")
# Best first. Features carry NumPy's names.
LEVELS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {
        "avx512vnni": (*_AVX512, "AVX512VNNI"),
        "avx512": _AVX512,
        "avx2": ("AVX2", "FMA3", "F16C"),
        "baseline": (),
    },
    "aarch64": {"dotprod": ("ASIMDDP",), "neon": ()},
}

_ARCHITECTURE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}
_SYSTEM_ALIASES = {"darwin": "macos", "win32": "windows"}


def host_architecture() -> str:
    machine = platform.machine().lower()
    return _ARCHITECTURE_ALIASES.get(machine, machine)


def host_platform() -> str:
    """Such as "x86_64-linux"."""
    return f"{host_architecture()}-{_SYSTEM_ALIASES.get(sys.platform, sys.platform)}"


def host_features() -> set[str]:
    # NumPy has already asked the CPU, and whether the system saves its wide registers.
    detected = import_module("numpy._core._multiarray_umath").__cpu_features__
    return {name for name, present in detected.items() if present}


def host_levels() -> list[str]:
    """The levels that this CPU can run, best first."""
    features = host_features()
    levels = LEVELS.get(host_architecture(), {"baseline": ()})
    return [level for level, needed in levels.items() if features.issuperset(needed)]


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
