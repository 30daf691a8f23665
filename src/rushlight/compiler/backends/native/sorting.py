"""The kernels that call c/sort.h, and the memory that it needs."""

from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.loops.indices import variable
from rushlight.compiler.loops.scalars import Load
from rushlight.compiler.loops.steps import RunningExtreme, Sort
from rushlight.format.dtypes import INT64
from rushlight.sdk.code import braced

SORTING_COST, RUNNING_EXTREME_COST = 20, 4
"""In simple operations, for each value."""
DIGIT_BITS = 11
BYTES_A_VALUE = 4 * INT64.itemsize
COUNTER_BYTES = -(-64 // DIGIT_BITS) * 2**DIGIT_BITS * INT64.itemsize
"""Passes within passes each keep a count for every digit, and share out the bits of a key."""


def write_sort(sort: Sort, kernel: Kernel) -> None:
    row, dtype = variable(sort.rows), sort.values.dtype
    scratch = kernel.scratch(sort.length * BYTES_A_VALUE + COUNTER_BYTES)
    kind = dtype.itemsize, int(dtype.kind == "f"), int(sort.is_descending)
    settings = map(kernel.index, (sort.length, sort.kept, *kind, scratch))
    kernel.line(f"const rl_sorter sorter = {braced(settings)};")
    with kernel.parallel([row], sort.rows * sort.length * SORTING_COST, ["row"]):
        values = kernel.address(Load(sort.values, row.dim * sort.length))
        positions = kernel.address(Load(sort.positions, row.dim * sort.kept))
        skipped = kernel.element(Load(sort.skipped, row.dim))
        kernel.call("rl_sort", "&sorter", values, skipped, positions)


def write_running_extreme(step: RunningExtreme, kernel: Kernel) -> None:
    row, function = variable(step.rows), f"rl_running_extreme_{step.values.dtype}"
    with kernel.parallel([row], step.rows * step.length * RUNNING_EXTREME_COST, ["row"]):
        places = (kernel.address(Load(x, row.dim * step.length)) for x in step.buffers())
        kernel.call(function, *places, 0, step.length, int(step.is_least))
