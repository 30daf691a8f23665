"""The platforms that code can be built for, and the levels that a target's name stands for."""

from collections import Counter
from collections.abc import Sequence

from rushlight.errors import CompileError
from rushlight.format.levels import ARM_FEATURES, Level, architecture_of, levels_of
from rushlight.runtime import cpu
from rushlight.sdk.code import Code, braced, c_text, defines, string_literal

_CROSS_PLATFORMS = (
    *("x86_64-linux", "aarch64-linux", "aarch64-android", "aarch64-macos", "x86_64-windows"),
    *("riscv64-linux", "wasm32-wasi"),
)
"""A model's own kernels can be compiled for these."""
BUNDLE_ONLY = ("wasm32-wasi",)
"""These have no shared libraries for a .rush file to hold."""

OLDEST_SYSTEMS = {
    "x86_64-linux": "x86_64-linux-gnu.2.17",
    "aarch64-linux": "aarch64-linux-gnu.2.17",
    "riscv64-linux": "riscv64-linux-gnu.2.31",
    "arm-linux": "arm-linux-gnueabihf.2.17",
    "x86-linux": "x86-linux-gnu.2.17",
    "aarch64-android": "aarch64-linux-android",
    "aarch64-macos": "aarch64-macos.11.0",
    "x86_64-macos": "x86_64-macos.11.0",
    "x86_64-windows": "x86_64-windows-gnu",
    "aarch64-windows": "aarch64-windows-gnu",
    "wasm32-wasi": "wasm32-wasi",
}
"""Each platform that the runtime is built for, and as zig names it, the oldest system it serves."""


def resolve_platform(name: str) -> str:
    platform = cpu.host_platform() if name == "host" else name
    if platform not in OLDEST_SYSTEMS:
        raise CompileError(
            f"There is no runtime for {platform!r}. Choose among: {', '.join(OLDEST_SYSTEMS)}."
        )
    return platform


def compile_target(platform: str) -> str | None:
    """The nearest that a model can be compiled for. The C of kernels suits any system."""
    alike = (x for x in _CROSS_PLATFORMS if architecture_of(x) == architecture_of(platform))
    return platform if platform in _CROSS_PLATFORMS else next(alike, None)


def resolve_targets(names: Sequence[str], is_bundled: bool = False) -> dict[str, list[Level]]:
    """For each platform, its levels, best first.

    "x86_64-linux" is all of that platform's levels, and "x86_64-linux:avx2" is one. "host" is this
    CPU's best, and in a bundle its baseline too, since that has no steps to fall back on.
    """
    chosen: dict[str, set[Level]] = {}
    for name in names:
        platform, levels = _resolve(name, is_bundled)
        chosen.setdefault(platform, set()).update(levels)
    if not chosen:
        raise CompileError('No target was given. Pass targets=("host",) for this machine.')
    return {
        platform: [level for level in levels_of(platform) if level in chosen[platform]]
        for platform in sorted(chosen)
    }


def _resolve(name: str, is_bundled: bool) -> tuple[str, Sequence[Level]]:
    host = cpu.host_platform()
    if name == "host":
        levels = cpu.runnable_levels()
        return host, [levels[0], levels[-1]] if is_bundled else levels[:1]
    known: dict[str, tuple[str, Sequence[Level]]] = {}
    for platform in dict.fromkeys((*_CROSS_PLATFORMS, host)):
        known[platform] = platform, levels_of(platform)
        known |= {f"{platform}:{level.name}": (platform, [level]) for level in levels_of(platform)}
    if name not in known:
        raise CompileError(f"There is no target {name!r}. Choose among: host, {', '.join(known)}.")
    return known[name]


def cpu_features() -> str:
    """C that asks the CPU what it has."""
    rows = ((x.word, 1 << x.bit, string_literal(x.on_apple), x.on_windows) for x in ARM_FEATURES)
    table = defines(ARM_FEATURES=", ".join(map(braced, rows)))
    return f"{table}\n{c_text('rushlight.core', 'system/cpu.h')}"


def detection(levels: Sequence[Level]) -> str:
    """C in which `cpu_has(LEVELS[n])` says whether the nth of these levels can run."""
    code = Code()
    code.line(cpu_features())
    code.array("static const feature_set LEVELS", map(_feature_set, levels))
    return str(code)


def _feature_set(level: Level) -> str:
    words = Counter(XCR0=0)
    for feature in level.features:
        words[feature.word] |= 1 << feature.bit
        words["XCR0"] |= feature.saved
    return braced(f"[{word}] = {bits:#x}" for word, bits in words.items()) + f" /* {level.name} */"
