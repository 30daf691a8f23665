"""A nest that rounds planes of floats to pixels of four bytes, as an image's first layer needs.

Its innermost loop is too short for a vector, so the pixels of a line go across the lanes.
"""

from dataclasses import dataclass
from functools import reduce
from operator import and_

from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.vectorization import encoded_value, is_worth_vectorizing
from rushlight.compiler.ir.symbolic import Symbol, minimum
from rushlight.compiler.loops.indices import extent_of, stride_of, variable
from rushlight.compiler.loops.scalars import (
    TRUE,
    Branch,
    Const,
    Scalar,
    conjuncts,
    index,
    margin_of,
    substitute,
)
from rushlight.compiler.loops.steps import Nest, Store
from rushlight.format.dtypes import UINT8

_CHANNELS = 4


@dataclass(frozen=True)
class BytePixels:
    store: Store
    x: Symbol
    channel: Symbol
    is_inside: Scalar
    """Where there is no padding. It holds between any two pixels at which it does."""
    codes: list[Scalar]
    """Of each channel there."""

    @staticmethod
    def of(nest: Nest) -> "BytePixels | None":
        store = nest.store
        if len(nest.variables) < 2 or store.value.dtype != UINT8:
            return None
        *_, x, channel = nest.variables
        strides = [stride_of(store.target.offset, v) for v in (x, channel)]
        if extent_of(channel) != _CHANNELS or strides != [_CHANNELS, 1]:
            return None
        is_inside: Scalar = TRUE
        value = store.value
        if isinstance(value, Branch) and channel not in value.condition.symbols:
            is_inside, value = value.condition, value.then
        margins = map(margin_of, (term for term in conjuncts(is_inside) if term is not TRUE))
        is_convex = all(m is not None and isinstance(stride_of(m, x), int) for m in margins)
        codes = [substitute(value, {channel: n}) for n in range(_CHANNELS)]
        are_vectors = all(
            isinstance(code, Const) or (encoded_value(code) and is_worth_vectorizing(code, x))
            for code in codes
        )
        return (
            BytePixels(store, x, channel, is_inside, codes) if is_convex and are_vectors else None
        )

    def write_line(self, kernel: Kernel) -> None:
        x, width, lanes = self.x, extent_of(self.x), kernel.level.lanes
        first = variable(width)
        with kernel.loop(first, 0, width, lanes, name="first"):
            ends = (substitute(self.is_inside, {x: first.dim + n}) for n in (0, lanes - 1))
            is_whole = reduce(and_, ends, index(first.dim + lanes) <= index(width))
            with kernel.block(f"if ({kernel.scalar(is_whole)})"):
                self._write_vector(kernel, first)
            with (
                kernel.block("else"),
                kernel.loop(x, first.dim, minimum(first.dim + lanes, width), name="x"),
                kernel.loop(self.channel, name="channel"),
            ):
                kernel.store(self.store)

    def _write_vector(self, kernel: Kernel, first: Symbol) -> None:
        lane = variable(kernel.level.lanes)
        place = {self.x: first.dim + lane.dim}

        def byte(code: Scalar) -> str:
            if isinstance(code, Const):
                return f"{kernel.scalar(code)}u"
            floats = ", ".join(map(kernel.vector, substitute(code, place).children))
            return f"(rl_bits)__builtin_convertvector(rl_codes({floats}), rl_mask)"

        with kernel.vector_loop(lane, name="lane"):
            words = " | ".join(f"{byte(code)} << {8 * n}" for n, code in enumerate(self.codes))
            target = self.store.substitute({**place, self.channel: 0}).target
            pixels = kernel.define("rl_bits", "pixels", f"(rl_bits){{0}} | {words}")
            kernel.call(
                "__builtin_memcpy", kernel.address(target), f"&{pixels}", f"sizeof {pixels}"
            )
