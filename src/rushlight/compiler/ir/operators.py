"""The operators that the compiler takes apart or builds, with their arguments by name.

A node holds its arguments by position, and a pass reads them through the classes here. An index
function or a NumPy operator is instead called with them in order, as ATen's own kernel is.

    match Operator.of(node):
        case Convolution(is_transposed=False) as layer:
            return graph.emit(replace(layer, bias=None), like=node.output)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias, dataclass_transform

from rushlight.compiler.ir.graph import Argument, Block, Condition, Constant, Node, Value, values_in
from rushlight.compiler.ir.symbolic import Dim, Symbol
from rushlight.format.dtypes import DType
from rushlight.format.packing import Grid

Operand: TypeAlias = Value | Dim | float | complex
"""A tensor or a number. A Value may be either."""

_CLASSES: dict[str, type[Operator]] = {}


@dataclass_transform(frozen_default=True)
class Operator:
    """A subclass is a frozen dataclass, whose fields are a node's arguments and then its blocks."""

    op: ClassVar[str]
    ops: ClassVar[Sequence[str]]
    """In place of `op`, the names of several operators that take the same arguments."""

    def __init_subclass__(cls, op: str = "", ops: Sequence[str] = ()) -> None:
        dataclass(frozen=True)(cls)
        if op:
            cls.op = op
        cls.ops = [op] if op else ops
        _CLASSES.update(dict.fromkeys(cls.ops, cls))

    @classmethod
    def of(cls, node: Node | None) -> Self | None:
        """The node's operator, if it is of this class."""
        if node and (kind := _CLASSES.get(node.op)) and issubclass(kind, cls):
            return kind(*kind._fields_of(node))
        return None

    @classmethod
    def read(cls, node: Node) -> Self:
        operator = cls.of(node)
        assert operator is not None, f"{node.op} is no {cls.__name__}"
        return operator

    @staticmethod
    def _fields_of(node: Node) -> list[Any]:
        return [*node.args, *node.blocks]

    @property
    def args(self) -> list[Argument]:
        return [field for field in vars(self).values() if not isinstance(field, Block)]

    def overwrite(self, node: Node) -> None:
        """Makes the node compute its outputs with this operator."""
        node.op, node.args = self.op, self.args


class Layer(Operator):
    x: Value
    weight: Value
    bias: Value | None

    @property
    def channel_axis(self) -> int:
        return self.x.rank + 1 - self.weight.rank


class Linear(Layer, op="aten::linear"):
    """x @ weight.T + bias"""


class Convolution(Layer, op="aten::convolution"):
    """In each list of sizes, one number may stand for every dimension."""

    stride: list[Dim]
    padding: list[Dim]
    dilation: list[Dim]
    is_transposed: bool
    """If so, the weight is (inputs, outputs of one group, *window)."""
    output_padding: list[Dim]
    groups: int

    @property
    def is_depthwise(self) -> bool:
        """Whether it has several channels, each with one filter of its own."""
        return self.x.shape[1] == self.weight.shape[0] == self.groups != 1


class Matmul(Operator, ops=("aten::matmul", "aten::mm", "aten::bmm")):
    x: Value
    matrix: Value


class Addmm(Operator, op="aten::addmm"):
    """beta * addend + alpha * (x @ matrix)"""

    addend: Value
    x: Value
    matrix: Value
    beta: Operand
    alpha: Operand


class GroupedLinear(Operator, op="rushlight::grouped_linear"):
    x: Value
    weight: Value
    ends: Value


class Embedding(Operator, op="aten::embedding"):
    weight: Value
    indices: Value
    padding_index: Dim
    scales_gradient: bool
    is_sparse: bool


class BlockLinear(Operator):
    """It rounds its input in blocks."""

    x: Value
    words: Constant
    scales: Constant
    bias: Value | None


class QuantizedLinear(BlockLinear, op="rushlight::quantized_linear"):
    bits: int


class BoundedLinear(BlockLinear, op="rushlight::bounded_linear"):
    """Of 8 bits, with the norms that format/packing.py gives."""


class QuantizedGroupedLinear(Operator, op="rushlight::quantized_grouped_linear"):
    x: Value
    words: Constant
    scales: Constant
    ends: Value
    bits: int


class QuantizedEmbedding(Operator, op="rushlight::quantized_embedding"):
    words: Constant
    scales: Constant
    indices: Value
    bits: int
    width: Dim


class RoundToBytes(Operator, op="rushlight::round_to_bytes"):
    x: Value
    scale: float
    zero_point: int


class ByteLayer(Operator):
    """It rounds `x` to a grid of bytes, and multiplies those by signed ones."""

    x: Value
    scale: float
    zero_point: int
    words: Constant
    scales: Constant
    bias: Constant

    @property
    def grid(self) -> Grid:
        return Grid(self.scale, self.zero_point)


class ByteLinear(ByteLayer, op="rushlight::byte_linear"):
    groups: int
    """Equal shares of the inputs. Each has its own rows of `words` and `scales`, in turn."""


class QuantizedConvolution(ByteLayer, op="rushlight::quantized_convolution"):
    stride: list[Dim]
    padding: list[Dim]
    dilation: list[Dim]
    groups: int

    @property
    def plain(self) -> Convolution:
        """The convolution with the same windows. Its weight is the words, still packed."""
        window = self.stride, self.padding, self.dilation
        return Convolution(self.x, self.words, self.bias, *window, False, [0], self.groups)


