"""Checks a graph before XNNPACK sees it. Older releases believe whatever shapes they are told."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from rushlight.format.container import Malformed
from rushlight.format.dtypes import FLOAT16, FLOAT32, INT32
from rushlight.format.program import Weight
from rushlight.format.sizes import Size, evaluate
from rushlight.format.windows import Axis
from rushlight.format.xnnpack import (
    BINARY,
    LAYERS,
    MAX_RANK,
    ON_IMAGES,
    POOLS,
    Graph,
    Kind,
    Node,
    Settings,
)
from rushlight.runtime.backends.base import Declined

Shape: TypeAlias = tuple[int, ...]

MAX_SETTING = 1 << 24
_MAX_ELEMENTS = 1 << 31


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Malformed(problem)


def check_structure(graph: Graph, weights: Sequence[Weight]) -> None:
    """All that does not depend on sizes."""
    static = {index for index, value in enumerate(graph.values) if value.weight is not None}
    packed = {node.inputs[1] for node in graph.nodes if len(node.inputs) == 4}
    for index, value in enumerate(graph.values):
        require(1 <= len(value.shape) <= MAX_RANK, "a value has too few or too many dimensions")
        if value.weight is not None:
            require(value.weight < len(weights), "a weight does not exist")
            weight = weights[value.weight]
            sizes = [size for size in value.shape if isinstance(size, int)]
            fits, dtypes = len(sizes) == len(value.shape), [FLOAT32, FLOAT16]
            if index in packed and len(sizes) == 4:
                sizes[1], dtypes = -(-sizes[1] // 4), [INT32]
            fits &= math.prod(sizes) == math.prod(weight.shape) and weight.stored.dtype in dtypes
            require(fits, "a weight does not fit its value")
            is_order = sorted(value.axes) in ([], list(range(len(weight.shape))))
            require(is_order, "a weight's axes do not list its dimensions")

    made = [node.output for node in graph.nodes]
    definitions = sorted([*static, *graph.inputs, *made])
    require(definitions == list(range(len(graph.values))), "a value is not defined exactly once")
    is_distinct = len(set(graph.outputs)) == len(graph.outputs)
    require(made and is_distinct and set(graph.outputs) <= set(made), "its outputs are bad")
    reads = [index for node in graph.nodes for index in node.inputs]
    require({*reads, *graph.outputs} == set(definitions), "a value is missing, or is never read")
    require(all(reads.count(index) == 1 for index in static), "nodes share a weight's value")

    ends = (*static, *graph.inputs, *graph.outputs)
    require(not any(graph.values[index].grid for index in ends), "bytes cross its boundary")

    defined = {*static, *graph.inputs}
    for node in graph.nodes:
        require(defined.issuperset(node.inputs), "a value is read before it is made")
        defined.add(node.output)
        is_static = [index in static for index in node.inputs]
        if _is_on_bytes(graph, node) and node.kind is Kind.CONVOLUTION:
            allowed = [[False, True, True, True]]
        elif node.kind in LAYERS:
            allowed = [[False, True], [False, True, True]]
        elif node.kind in BINARY:
            allowed = [[False, False], [False, True], [True, False]]
        else:
            allowed = [[False, False] if node.kind is Kind.BATCH_MATMUL else [False]]
        require(is_static in allowed, f"{node.kind.name} has the wrong inputs")
        check_settings(node.kind, node.settings)


def _is_on_bytes(graph: Graph, node: Node) -> bool:
    """Checks too that floats and bytes do not mix."""
    operands = node.inputs[:1] if node.kind in LAYERS else node.inputs
    kinds = {graph.values[index].grid is not None for index in (*operands, node.output)}
    allowed = [{False, True}] if node.kind is Kind.CONVERT else [{False}]
    allowed += [{True}] * (node.kind in (Kind.CONVOLUTION, Kind.ADD, Kind.MAX_POOL, Kind.PAD))
    require(kinds in allowed, f"{node.kind.name} cannot take or give bytes")
    return kinds == {True}


def check_settings(kind: Kind, settings: Settings) -> None:
    steps = (settings.kernel, settings.stride, settings.dilation)
    paddings = (settings.before, settings.after, settings.output_padding)
    pairs = steps if kind is Kind.PAD else (*steps, *paddings)
    require(all(len(pair) == 2 for pair in pairs), "a setting is not a pair")
    for least, group in ((1, (*steps, (settings.groups,))), (0, paddings)):
        in_range = all(least <= number < MAX_SETTING for numbers in group for number in numbers)
        require(in_range, "a setting is out of range")
    require(settings.low < settings.high, "a clamp's range is empty")


def shapes_at(graph: Graph, symbols: Mapping[str, int]) -> list[Shape]:
    """Each value's shape, once every node is shown to make the shape that the graph states."""
    shapes = [concrete(value.shape, symbols) for value in graph.values]
    if not all(min(shape) > 0 and math.prod(shape) < _MAX_ELEMENTS for shape in shapes):
        raise Declined("a tensor is empty or too large")
    for node in graph.nodes:
        given = shapes[node.output]
        is_right = _output_shape(node, [shapes[index] for index in node.inputs], given) == given
        require(is_right, f"the shapes round {node.kind.name} do not agree")
    return shapes


