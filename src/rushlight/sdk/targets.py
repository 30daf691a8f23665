"""The table of targets: all that the generators know about a CPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rushlight.errors import CompileError
from rushlight.runtime import cpu


@dataclass(frozen=True)
class Level:
    name: str
    lanes: int
    """Floats in a vector register."""
    tile_rows: int
    tile_vectors: int
    """A matrix product keeps tile_rows x tile_vectors sums in registers."""
    byte_rows: int
    block_rows: int
    """Tiles of integers need more registers for their steps, and blocks keep two sets of sums."""
    cache_bytes: int
    """The least private cache that a core of this level is likely to have."""
    flags: tuple[str, ...] = ()
    extends: "Level | None" = None
    """A level that it differs from only in integer products."""
    lookahead: int = 0
    """How many steps ahead a tile fetches weights into L1, where the hardware does not keep up."""
    skips_zeros: bool = False
    """Whether it loads about as fast as it multiplies, which a sparse product needs."""

    @property
    def tile_columns(self) -> int:
        return self.tile_vectors * self.lanes


_AVX2_FLAGS = ("-mavx2", "-mfma", "-mf16c")
_AVX512_FLAGS = (
    *_AVX2_FLAGS,
    *(f"-mavx512{part}" for part in ("f", "cd", "bw", "dq", "vl")),
    "-mprefer-vector-width=512",
    "-mcpu=baseline+prefer_no_scatter",
)

_AVX512 = Level(
    "avx512",
    16,
    6,
    4,
    6,
    5,
    cache_bytes=1 << 20,
    flags=_AVX512_FLAGS,
    lookahead=8,
    skips_zeros=True,
)
_NEON = Level("neon", 4, 5, 4, 5, 2, cache_bytes=1 << 18)

# Best first, under the names of runtime.cpu.LEVELS. The last runs on every CPU of its kind.
LEVELS: dict[str, tuple[Level, ...]] = {
    "x86_64": (
        replace(
            _AVX512, name="avx512vnni", flags=(*_AVX512_FLAGS, "-mavx512vnni"), extends=_AVX512
        ),
        _AVX512,
        Level("avx2", 8, 6, 2, 5, 4, cache_bytes=1 << 18, flags=_AVX2_FLAGS, skips_zeros=True),
        Level("baseline", 4, 6, 2, 4, 3, cache_bytes=1 << 18),
    ),
    "aarch64": (
        replace(_NEON, name="dotprod", flags=("-mcpu=generic+v8_2a+dotprod",), extends=_NEON),
        _NEON,
    ),
    "wasm32": (Level("simd128", 4, 4, 2, 4, 3, cache_bytes=1 << 18, flags=("-msimd128",)),),
}
_OTHER_LEVELS = (Level("baseline", 4, 4, 2, 4, 3, cache_bytes=1 << 18),)
_CROSS_PLATFORMS = (
    *("x86_64-linux", "aarch64-linux", "aarch64-android", "aarch64-macos", "x86_64-windows"),
    *("riscv64-linux", "wasm32-wasi"),
)
BUNDLE_ONLY = ("wasm32-wasi",)
"""These have no shared libraries for a .rush file to hold."""


def resolve_targets(names: Sequence[str]) -> dict[str, list[Level]]:
    """For each platform, its levels, best first.

    "host" is this CPU's best level and its baseline, "x86_64-linux" is all of that platform's
    levels, and "x86_64-linux:avx2" is one.
    """
    chosen: dict[str, set[Level]] = {}
    for name in names:
        platform, levels = _resolve(name)
        chosen.setdefault(platform, set()).update(levels)
    if not chosen:
        raise CompileError('No target was given. Pass targets=("host",) for this machine.')
    return {
        platform: [level for level in _levels_of(platform) if level in chosen[platform]]
        for platform in sorted(chosen)
    }


def _levels_of(platform: str) -> tuple[Level, ...]:
    return LEVELS.get(platform.partition("-")[0], _OTHER_LEVELS)


def _resolve(name: str) -> tuple[str, Sequence[Level]]:
    host = cpu.host_platform()
    if name == "host":
        levels = _levels_of(host)
        return host, [
            next(level for level in levels if level.name in cpu.host_levels()),
            levels[-1],
        ]
    known: dict[str, tuple[str, Sequence[Level]]] = {}
    for platform in dict.fromkeys((*_CROSS_PLATFORMS, host)):
        known[platform] = platform, _levels_of(platform)
        known |= {f"{platform}:{level.name}": (platform, [level]) for level in _levels_of(platform)}
    if name not in known:
        raise CompileError(f"There is no target {name!r}. Choose among: host, {', '.join(known)}.")
    return known[name]
