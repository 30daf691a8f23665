"""The schedules of integer products."""

from dataclasses import replace

from rushlight.compiler.backends.native.kernel import Kernel, Span
from rushlight.compiler.backends.native.schedules import whole_bytes
from rushlight.compiler.backends.native.schedules.arithmetic import Blocks, Bytes, Quads
from rushlight.compiler.backends.native.schedules.product import Schedule
from rushlight.compiler.backends.native.schedules.streams import StreamedProducts, has_few_rows
from rushlight.compiler.backends.native.vectorization import is_lengthy
from rushlight.compiler.ir.symbolic import Dim, minimum, prod
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import position_of, positions_of, variable
from rushlight.compiler.loops.scalars import Load, sums_in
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


class ByteSchedule(Schedule):
    step: ByteProduct
    shift = "RL_DOT_SHIFT"
    """What the tiles take from each byte of a row."""

    def _finish(self, rows: Span, columns: Span, sums: Load) -> None:
        self._store(self.step.store, rows, columns, sums)

    def _excess(self) -> str:
        """What the tiles' sums have too much of, in a vector of columns."""
        zero_point = f"(int32_t)({self.kernel.index(self.step.zero_point)} - {self.shift})"
        return f"{zero_point} * rl_load_words({self.kernel.address(self.step.column_sums)})"

    def _store(self, store: Store, rows: Span, columns: Span, sums: Load) -> None:
        """It goes down the rows, which share a column's scale, bias and zero point."""
        kernel, step, row = self.kernel, self.step, self.step.row
        has_rows = all(row in total.symbols for total in sums_in(store.value))

        def at(own: Dim, excess: str) -> Store:
            place = (own - rows[0]) * self.width + step.column.dim - columns[0]
            words, moved = kernel.address(sums, place), store.substitute({row: own})
            kernel.accumulate(moved.value, f"rl_to_float(rl_load_words({words}) - {excess})")
            return moved

        for span in kernel.whole_and_rest(*columns):
            with kernel.vector_loop(step.column, *span, name="column"):
                excess = kernel.define("rl_mask", "excess", self._excess())
                if has_rows and is_lengthy(store.value):
                    # A short tile does its last row again.
                    each = (minimum(rows[0] + n, rows[1] - 1) for n in range(self.height))
                    kernel.store_abreast([at(kernel.let("row", own), excess) for own in each])
                    continue
                kernel.hoist([store.value] * has_rows, {row})
                with kernel.loop(row, *rows, name="row"):
                    kernel.store(at(row.dim, excess))


class _WholeByteSchedule(ByteSchedule):
    shift = str(whole_bytes.SHIFT)

    def _excess(self) -> str:
        negatives = f"rl_load_words({self.kernel.address(self.step.negative_sums)})"
        return f"{super()._excess()} + {negatives}"


def write_byte_product(step: ByteProduct, kernel: Kernel, is_shared: bool = True) -> None:
    if not (step.has_small_pairs or kernel.level.sums_any_bytes):
        whole = whole_bytes.WholeBytes()
        _WholeByteSchedule(step, kernel, whole, padding=step.zero_point).write(is_shared)
        return
    arithmetic = Bytes()
    if step.has_small_quads and kernel.level.widens_pairs:
        step, arithmetic = replace(step, depth=step.depth // 2), Quads()
    ByteSchedule(step, kernel, arithmetic, padding=step.zero_point).write(is_shared)