Product = Layer | Matmul | Addmm | BlockLinear | ByteLayer
"""The operators that can have an epilogue."""


class Pool(Operator):
    x: Value
    kernel: list[Dim]
    stride: list[Dim]
    """Empty if it is the kernel."""
    padding: list[Dim]


class MaxPool(Pool, ops=("aten::max_pool2d_with_indices", "aten::max_pool3d_with_indices")):
    dilation: list[Dim]
    ceil_mode: bool


class AveragePool(Pool, ops=("aten::avg_pool2d", "aten::avg_pool3d")):
    ceil_mode: bool
    counts_padding: bool
    divisor: int | None
    dilation: ClassVar[list[Dim]] = [1]


class Attention(Operator, op="aten::scaled_dot_product_attention"):
    query: Value
    key: Value
    value: Value
    mask: Value | None
    dropout: Operand
    is_causal: bool
    scale: Operand | None
    shares_heads: bool


class Softmax(Operator, op="aten::_softmax"):
    x: Value
    dim: int
    half_to_float: bool


class BatchNorm(Operator, op="aten::batch_norm"):
    x: Value
    weight: Value | None
    bias: Value | None
    mean: Value | None
    variance: Value | None
    is_training: bool
    momentum: float
    epsilon: float
    uses_cudnn: bool = False


class Dropout(Operator, op="aten::dropout"):
    x: Value
    probability: Operand
    is_training: bool


class Add(Operator, op="aten::add.Tensor"):
    left: Operand
    right: Operand
    alpha: Operand = 1


class Subtract(Operator, op="aten::sub.Tensor"):
    left: Operand
    right: Operand
    alpha: Operand = 1


class Multiply(Operator, op="aten::mul.Tensor"):
    left: Operand
    right: Operand


class BitwiseAnd(Operator, op="aten::bitwise_and.Tensor"):
    left: Operand
    right: Operand


class Reinterpret(Operator, op="aten::view.dtype"):
    x: Value
    dtype: DType


class Clamp(Operator, op="aten::clamp"):
    x: Value
    low: Operand | None
    high: Operand | None


class Equal(Operator, op="aten::eq.Tensor"):
    left: Value
    right: Value


class Where(Operator, op="aten::where.self"):
    condition: Value
    then: Value
    otherwise: Value


class Sum(Operator, op="aten::sum.dim_IntList"):
    x: Value
    dims: list[int] | None
    keeps_dims: bool
    dtype: DType | None = None


class Convert(Operator, op="aten::_to_copy"):
    x: Value
    dtype: DType | None
    layout: None = None
    device: None = None
    pins_memory: None = None
    non_blocking: bool = False
    memory_format: None = None


class View(Operator, op="aten::view"):
    x: Value
    shape: list[Dim]


class Permute(Operator, op="aten::permute"):
    x: Value
    dims: list[int]

    @property
    def axes(self) -> tuple[int, ...]:
        """The dimensions, all counted from the start."""
        return tuple(dim % self.x.rank for dim in self.dims)


class Select(Operator, op="aten::select.int"):
    x: Value
    dim: int
    index: Dim


class Slice(Operator, op="aten::slice.Tensor"):
    x: Value
    dim: int
    start: Dim | None
    end: Dim | None
    step: Dim = 1


class SliceScatter(Operator, op="aten::slice_scatter"):
    x: Value
    part: Value
    dim: int
    start: Dim | None
    end: Dim | None
    step: Dim = 1


class Concatenate(Operator, op="aten::cat"):
    parts: list[Value]
    dim: int


class Pad(Operator, op="aten::constant_pad_nd"):
    x: Value
    widths: list[Dim]
    """In pairs, from the last dimension backwards."""
    fill: Operand

    @property
    def sides(self) -> tuple[list[Dim], list[Dim]]:
        """What comes before each dimension of x, and what comes after it."""
        backwards = self.widths + [0] * (2 * self.x.rank - len(self.widths))
        return backwards[-2::-2], backwards[::-2]


class If(Operator, op="prim::If"):
    """The outputs are the results of the block that runs. Neither has parameters."""

    condition: Condition
    then: Block
    otherwise: Block


class Loop(Operator, op="prim::Loop"):
    """Runs until `limit` trips or until the condition is false.

    The body's parameters are the carried values. The outputs are the last of these, and then a
    stack of `limit` rows for each of `rows`.
    """

    limit: Dim | None
    condition: Condition
    initial: list[Value]
    body: Block

    @staticmethod
    def _fields_of(node: Node) -> list[Any]:
        limit, condition, *initial = node.args
        return [limit, condition, initial, *node.blocks]

    @property
    def args(self) -> list[Argument]:
        return [self.limit, self.condition, *self.initial]

    @property
    def trip(self) -> Symbol:
        return self.body.symbols[0]

    @property
    def next_condition(self) -> Condition:
        return self.body.results[0]

    @property
    def next_values(self) -> list[Value]:
        return values_in(self.body.results[1 : 1 + len(self.initial)])

    @property
    def rows(self) -> list[Value]:
        return values_in(self.body.results[1 + len(self.initial) :])