def concrete(shape: Sequence[Size], symbols: Mapping[str, int]) -> Shape:
    try:
        return tuple(evaluate(size, symbols) for size in shape)
    except (KeyError, ZeroDivisionError):
        raise Malformed("a size cannot be worked out") from None


def layer_shape(kind: Kind, settings: Settings, x: Shape, weight: Shape) -> Shape | None:
    """The shape of a layer's result, or None if the input and the filter do not fit."""
    if kind is Kind.FULLY_CONNECTED:
        return (*x[:-1], weight[0]) if weight[1:] == x[-1:] else None
    if len(x) != 4 or len(weight) != 4 or weight[0] % settings.groups:
        return None
    is_transposed = kind is Kind.TRANSPOSED_CONVOLUTION
    whole, grouped = weight[0], weight[1] * settings.groups
    inputs, outputs = (whole, grouped) if is_transposed else (grouped, whole)
    sizes = _positions(x, weight[2:], settings, is_transposed)
    return (x[0], *sizes, outputs) if x[3] == inputs else None


def _output_shape(node: Node, inputs: list[Shape], given: Shape) -> Shape | None:
    kind, settings, x = node.kind, node.settings, inputs[0]
    if kind in ON_IMAGES and len(x) != 4:
        return None
    if kind in LAYERS:
        is_bias_right = all(shape == given[-1:] for shape in inputs[2:])
        return layer_shape(kind, settings, x, inputs[1]) if is_bias_right else None
    if kind in POOLS:
        is_dense = kind is Kind.MAX_POOL or settings.dilation == (1, 1)
        return (x[0], *_positions(x, settings.kernel, settings), x[3]) if is_dense else None
    if kind in BINARY:
        try:
            return np.broadcast_shapes(*inputs)
        except ValueError:
            return None
    match kind:
        case Kind.GLOBAL_AVERAGE_POOL:
            return x[0], x[3]
        case Kind.RESIZE:
            return (x[0], *given[1:3], x[3]) if len(given) == 4 else None
        case Kind.RESHAPE:
            return given if math.prod(given) == math.prod(x) else None
        case Kind.PAD:
            if not len(x) == len(settings.before) == len(settings.after):
                return None
            return tuple(map(sum, zip(settings.before, x, settings.after, strict=True)))
        case Kind.BATCH_MATMUL:
            y = inputs[1]
            return (*x[:2], y[2]) if len(x) == len(y) == 3 and y[:2] == x[::2] else None
    return x


def _positions(image: Shape, kernel: Shape, s: Settings, is_transposed: bool = False) -> Shape:
    axes = map(Axis, kernel, s.stride, s.dilation, s.before, s.after)
    return tuple(
        axis.extent(size) + more if is_transposed else axis.positions(size)
        for axis, size, more in zip(axes, image[1:3], s.output_padding, strict=True)
    )
