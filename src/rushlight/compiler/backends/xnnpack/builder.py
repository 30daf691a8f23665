"""Turns a region's steps into the graph that its handle holds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rushlight.compiler.backends.xnnpack.conversions import fold_conversions
from rushlight.compiler.backends.xnnpack.fusion import Operation, Tensor, fuse, within
from rushlight.compiler.backends.xnnpack.layouts import Layout, Order, broadcast_order, image_order
from rushlight.compiler.backends.xnnpack.operators import PLAIN, Step
from rushlight.compiler.ir.graph import Constant, Region, Value
from rushlight.compiler.ir.symbolic import Shape, prod, to_size
from rushlight.format import xnnpack as payload
from rushlight.format.dtypes import FLOAT32, INT32
from rushlight.format.packing import Grid
from rushlight.format.xnnpack import BINARY, LAYERS, ON_IMAGES, POOLS, Kind, Settings


def build(
    region: Region, steps: Sequence[Step], layout: Layout
) -> tuple[payload.Graph | payload.Layer, list[Constant]]:
    """The state of the region's object, and the weights that it refers to."""
    builder = _Builder(layout)
    for step in steps:
        builder.add(step)
    outputs = builder.outputs(region.outputs)
    inputs = [builder.read(value) for value in region.inputs]
    nodes = fuse(builder.nodes, outputs)
    if any(node.kind is Kind.CONVERT for node in nodes):
        nodes = fuse(fold_conversions(nodes, outputs), outputs)

    tensors = dict.fromkeys([*inputs, *(t for n in nodes for t in (*n.inputs, n.output))])
    weights = list(dict.fromkeys(tensor.weight for tensor in tensors if tensor.weight))
    first, x = nodes[0], region.inputs[0]
    if len(nodes) == 1 and first.kind in LAYERS:
        stored = _in_order(x, region.orders[x]) if x in region.orders else x.shape
        is_plain = _as_image(stored) == first.inputs[0].shape
        if is_plain or first.kind is Kind.FULLY_CONNECTED:
            return payload.Layer(first.kind, first.settings), weights

    ids = {tensor: number for number, tensor in enumerate(tensors)}

    def numbers(listed: Sequence[Tensor]) -> tuple[int, ...]:
        return tuple(ids[tensor] for tensor in listed)

    def value(tensor: Tensor) -> payload.Value:
        weight = weights.index(tensor.weight) if tensor.weight else None
        return payload.Value(tuple(map(to_size, tensor.shape)), weight, tensor.axes, tensor.grid)

    numbered = (payload.Node(n.kind, numbers(n.inputs), ids[n.output], n.settings) for n in nodes)
    values = tuple(map(value, tensors))
    return payload.Graph(values, tuple(numbered), numbers(inputs), numbers(outputs)), weights


