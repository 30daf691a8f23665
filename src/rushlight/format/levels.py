"""The levels of machine code: what each needs of a CPU, and all that the generators know of it.

Compiler flags, Python's detection and the core's all derive from this table.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple


class Feature(NamedTuple):
    name: str
    """On x86, as NumPy reports it."""
    flag: str
    word: str
    bit: int
    """Where the CPU reports it, among the words that the core's cpu.h reads."""
    saved: int = 0
    """The bits of XCR0 by which an x86 system promises to save its registers."""
    on_apple: str = ""
    on_windows: int = 0
    """What to ask these systems for on Arm, where only Linux has such words."""


@dataclass(frozen=True, kw_only=True)
class Level:
    name: str
    features: tuple[Feature, ...] = ()
    options: tuple[str, ...] = ()
    """Flags that need no feature to be detected."""
    lanes: int = 4
    """Floats in a vector register."""
    tile_rows: int
    tile_vectors: int
    """A matrix product keeps tile_rows x tile_vectors sums in registers."""
    byte_rows: int
    block_rows: int
    """Tiles of integers need more registers for their steps."""
    cache_bytes: int = 1 << 18
    """The least private cache that a core of this level is likely to have."""
    extends: "Level | None" = None
    """A level that it differs from only in quantised products."""
    has_built_ins: bool = True
    """If not, the core is spared its code, and uses the kernels of the level that it extends."""
    borrows: "Level | None" = None
    """A narrower level, whose built-in kernels serve it too for what seldom takes much time."""
    lookahead: int = 0
    """How many steps ahead a tile fetches weights into L1, where the hardware does not keep up."""
    skips_zeros: bool = False
    """Whether it loads about as fast as it multiplies, which a sparse product needs."""
    indexes_lanes: bool = False
    """Whether a multiply can take one lane of a register as its factor, as on Arm."""
    has_mixed_cores: bool = False
    """Whether its CPUs often have cores of several speeds."""
    widens_pairs: bool = False
    """Whether its products of bytes come in 16 bits, and take another instruction to widen."""
    sums_any_bytes: bool = False
    """Whether its products of bytes are exact even where a pair of them passes 16 bits."""
    dot_costs: tuple[float, float] | None = None
    """If it has dot products of 16-bit numbers: how many plain instructions a tile's step takes as
    long as, for each sum, with those and with bytes."""
    is_outdated: bool = False
    """Whether so few CPUs need it that its built-in kernels had better be small than fast."""
    is_virtual: bool = False
    """Whether an engine compiles its code again, for a CPU that may have only 16 registers."""

    @property
    def flags(self) -> tuple[str, ...]:
        return *(feature.flag for feature in self.features), *self.options

    @property
    def tile_columns(self) -> int:
        return self.tile_vectors * self.lanes


_YMM, _ZMM = 0x06, 0xE6
_AVX2 = (
    Feature("AVX2", "-mavx2", "LEAF_7_EBX", 5, _YMM),
    Feature("FMA3", "-mfma", "LEAF_1_ECX", 12, _YMM),
    Feature("F16C", "-mf16c", "LEAF_1_ECX", 29, _YMM),
)
_AVX512 = tuple(
    Feature(f"AVX512{part.upper()}", f"-mavx512{part}", "LEAF_7_EBX", bit, _ZMM)
    for part, bit in {"f": 16, "cd": 28, "bw": 30, "dq": 17, "vl": 31}.items()
)
_VNNI = Feature("AVX512VNNI", "-mavx512vnni", "LEAF_7_ECX", 11, _ZMM)
HALF_ARITHMETIC = Feature(
    name="fp16",
    flag="-mcpu=generic+v8_2a+fullfp16",
    word="HWCAP",
    bit=10,
    on_apple="hw.optional.arm.FEAT_FP16",
    # That of dot products, which its CPUs never have alone. Only recent releases know its own, 67.
    on_windows=43,
)
AVX_VNNI = Feature("avx_vnni", "-mavxvnni", "LEAF_7_1_EAX", 4, _YMM)
"""NumPy does not know it, so it has the name that Linux gives it."""
DOT_PRODUCTS = Feature(
    name="dotprod",
    flag=f"{HALF_ARITHMETIC.flag}+dotprod",
    word="HWCAP",
    bit=20,
    on_apple="hw.optional.arm.FEAT_DotProd",
    on_windows=43,
)
MATRIX_PRODUCTS = Feature(
    name="i8mm",
    flag=f"{DOT_PRODUCTS.flag}+i8mm",
    word="HWCAP2",
    bit=13,
    on_apple="hw.optional.arm.FEAT_I8MM",
    on_windows=66,
)
ARM_FEATURES = HALF_ARITHMETIC, DOT_PRODUCTS, MATRIX_PRODUCTS
"""Each one's flag replaces the last's."""

