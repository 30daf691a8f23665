"""The schedules of integer products."""

from dataclasses import replace

from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.schedules import whole_bytes
from rushlight.compiler.backends.native.schedules.arithmetic import Bytes, Quads
from rushlight.compiler.backends.native.schedules.byte_epilogue import ByteEpilogue
from rushlight.compiler.backends.native.schedules.byte_winograd import ByteWinograd, tiling_of
from rushlight.compiler.backends.native.schedules.product import Schedule
from rushlight.compiler.backends.native.schedules.streams import (
    StreamedProducts,
    blocks_for,
    has_few_rows,
)
from rushlight.compiler.ir.symbolic import minimum, prod
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, position_of, positions_of, variable
from rushlight.compiler.loops.scalars import Load
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.quantized import BlockProduct, ByteProduct, QuantizeRows
from rushlight.format.dtypes import FLOAT32
from rushlight.format.packing import BLOCK

_RUN_BLOCKS = 16
"""So many of a row's blocks are computed, and then rounded together."""


def write_quantizing(step: QuantizeRows, kernel: Kernel) -> None:
    """Unless the floats are in memory already, they are made here and never reach it."""
    *rows, block, _ = step.blocks.variables
    source, blocks = step.source, extent_of(block)
    k, floats = variable(source.shape[-1]), Buffer(FLOAT32, _RUN_BLOCKS * BLOCK)
    value = source[positions_of([*rows, k])]
    is_stored = source.dtype == FLOAT32 and source.is_dense_along(source.rank - 1)
    if not is_stored:
        kernel.declare(floats, "floats")
    with kernel.parallel(rows, 4 * prod(source.shape)):
        kernel.hoist([value], {k})
        with kernel.loop(block, 0, blocks, _RUN_BLOCKS, name="block"):
            first = position_of(block) * BLOCK
            count = minimum(blocks - position_of(block), _RUN_BLOCKS)
            if is_stored:
                start = place_of(source[(*positions_of(rows), first)])
            else:
                start = Load(floats, 0)
                with kernel.vector_loop(k, first, first + count * BLOCK):
                    kernel.store(Store(Load(floats, k.dim - first), value))
            target = kernel.address(place_of(step.blocks[(*positions_of([*rows, block]), 0)]))
            kernel.call(
                "rl_quantize_blocks", kernel.address(start), count, int(step.is_bounded), target
            )


def write_block_product(step: BlockProduct, kernel: Kernel) -> None:
    if has_few_rows(step):
        StreamedProducts([step]).write(kernel)
    else:
        Schedule(
            step, kernel, blocks_for(step, kernel.level, has_strips=False), scales=step.group_scales
        ).write()


class ByteSchedule(ByteEpilogue, Schedule):
    step: ByteProduct


class _WholeByteSchedule(ByteSchedule):
    shift = str(whole_bytes.SHIFT)

    def _excess(self) -> str:
        negatives = f"rl_load_words({self.kernel.address(self.step.negative_sums)})"
        return f"{super()._excess()} + {negatives}"


def write_byte_product(step: ByteProduct, kernel: Kernel, is_shared: bool = True) -> None:
    if is_shared and (tiling := tiling_of(step, kernel.level)):
        ByteWinograd(step, tiling, kernel).write()
        return
    if not (step.has_small_pairs or kernel.level.sums_any_bytes):
        whole = whole_bytes.WholeBytes()
        _WholeByteSchedule(step, kernel, whole, padding=step.zero_point).write(is_shared)
        return
    arithmetic = Bytes()
    if step.has_small_quads and kernel.level.widens_pairs:
        step, arithmetic = replace(step, depth=step.depth // 2), Quads()
    ByteSchedule(step, kernel, arithmetic, padding=step.zero_point).write(is_shared)
