"""The intermediate representation: SSA values, nodes in order, and nested blocks.

A node's `op` is an ATen name such as "aten::add.Tensor", and its `args` are all of that schema's
arguments by position. Two more operators give structure, and their blocks may read any value or
symbol of the blocks around them:

IF(condition)
    Two blocks without parameters. The outputs are the results of the one that runs.
LOOP(limit, condition, *carried)
    One block, whose parameters are the carried values and whose one symbol counts the trips. It
    runs until `limit` trips (a Dim, or None) or until the condition is false. The block's results
    are the next condition, the next carried values, and any further values to stack. The outputs
    are the last carried values, then the stacks, each of `limit` rows.

A condition is a bool tensor of one element, or a bool literal.

After partitioning, CALL(*inputs, *symbols) stands for a whole region of another backend, inside a
region that calls it.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from rushlight.compiler.ir.symbolic import Dim, Expr, Shape, Symbol, prod, symbols_of
from rushlight.format.dtypes import Array, DType
from rushlight.format.layouts import Panels
from rushlight.format.program import Tree
from rushlight.format.sizes import Size

IF = "prim::If"
LOOP = "prim::Loop"
CALL = "prim::CallFunction"
UPLOAD = "rushlight::upload"
DOWNLOAD = "rushlight::download"

Argument: TypeAlias = Any
"""A Value, a Dim, a NumPy dtype, a Python literal, or a list of these."""


@dataclass(eq=False)
class Value:
    dtype: DType
    shape: Shape
    name: str = ""
    is_scalar: bool = False
    """A Python number, which only aten::_local_scalar_dense produces."""
    order: tuple[int, ...] | None = None
    """The dimensions in memory, outermost first, if a backend stores it. None is row-major."""
    is_on_device: bool = False
    """Whether it stays in a GPU's memory where it passes between regions, or to the caller."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> Dim:
        return prod(self.shape)


class Constant(Value):
    """A tensor known at compile time. It is in scope everywhere, and no node defines it."""

    def __init__(self, data: Array, name: str = "") -> None:
        super().__init__(data.dtype, data.shape, name)
        self.data = data
        self.layout: Panels | None = None

    def __deepcopy__(self, memo: object) -> Constant:
        """No pass writes to the data, so a copy shares it."""
        return copy.copy(self)


Definition: TypeAlias = Value | Symbol


@dataclass(frozen=True)
class Origin:
    """Where in the user's model a node came from."""

    module: str = ""
    source: str = ""

    def __str__(self) -> str:
        if self.module and self.source:
            return f"{self.module} ({self.source})"
        return self.module or self.source


@dataclass(eq=False)
class Node:
    op: str
    args: list[Argument]
    outputs: list[Value]
    blocks: list[Block] = field(default_factory=list)
    binds: list[Symbol] = field(default_factory=list)
    """Data-dependent symbols. Each is a whole dimension of an output, or is the scalar output."""
    origin: Origin = Origin()
    region: Region | None = None
    epilogue: Block | None = None
    """Elementwise nodes fused after this one. Its parameter is the operator's own result, and
    the node's output is the block's result."""
    callee: list[Node] = field(default_factory=list)
    """For a CALL, the nodes of the region that it calls. No pass looks inside."""

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def called_region(self) -> Region:
        region = self.callee[0].region
        assert region is not None
        return region

    @property
    def nested(self) -> list[Block]:
        return [*self.blocks, self.epilogue] if self.epilogue else self.blocks

    def defines(self) -> list[Definition]:
        return [*self.outputs, *self.binds]

    def reads(self) -> list[Definition]:
        """Each value and symbol that must exist before the node runs, once, in a stable order."""
        leaves = list(flatten(self.args))
        found: list[Definition] = [leaf for leaf in leaves if isinstance(leaf, Value)]
        for block in self.nested:
            found += block.free()
        dims = [leaf for leaf in leaves if isinstance(leaf, Expr)]
        for value in (*found, *self.outputs):
            dims += [dim for dim in getattr(value, "shape", ()) if isinstance(dim, Expr)]
        found += sorted(symbols_of(*dims), key=str)
        return [definition for definition in dict.fromkeys(found) if definition not in self.binds]


