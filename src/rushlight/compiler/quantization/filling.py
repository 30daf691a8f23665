"""Gives a convolution of few input channels more of them, so that its packed words are full.

A word holds one tap of four channels. So the filter is cut along one axis into pieces that become
channels, and each piece reads its own shifted copy of the input.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil, prod

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.operators import Concatenate, Convolution, Pad, Slice
from rushlight.compiler.ir.symbolic import Dim, ceil_divide
from rushlight.compiler.loops.indices import with_item
from rushlight.compiler.loops.ops.convolution import Window

_WORD_CHANNELS = 4
_MOST_KEPT = 0.8
"""Of the words. A smaller saving does not repay the copies."""


@dataclass(frozen=True)
class _Cut:
    axis: int
    pieces: int
    is_interleaved: bool = False
    """Whether the pieces take taps in turn. The copies then share out the input between them."""

    def shape_of(self, weight: Constant) -> list[int]:
        shape = list(weight.data.shape)
        shape[1] *= self.pieces
        shape[self.axis] = ceil(shape[self.axis] / self.pieces)
        return shape

    def words_in(self, weight: Constant) -> int:
        _, channels, *taps = self.shape_of(weight)
        return ceil(channels / _WORD_CHANNELS) * prod(taps)

    def filter(self, weight: Constant) -> Constant:
        """Zeros make the pieces equal."""
        widths = [(0, 0)] * weight.rank
        widths[self.axis] = 0, -weight.data.shape[self.axis] % self.pieces
        whole = np.pad(weight.data, widths)
        taps = np.arange(whole.shape[self.axis])
        shares = (
            taps.reshape(-1, self.pieces).T if self.is_interleaved else np.split(taps, self.pieces)
        )
        return Constant(np.concatenate([whole.take(x, self.axis) for x in shares], 1), weight.name)


def fill_words(module: Module, weights: Mapping[Constant, list[Node]]) -> None:
    """Each weight is given with the convolutions that read it."""
    chosen: dict[Node, tuple[_Cut, Constant]] = {}
    for weight, nodes in weights.items():
        if cut := _best_cut(weight, [*map(Window.of, nodes)]):
            chosen |= dict.fromkeys(nodes, (cut, cut.filter(weight)))

    def rule(node: Node, graph: Rewriter) -> Replacement:
        return _convolve_pieces(node, graph, *chosen[node]) if node in chosen else None

    rewrite(module, rule)


def _best_cut(weight: Constant, windows: list[Window]) -> _Cut | None:
    def cut(axis: int, pieces: int) -> _Cut:
        steps = [(x.stride[axis - 2] % pieces, x.dilation[axis - 2]) for x in windows]
        return _Cut(axis, pieces, is_interleaved=set(steps) == {(0, 1)})

    # Of equally good axes, the last keeps the pieces' taps together in memory.
    axes, counts = range(weight.rank - 1, 1, -1), range(2, _WORD_CHANNELS + 1)
    best = min((cut(axis, n) for n in counts for axis in axes), key=lambda x: x.words_in(weight))
    pays = best.words_in(weight) <= _MOST_KEPT * _Cut(2, 1).words_in(weight)
    return best if pays and all(window.groups == 1 for window in windows) else None


def _convolve_pieces(node: Node, graph: Rewriter, cut: _Cut, weight: Constant) -> Value:
    layer, window, axis = Convolution.read(node), Window.of(node), cut.axis
    x, taps = layer.x, weight.shape[axis]
    before, dilation = window.padding[axis - 2], window.dilation[axis - 2]
    after = before + (cut.pieces * taps - layer.weight.shape[axis]) * dilation

    def resized(shape: tuple[Dim, ...], along: int, size: Dim) -> Value:
        return Value(x.dtype, tuple(with_item(shape, along, size)))

    if (before, after) != (0, 0):
        widths = [*[0, 0] * (x.rank - 1 - axis), before, after]
        x = graph.emit(Pad(x, widths, 0), resized(x.shape, axis, x.shape[axis] + before + after))
    shift, step = (1, cut.pieces) if cut.is_interleaved else (taps * dilation, 1)
    reach = x.shape[axis] - (cut.pieces - 1) * shift
    copy = resized(x.shape, axis, ceil_divide(reach, step))
    starts = (n * shift for n in range(cut.pieces))
    copies = [graph.emit(Slice(x, axis, start, start + reach, step), copy) for start in starts]
    whole = replace(
        layer,
        x=graph.emit(Concatenate(copies, 1), resized(copy.shape, 1, weight.shape[1])),
        weight=weight,
        stride=list(with_item(window.stride, axis - 2, window.stride[axis - 2] // step)),
        padding=list(with_item(window.padding, axis - 2, 0)),
    )
    return graph.emit(whole, node.output)