_PLAIN = Level(name="baseline", tile_rows=4, tile_vectors=2, byte_rows=4, block_rows=3)
_NEON = Level(
    name="neon",
    tile_rows=6,
    tile_vectors=4,
    byte_rows=6,
    block_rows=6,
    indexes_lanes=True,
    has_mixed_cores=True,
    sums_any_bytes=True,
)
_WIDE = Level(
    name="avx2",
    features=_AVX2,
    lanes=8,
    tile_rows=6,
    tile_vectors=2,
    byte_rows=5,
    block_rows=5,
    skips_zeros=True,
    widens_pairs=True,
    dot_costs=(2.65, 4.0),
)
_WIDE_DOTS = replace(
    _WIDE,
    name="avxvnni",
    features=(AVX_VNNI, *_AVX2),
    byte_rows=6,
    extends=_WIDE,
    has_built_ins=False,
    widens_pairs=False,
    sums_any_bytes=True,
    dot_costs=(1.9, 1.9),
)
_WIDEST = Level(
    name="avx512",
    features=(*_AVX512, *_AVX2),
    options=("-mprefer-vector-width=512", "-mcpu=baseline+prefer_no_scatter"),
    lanes=16,
    tile_rows=6,
    tile_vectors=4,
    byte_rows=6,
    block_rows=5,
    cache_bytes=1 << 20,
    borrows=_WIDE,
    lookahead=8,
    dot_costs=(2.4, 3.8),
    skips_zeros=True,
)
_WIDEST_DOTS = replace(
    _WIDEST,
    name="avx512vnni",
    features=(*_AVX512, _VNNI, *_AVX2),
    extends=_WIDEST,
    sums_any_bytes=True,
    dot_costs=(1.6, 1.6),
)
WASM_SIMD = "-msimd128"
_SIMD128 = Level(
    name="simd128",
    options=(WASM_SIMD,),
    tile_rows=5,
    tile_vectors=4,
    byte_rows=3,
    block_rows=4,
    skips_zeros=True,
    sums_any_bytes=True,
    is_virtual=True,
)
_RELAXED = replace(_SIMD128, name="relaxed", options=(WASM_SIMD, "-mrelaxed-simd"), tile_rows=6)
LEVELS: dict[str, tuple[Level, ...]] = {
    "x86_64": (
        _WIDEST_DOTS,
        _WIDEST,
        _WIDE_DOTS,
        _WIDE,
        replace(_PLAIN, tile_rows=6, is_outdated=True),
    ),
    "aarch64": (
        replace(_NEON, name="i8mm", features=ARM_FEATURES, extends=_NEON),
        replace(_NEON, name="dotprod", features=(HALF_ARITHMETIC, DOT_PRODUCTS), extends=_NEON),
        _NEON,
    ),
    # An engine refuses a whole module for one instruction that it lacks, so each level needs a
    # module of its own, and whatever loads them chooses. Under WASI nothing does.
    "wasm32": (_RELAXED, _SIMD128),
    "wasm32-wasi": (_SIMD128,),
}


def architecture_of(platform: str) -> str:
    return platform.partition("-")[0]


def levels_of(platform: str) -> tuple[Level, ...]:
    """Best first. The last runs on every CPU of its kind."""
    return LEVELS.get(platform) or LEVELS.get(architecture_of(platform), (_PLAIN,))


def level_for_floats(level: Level, platform: str, has_halves: bool) -> Level:
    """The plainest that is as fast as this one, for a model with no products of integers."""
    if has_halves and HALF_ARITHMETIC in level.features:
        return [x for x in levels_of(platform) if HALF_ARITHMETIC in x.features][-1]
    return level.extends or level
