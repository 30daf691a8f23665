"""The schedules of integer products."""

from functools import partial

from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.schedules.arithmetic import Blocks, Bytes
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


def byte_result(step: ByteProduct, kernel: Kernel, shift: str, place: str) -> str:
    """The floats that a vector of sums stands for. `shift` is the tiles' RL_DOT_SHIFT."""
    sums = f"rl_load_words({kernel.address(step.column_sums)})"
    excess = f"(int32_t)({kernel.index(step.zero_point)} - {shift}) * {sums}"
    return f"rl_to_float(rl_load_words({place}) - {excess})"


def write_byte_product(step: ByteProduct, kernel: Kernel) -> None:
    result = partial(byte_result, step, kernel, "RL_DOT_SHIFT")
    Schedule(step, kernel, Bytes(), padding=step.zero_point, result=result).write()
