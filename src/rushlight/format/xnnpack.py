"""The portable state of an XNNPACK object, as plain data and as the bytes of xnnpack.fbs."""

import math
from dataclasses import dataclass, fields
from enum import IntEnum

import flatbuffers

from rushlight.format.generated import xnnpack_generated as schema
from rushlight.format.packing import Grid
from rushlight.format.payloads import decoding, integers, term_fields, term_reader
from rushlight.format.sizes import Size
from rushlight.format.terms import TermWriter

VERSION = 1
MAX_RANK = 6
MAX_SETTING = (1 << 24) - 1
IDENTIFIER = b"RXNN"


class Kind(IntEnum):
    CONVOLUTION = schema.Kind.Convolution
    TRANSPOSED_CONVOLUTION = schema.Kind.TransposedConvolution
    FULLY_CONNECTED = schema.Kind.FullyConnected
    MAX_POOL = schema.Kind.MaxPool
    AVERAGE_POOL = schema.Kind.AveragePool
    GLOBAL_AVERAGE_POOL = schema.Kind.GlobalAveragePool
    RESIZE = schema.Kind.Resize
    RESHAPE = schema.Kind.Reshape
    PAD = schema.Kind.Pad
    SOFTMAX = schema.Kind.Softmax
    ADD = schema.Kind.Add
    SUBTRACT = schema.Kind.Subtract
    MULTIPLY = schema.Kind.Multiply
    DIVIDE = schema.Kind.Divide
    MAXIMUM = schema.Kind.Maximum
    MINIMUM = schema.Kind.Minimum
    ABS = schema.Kind.Abs
    CEILING = schema.Kind.Ceiling
    CLAMP = schema.Kind.Clamp
    ELU = schema.Kind.Elu
    FLOOR = schema.Kind.Floor
    LEAKY_RELU = schema.Kind.LeakyRelu
    NEGATE = schema.Kind.Negate
    ROUND = schema.Kind.Round
    SIGMOID = schema.Kind.Sigmoid
    SQUARE = schema.Kind.Square
    SQUARE_ROOT = schema.Kind.SquareRoot
    GELU = schema.Kind.Gelu
    TANH = schema.Kind.Tanh
    BATCH_MATMUL = schema.Kind.BatchMatmul
    HARDSWISH = schema.Kind.Hardswish
    CONVERT = schema.Kind.Convert


CONVOLUTIONS = frozenset({Kind.CONVOLUTION, Kind.TRANSPOSED_CONVOLUTION})
LAYERS = CONVOLUTIONS | {Kind.FULLY_CONNECTED}
POOLS = frozenset({Kind.MAX_POOL, Kind.AVERAGE_POOL})
ON_IMAGES = CONVOLUTIONS | POOLS | {Kind.GLOBAL_AVERAGE_POOL, Kind.RESIZE}
ARITHMETIC = frozenset({Kind.ADD, Kind.SUBTRACT, Kind.MULTIPLY, Kind.DIVIDE})
BINARY = ARITHMETIC | {Kind.MAXIMUM, Kind.MINIMUM}
CLAMPING = LAYERS | POOLS | ARITHMETIC | {Kind.GLOBAL_AVERAGE_POOL, Kind.CLAMP}
ON_BYTES = frozenset({Kind.CONVOLUTION, Kind.ADD, Kind.MAX_POOL, Kind.PAD})
NEWER = frozenset({Kind.GELU, Kind.TANH, Kind.BATCH_MATMUL})


@dataclass(frozen=True)
class Settings:
    kernel: tuple[int, ...] = (1, 1)
    stride: tuple[int, ...] = (1, 1)
    dilation: tuple[int, ...] = (1, 1)
    before: tuple[int, ...] = (0, 0)
    after: tuple[int, ...] = (0, 0)
    output_padding: tuple[int, ...] = (0, 0)
    groups: int = 1
    low: float = -math.inf
    high: float = math.inf
    scalar: float = 0.0
    align_corners: bool = False


@dataclass(frozen=True)
class Value:
    shape: tuple[Size, ...]
    weight: int | None = None
    axes: tuple[int, ...] = ()
    grid: Grid | None = None


@dataclass(frozen=True)
class Node:
    kind: Kind
    inputs: tuple[int, ...]
    output: int
    settings: Settings = Settings()


@dataclass(frozen=True)
class Graph:
    values: tuple[Value, ...]
    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    kind: Kind
    settings: Settings


def encode(state: Graph | Layer) -> bytes:
    terms = TermWriter()
    table: schema.LayerT | schema.GraphT
    if isinstance(state, Layer):
        kind, table = schema.State.Layer, schema.LayerT(state.kind, _pack(state.settings))
    else:
        values = [
            schema.ValueT(terms.add_all(v.shape), v.weight, v.axes, *(v.grid or ()))
            for v in state.values
        ]
        nodes = [schema.NodeT(n.kind, n.inputs, n.output, _pack(n.settings)) for n in state.nodes]
        kind, table = schema.State.Graph, schema.GraphT(values, nodes, state.inputs, state.outputs)
    payload = schema.PayloadT(VERSION, *term_fields(terms, schema))
    payload.stateType, payload.state = kind, table
    builder = flatbuffers.Builder()
    builder.Finish(payload.Pack(builder), IDENTIFIER)
    return bytes(builder.Output())


def decode(data: bytes) -> Graph | Layer:
    """Raises Malformed or NewerPayload. Whether the state makes sense is for its user to check."""
    with decoding(data, schema, IDENTIFIER, VERSION) as root:
        state = root.state
        if root.stateType == schema.State.Layer:
            return Layer(Kind(state.kind), _unpack(state.settings))
        terms = term_reader(root)
        values = tuple(
            Value(
                tuple(map(terms.size, integers(v.shape))),
                v.weight,
                integers(v.axes),
                Grid(v.scale, v.zeroPoint) if v.scale else None,
            )
            for v in state.values
        )
        nodes = tuple(
            Node(Kind(n.kind), integers(n.inputs), n.output, _unpack(n.settings))
            for n in state.nodes
        )
        return Graph(values, nodes, integers(state.inputs), integers(state.outputs))


def _pack(settings: Settings) -> schema.SettingsT:
    return schema.SettingsT(*(getattr(settings, field.name) for field in fields(Settings)))


def _unpack(table: schema.SettingsT) -> Settings:
    return Settings(
        kernel=integers(table.kernel),
        stride=integers(table.stride),
        dilation=integers(table.dilation),
        before=integers(table.before),
        after=integers(table.after),
        output_padding=integers(table.outputPadding),
        groups=table.groups,
        low=table.low,
        high=table.high,
        scalar=table.scalar,
        align_corners=table.alignCorners,
    )
