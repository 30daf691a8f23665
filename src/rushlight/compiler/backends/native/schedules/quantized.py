"""The schedules of integer products."""

from dataclasses import replace

from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.schedules import whole_bytes
from rushlight.compiler.backends.native.schedules.arithmetic import Blocks, Bytes, Quads
from rushlight.compiler.backends.native.schedules.byte_epilogue import ByteEpilogue
from rushlight.compiler.backends.native.schedules.byte_winograd import ByteWinograd, tiling_of
from rushlight.compiler.backends.native.schedules.product import Schedule
from rushlight.compiler.backends.native.schedules.streams import StreamedProducts, has_few_rows
from rushlight.compiler.ir.symbolic import prod
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import position_of, positions_of, variable
from rushlight.compiler.loops.scalars import Load
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.quantized import BlockProduct, ByteProduct, QuantizeRows
from rushlight.format.dtypes import FLOAT32
from rushlight.format.packing import BLOCK


def write_quantizing(step: QuantizeRows, kernel: Kernel) -> None:
    *rows, block, _ = step.blocks.variables
    k, floats = variable(BLOCK), Buffer(FLOAT32, BLOCK)
    value = step.source[(*positions_of(rows), position_of(block) * BLOCK + k.dim)]
    target = place_of(step.blocks[(*positions_of([*rows, block]), 0)])
    kernel.declare(floats, "floats")
    with kernel.parallel(rows, 4 * prod(step.source.shape)):
        kernel.hoist([value], {block, k})
        with kernel.loop(block, name="block"):
            with kernel.vector_loop(k):
                kernel.store(Store(Load(floats, k.dim), value))
            kernel.call("rl_quantize_block", "floats", kernel.address(target))


def write_block_product(step: BlockProduct, kernel: Kernel) -> None:
    if has_few_rows(step):
        StreamedProducts([step]).write(kernel)
    else:
        Schedule(step, kernel, Blocks(step.bits), scales=step.group_scales).write()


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
