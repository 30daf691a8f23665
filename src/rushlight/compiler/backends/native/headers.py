"""The hand-written C that generated kernels build on, and the constants that it takes from here."""

from rushlight.compiler.backends.native import sorting
from rushlight.compiler.backends.native.spelling import c_type
from rushlight.format import packing
from rushlight.format.alignment import TENSOR_ALIGNMENT
from rushlight.format.dtypes import DType
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import MATRIX_PRODUCTS, Level
from rushlight.reference.draws import HASH_FACTORS, HASH_STEP
from rushlight.sdk.code import c_text, defines
from rushlight.sdk.library import ABI, SIZES
from rushlight.sdk.toolchain import Source


def header(name: str) -> str:
    return c_text(__package__, name)


def fourier_prefix(dtype: DType) -> str:
    return f"fft{dtype.itemsize * 8}_"


def fourier_header(dtype: DType) -> str:
    """The transforms for one type of float. They follow fourier_plan.h."""
    text = f"typedef {c_type(dtype)} fft_real;\n{header('fourier.h')}"
    return text.replace("fft_", fourier_prefix(dtype))


def kernel_source(level: Level, code: str) -> Source:
    constants = defines(
        RL_LANES=level.lanes,
        RL_ALIGNMENT=TENSOR_ALIGNMENT,
        RL_PANEL=PANEL_WIDTH,
        RL_BLOCK=packing.BLOCK,
        RL_BLOCK_SCALE=packing.BLOCK_SCALE,
        RL_BLOCK_OFFSET_4=packing.BLOCK_OFFSET_4,
        RL_BLOCK_OFFSET_8=packing.BLOCK_OFFSET_8,
        RL_BLOCK_WORDS=packing.BLOCK_WORDS,
        RL_BLOCK_STEPS=packing.BLOCK_STEPS,
        RL_LEAST_BLOCK_RANGE=f"{packing.LEAST_BLOCK_RANGE}f",
        RL_HALF_BLOCK_NORM=packing.HALF_BLOCK_NORM,
        RL_MIDDLE_OF_4_BITS=packing.middle(4),
        RL_MIDDLE_OF_8_BITS=packing.middle(8),
        RL_SORT_DIGIT_BITS=sorting.DIGIT_BITS,
        RL_SORT_BYTES_A_VALUE=sorting.BYTES_A_VALUE,
        RL_SORT_COUNTER_BYTES=sorting.COUNTER_BYTES,
        RL_HASH_STEP=f"{HASH_STEP:#x}u",
        RL_HASH_FIRST_FACTOR=f"{HASH_FACTORS[0]:#x}u",
        RL_HASH_SECOND_FACTOR=f"{HASH_FACTORS[1]:#x}u",
    )
    own = ["arm.h"] * level.indexes_lanes
    if level.indexes_lanes:
        constants += "\n" + defines(RL_HAS_I8MM=int(MATRIX_PRODUCTS in level.features))
    whole = ["whole_bytes.h"] * (not level.sums_any_bytes)
    names = "scalar.h", "vector.h", *own, "integer.h", *whole, "launch.h", "seats.h", "sort.h"
    parts = ABI, constants, SIZES, *map(header, names), code
    return Source("\n".join(parts), level.flags)
