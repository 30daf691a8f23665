"""What becomes of a product of bytes: it loses its zero point's share, and goes on in floats."""

from rushlight.compiler.backends.native.kernel import Kernel, Span
from rushlight.compiler.backends.native.vectorization import is_lengthy
from rushlight.compiler.ir.symbolic import Dim, minimum
from rushlight.compiler.loops.scalars import Load, sums_in
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.loops.templates.quantized import ByteProduct


class ByteEpilogue:
    """The part of a schedule that finishes a tile's sums."""

    step: ByteProduct
    kernel: Kernel
    height: int
    width: int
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
