"""XNNPACK graphs assembled by hand: sound ones, which only a stranger would write."""

from dataclasses import replace
from random import Random

import numpy as np

from rushlight.format import xnnpack
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.layouts import Panels
from rushlight.format.packing import Grid, pack_signed
from rushlight.format.program import Handle, Weight
from rushlight.format.windows import Axis
from rushlight.format.xnnpack import Graph, Kind, Node, Settings, Value, encode
from tests.runtime.assembly import function, method, program, signature, tensor
from tests.safety.assembly import KERNEL


def program_of(graph, weights=(), payload=None, **bounds):
    """It has no steps, and its bytecode is no substitute."""
    inputs, outputs = (
        [tensor(f"t{n}", *graph.values[n].shape) for n in ends]
        for ends in (graph.inputs, graph.outputs)
    )
    own, parameters = signature(inputs, outputs, **bounds), tuple(range(len(weights)))
    handle = Handle("xnnpack", KERNEL, own, parameters, payload=payload or encode(graph))
    taken = len(inputs) + len(bounds)
    code = function(taken, len(outputs), *["DROP"] * taken, *[("LOADC", 0)] * len(outputs))
    return program([method(own)], [replace(code, handle=handle)], weights=tuple(weights))


class Odd:
    """A chain of nodes, each with extreme settings and the shape that they give."""

    def __init__(self, seed, first_kind=None):
        self._random, self.weights, self._nodes = Random(int(seed)), [], []
        self._values = [Value(tuple(self._random.choice((1, 1, 2, 3, 5, 8)) for _ in range(4)))]
        self._x = 0
        kinds = self._random.choices([*Kind, *xnnpack.ON_IMAGES], k=self._random.randint(0, 3))
        for kind in (self._random.choice([*Kind]) if first_kind is None else first_kind, *kinds):
            self._add(kind)
        if self._grid:
            self._emit(Kind.CONVERT, self._shape)
        self.graph = Graph(tuple(self._values), tuple(self._nodes), (0,), (self._x,))

    def program(self):
        return program_of(self.graph, self.weights)

    @property
    def _shape(self):
        return self._values[self._x].shape

    @property
    def _grid(self):
        return self._values[self._x].grid

    def _numbers(self, count, *choices):
        return tuple(self._random.choice(choices) for _ in range(count))

    def _new_grid(self):
        return Grid(*self._numbers(1, 1e-3, 0.05, 0.05, 7.0), *self._numbers(1, 0, 128, 255))

    def _weight(self, shape, array=None):
        dtype = FLOAT32 if self._grid else self._random.choice((FLOAT32, FLOAT16))
        array = np.full(shape, 0.25, dtype) if array is None else array
        layout = Panels() if array.ndim > 1 and self._random.random() < 0.5 else None
        self.weights.append(
            Weight("w", array.shape, layout.pack(array) if layout else array, layout)
        )
        self._values.append(Value(shape, len(self.weights) - 1))
        return len(self._values) - 1

    def _emit(self, kind, shape, *others, grid=None, **settings):
        low, high = self._random.choice(((-np.inf, np.inf), (0, 6), (-1, -0.999), (7, np.inf)))
        self._values.append(Value(tuple(shape), grid=grid))
        inputs, self._x = (self._x, *others), len(self._values) - 1
        self._nodes.append(Node(kind, inputs, self._x, Settings(low=low, high=high, **settings)))

    def _view(self, shape):
        if self._shape != shape:
            self._add_floats()
            self._emit(Kind.RESHAPE, shape)

    def _add_floats(self):
        if self._grid:
            self._emit(Kind.CONVERT, self._shape)

    def _add(self, kind):
        if kind not in xnnpack.ON_BYTES:
            self._add_floats()
        *outer, last = self._shape
        if kind in xnnpack.ON_IMAGES and len(outer) != 3:
            self._view((1, 1, int(np.prod(outer)), last))
        x, grid = self._shape, self._grid
        match kind:
            case _ if kind in xnnpack.CONVOLUTIONS | xnnpack.POOLS:
                self._add_window(kind)
            case Kind.FULLY_CONNECTED:
                (count,) = self._numbers(1, 1, 3, 17)
                self._emit(kind, (*outer, count), self._weight((count, last)))
            case Kind.GLOBAL_AVERAGE_POOL:
                self._emit(kind, (x[0], last))
            case Kind.RESIZE:
                (aligns,) = self._numbers(1, False, True)
                self._emit(kind, (x[0], *self._numbers(2, 1, 2, 9), last), align_corners=aligns)
            case Kind.RESHAPE:
                self._emit(kind, self._random.choice(((int(np.prod(x)),), (1, 1, *x[::-1])[-6:])))
            case Kind.PAD:
                before, after = (self._numbers(len(x), 0, 0, 2) for _ in range(2))
                shape = map(sum, zip(before, x, after, strict=True))
                self._emit(kind, shape, grid=grid, before=before, after=after)
            case Kind.BATCH_MATMUL:
                self._view(square := (int(np.prod(x)), 1, 1))
                self._emit(kind, square, self._x)
            case Kind.CONVERT:
                self._emit(kind, x, grid=self._new_grid())
                self._add(self._random.choice(sorted(xnnpack.ON_BYTES)))
            case _ if kind in xnnpack.BINARY:
                broadcast = tuple(self._random.choice((1, size)) for size in x)
                other = self._x if grid or self._random.random() < 0.3 else self._weight(broadcast)
                self._emit(kind, x, other, grid=grid and self._new_grid())
            case _:
                self._emit(kind, x, scalar=self._random.choice((0.0, 0.5, -2.0)))

    def _add_window(self, kind):
        (batch, *sizes, channels), grid = self._shape, self._grid
        is_transposed = kind is Kind.TRANSPOSED_CONVOLUTION
        while True:
            kernel, stride = self._numbers(2, 1, 2, 3, 6), self._numbers(2, 1, 1, 2, 5)
            dilation = self._numbers(2, 1, *[1, 3] * (kind is not Kind.AVERAGE_POOL))
            before, after = (self._numbers(2, 0, 0, 1, 2, 7) for _ in range(2))
            extra = tuple(self._random.randrange(step) * is_transposed for step in stride)
            axes = map(Axis, kernel, stride, dilation, before, after)
            slide = Axis.extent if is_transposed else Axis.positions
            pixels = [*map(int.__add__, map(slide, axes, sizes), extra)]
            if min(pixels) > 0:
                break
        window = {"stride": stride, "dilation": dilation, "before": before, "after": after}
        if kind in xnnpack.POOLS:
            return self._emit(kind, (batch, *pixels, channels), grid=grid, kernel=kernel, **window)
        groups, each = self._random.choice((1, channels)), self._random.choice((1, 3))
        count = groups * each
        shape = (*((channels, each) if is_transposed else (count, channels // groups)), *kernel)
        weights = [self._weight(shape, pack_signed(np.ones(shape)) if grid else None)]
        weights += [self._weight((count,)) for _ in range(2 if grid else self._random.randrange(2))]
        window |= {"output_padding": extra, "groups": groups, "grid": grid and self._new_grid()}
        return self._emit(kind, (batch, *pixels, count), *weights, **window)