class _Builder:
    """A view costs nothing here. XNNPACK's reshape copies, so one is added only where needed."""

    def __init__(self, layout: Layout) -> None:
        self.nodes: list[Operation] = []
        self._layout = layout
        self._viewed: dict[Value, Value] = {}
        self._tensors: dict[Value, list[Tensor]] = {}
        """Each value's tensor, and then the reshaped copies of it."""

    def read(self, value: Value, shape: Shape | None = None) -> Tensor:
        """The value's memory in this shape, or in any. An input takes the first that is wanted."""
        own = shape or _in_order(value, self._layout[value])
        forms = self._tensors.setdefault(self._viewed.get(value, value), [Tensor(own)])
        if not (matching := [tensor for tensor in forms if shape in (None, tensor.shape)]):
            matching.append(self._copy(forms[0], own))
            forms += matching
        return matching[0]

    def outputs(self, values: Sequence[Value]) -> list[Tensor]:
        """Each must be made by a node, and be no other output."""
        available, tensors = {node.output for node in self.nodes}, []
        for tensor in map(self.read, values):
            tensors.append(tensor if tensor in available else self._copy(tensor, tensor.shape))
            available.discard(tensor)
        return tensors

    def add(self, step: Step) -> None:
        if step.kind is Kind.RESHAPE:
            self._viewed[step.output] = self._viewed.get(step.operands[0], step.operands[0])
        else:
            self._tensors[step.output] = [self._compute(step)]

    def _compute(self, step: Step) -> Tensor:
        kind, settings, x, out = step.kind, step.settings, step.operands[0], step.output
        order = self._layout[out]
        shape = _in_order(out, order)
        if kind in BINARY:
            return self._binary(step, order)
        if kind in ON_IMAGES:
            image = _in_order(x, image_order(step))
            if kind in POOLS and x.rank == 3:
                image, shape = (1, *image), (1, *shape)
            shape = x.shape[:2] if kind is Kind.GLOBAL_AVERAGE_POOL else _as_image(shape)
            inputs = [self._rounded(self.read(x, _as_image(image)), step.grid)]
        elif kind is Kind.BATCH_MATMUL:
            inputs = [self.read(operand, _as_stack(operand.shape)) for operand in step.operands]
            shape = _as_stack(shape)
        elif kind in (Kind.FULLY_CONNECTED, Kind.SOFTMAX):
            inputs = [self._rows(x, _in_order(x, order))]
            shape = (*inputs[0].shape[:-1], shape[-1])
        elif kind is Kind.PAD:
            inputs = [self.read(x, _in_order(x, order))]
            before = tuple(settings.before[axis] for axis in order)
            after = tuple(settings.after[axis] for axis in order)
            settings = replace(settings, before=before, after=after)
        elif kind is Kind.CONVERT:
            return self._rounded(self.read(x), step.grid)
        elif kind is Kind.CLAMP:
            return self._clamp(self.read(x), settings)
        else:
            inputs = [self.read(x)]
            shape = inputs[0].shape
        for weight in step.operands[len(inputs) :]:
            assert isinstance(weight, Constant)
            sizes = weight.shape
            if weight.dtype == INT32:
                sizes = (sizes[0], x.shape[1] // settings.groups, *sizes[2:])
            inputs.append(Tensor((*sizes[:2], 1, sizes[2]) if len(sizes) == 3 else sizes, weight))
        return self._emit(kind, inputs, shape, settings)

    def _rounded(self, x: Tensor, grid: Grid | None) -> Tensor:
        if grid is None or (x.decodes and x.decodes.grid == grid):
            return x
        encoded = self._emit(Kind.CONVERT, [x], x.shape)
        decoded = self._emit(Kind.CONVERT, [encoded], x.shape)
        encoded.grid, decoded.decodes = grid, encoded
        return decoded

    def _rows(self, value: Value, shape: Shape) -> Tensor:
        forms = self._tensors.get(self._viewed.get(value, value), ())
        usable = (t for t in forms if len(t.shape) > 1 and t.shape[-1] == shape[-1])
        return next(usable, None) or self.read(value, shape if len(shape) > 1 else (1, *shape))

    def _binary(self, step: Step, order: Order) -> Tensor:
        out = step.output
        tensors = [x for x in step.operands if not (isinstance(x, Constant) and x.numel == 1)]
        is_uniform = all(x.shape == out.shape and not isinstance(x, Constant) for x in tensors)
        shape = self.read(tensors[0]).shape if is_uniform else _in_order(out, order)

        def operand(x: Value) -> Tensor:
            sizes = (*[1] * (out.rank - x.rank), *x.shape)
            aligned = tuple(sizes[axis] for axis in order)
            if not isinstance(x, Constant):
                return self.read(x, shape if is_uniform else aligned)
            return Tensor((1,) if x.numel == 1 else aligned, x, broadcast_order(order, x))

        return self._emit(step.kind, list(map(operand, step.operands)), shape)

    def _clamp(self, x: Tensor, settings: Settings) -> Tensor:
        bounds = within(x.bounds, settings)
        if bounds.low < bounds.high:
            return self._emit(Kind.CLAMP, [x], x.shape, bounds, bounds=bounds)
        # XNNPACK would merge the two clamps into an empty range. The result is this one number.
        zeros = self._emit(Kind.MULTIPLY, [x, _scalar(0)], x.shape)
        return self._emit(Kind.ADD, [zeros, _scalar(bounds.low)], x.shape)

    def _copy(self, x: Tensor, shape: Shape) -> Tensor:
        return self._emit(Kind.RESHAPE, [x], shape, bounds=x.bounds)

    def _emit(
        self,
        kind: Kind,
        inputs: list[Tensor],
        shape: Shape,
        settings: Settings = PLAIN,
        bounds: Settings = PLAIN,
    ) -> Tensor:
        self.nodes.append(Operation(kind, inputs, Tensor(shape, bounds=bounds), settings))
        return self.nodes[-1].output


def _scalar(number: float) -> Tensor:
    return Tensor((1,), Constant(np.array(number, FLOAT32)))


def _in_order(value: Value, order: Order) -> Shape:
    return tuple(value.shape[axis] for axis in order)


def _as_image(shape: Shape) -> Shape:
    return (shape[0], 1, *shape[1:]) if len(shape) == 3 else shape


def _as_stack(shape: Shape) -> Shape:
    return prod(shape[:-2]), *shape[-2:]
