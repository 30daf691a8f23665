"""Attention for a few queries, as when a language model decodes.

Keys and values are read where they lie, which suits a cache that is mostly old.
"""

from dataclasses import dataclass

from rushlight.compiler.backends.native.kernel import Kernel, Span, Template
from rushlight.compiler.ir.symbolic import minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, position_of, variable
from rushlight.compiler.loops.lowering import accumulator
from rushlight.compiler.loops.scalars import Load, Reduce
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.loops.templates.steps import Attention
from rushlight.format.dtypes import FLOAT32

_KEYS_FOR_A_ROW = 256


@dataclass(eq=False)
class AttentionByRow(Attention, Template):
    """One query at a time, for when there are too few to fill the lanes."""

    def write(self, kernel: Kernel) -> None:
        row, outputs = (Buffer(FLOAT32, extent_of(v)) for v in (self.depth, self.feature))
        scores = Buffer(FLOAT32, _KEYS_FOR_A_ROW)
        for buffer, name in ((row, "row"), (scores, "scores"), (outputs, "outputs")):
            kernel.declare(buffer, name)
        output = Load(outputs, position_of(self.feature))
        with kernel.parallel([self.batch, self.query], self.work, ["batch", "query"]):
            kernel.call("__builtin_memset", "outputs", 0, outputs.nbytes)
            kernel.line("float greatest = -RL_INFINITY, total = 0, top;")
            with kernel.vector_loop(self.depth, name="depth"):
                kernel.store(Store(Load(row, self.depth.dim), self.scaled_query))
            first, seen = variable(extent_of(self.key)), self.keys_seen(self.query.dim + 1)
            with kernel.loop(first, 0, seen, _KEYS_FOR_A_ROW, name="first_key"):
                stop = kernel.let("stop_key", minimum(first.dim + _KEYS_FOR_A_ROW, seen))
                keys = first.dim, stop
                weight = Load(scores, self.key.dim - first.dim)
                self._weigh(kernel, keys, Load(row, self.depth.dim), weight)
                with kernel.vector_loop(self.feature, name="feature"):
                    weighted = Reduce("add", self.key, *keys, weight * self.value_element)
                    part = kernel.vector(weighted)
                    faded = accumulator([extent_of(self.feature)])[[position_of(self.feature)]]
                    kernel.accumulate(faded, f"{kernel.vector(output)} * fade + {part}")
                    kernel.store(Store(output, faded))
            empty = kernel.scalar(self.unattended)
            kernel.line(f"const float share = total == 0 ? {empty} : 1 / total;")
            with kernel.vector_loop(self.feature, name="feature"):
                kernel.accumulate(self.store.value, f"{kernel.vector(output)} * share")
                kernel.store(self.store)

    def _weigh(self, kernel: Kernel, keys: Span, query: Load, weight: Load) -> None:
        with kernel.loop(self.key, *keys, name="key"):
            raw = Reduce("add", self.depth, 0, extent_of(self.depth), query * self.key_element)
            kernel.accumulate(self.score, kernel.scalar(raw))
            kernel.store(Store(weight, self.score))
        kernel.rescore(keys, (self.query.dim, self.query.dim + 1), "scores", 1)
        with kernel.block():
            highest = kernel.scalar(Reduce("max", self.key, *keys, weight))
            kernel.line(f"top = {highest} < greatest ? greatest : {highest};")
        kernel.line("const float base = top == -RL_INFINITY ? 0 : top;")
        with kernel.vector_loop(self.key, *keys, name="key"):
            place = kernel.address(weight)
            kernel.line(f"rl_store({place}, rl_exp_weight({kernel.vector(weight)} - base));")
        kernel.line("const float fade = rl_exp_weight(rl_splat(greatest - base))[0];")
        with kernel.block():
            weights = kernel.scalar(Reduce("add", self.key, *keys, weight))
            kernel.line(f"total = total * fade + {weights};")
        kernel.line("greatest = top;")