@dataclass(eq=False)
class Block:
    params: list[Value] = field(default_factory=list)
    symbols: list[Symbol] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Argument] = field(default_factory=list)
    """Values, but for a loop's condition, which may be a literal."""

    def walk(self) -> Iterator[Node]:
        """Every node, nested ones included."""
        for node in self.nodes:
            yield node
            for block in node.nested:
                yield from block.walk()

    def free(self) -> list[Definition]:
        """What the block reads from around it, constants included."""
        own: set[Definition] = {*self.params, *self.symbols}
        read: list[Definition] = []
        for node in self.nodes:
            read += node.reads()
            own.update(node.defines())
        for result in self.results:
            if isinstance(result, Value):
                read += [result, *sorted(symbols_of(*result.shape), key=str)]
        return [definition for definition in dict.fromkeys(read) if definition not in own]

    def replace(self, replacements: Mapping[Value, Value]) -> None:
        """Makes every reader of a key read its replacement."""

        def swap(leaf: Argument) -> Argument:
            return replacements.get(leaf, leaf) if isinstance(leaf, Value) else leaf

        self.results = map_leaves(self.results, swap)
        for node in self.nodes:
            node.args = map_leaves(node.args, swap)
            for block in node.nested:
                block.replace(replacements)


@dataclass(eq=False)
class Region:
    """Consecutive nodes of one block that a backend runs as one call."""

    backend: str
    name: str
    inputs: list[Value] = field(default_factory=list)
    """Never constants, which a backend reads as weights."""
    symbols: list[Symbol] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    discovered: list[Symbol] = field(default_factory=list)
    """Symbols bound inside that an output's shape or a later node needs."""
    orders: dict[Value, tuple[int, ...]] = field(default_factory=dict)
    """How a calling kernel lays out each input and output that is not row-major."""
    is_final: bool = False
    """Whether its backend does its own fusion and layout, so that passes leave its nodes alone."""


@dataclass(eq=False)
class State:
    """A tensor that persists between calls, shared by every method that names it."""

    name: str
    initial: Array
    is_on_device: bool = False


@dataclass(eq=False)
class Method:
    """The body's parameters are one for each of `states`, then the caller's tensors."""

    name: str
    body: Block
    arguments: Tree
    result: Tree
    states: list[State] = field(default_factory=list)
    guards: list[Size] = field(default_factory=list)
    updates: dict[Value, Value] = field(default_factory=dict)
    """The final value of each mutated parameter, until these become in-place nodes."""

    @property
    def inputs(self) -> list[Value]:
        return self.body.params[len(self.states) :]


@dataclass(eq=False)
class Module:
    name: str
    methods: list[Method]
    write_flag: State | None = None
    assets: dict[str, bytes] = field(default_factory=dict)

    def copy(self) -> Module:
        return copy.deepcopy(self)


def flatten(args: Iterable[Argument]) -> Iterator[Argument]:
    for arg in args:
        if isinstance(arg, list):
            yield from flatten(arg)
        else:
            yield arg


def map_leaves(args: list[Argument], change: Callable[[Argument], Argument]) -> list[Argument]:
    return [map_leaves(arg, change) if isinstance(arg, list) else change(arg) for arg in args]


def values_in(definitions: Iterable[Definition]) -> list[Value]:
    return [definition for definition in definitions if isinstance(definition, Value)]


def is_in_place(node: Node) -> bool:
    """Whether the node writes into its first argument, as aten::copy_ does. It has no outputs."""
    name = node.op.partition(".")[0]
    return name.startswith("aten::") and name.endswith("_") and not name.endswith("__")
