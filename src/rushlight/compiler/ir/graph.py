"""The intermediate representation: SSA values, nodes in order, and nested blocks.

A node's `op` is an ATen name such as "aten::add.Tensor", and its `args` are all of that schema's
arguments by position; `operators.py` names them. Two more operators, If and Loop, give structure.
Their blocks may read any value or symbol of the blocks around them.

After partitioning, CALL(*inputs, *symbols) stands for a whole region of another backend, inside a
region that calls it.
"""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from rushlight.compiler.ir.symbolic import Dim, Expr, Shape, Symbol, prod, symbols_of
from rushlight.format.deferred import Rows, spans_of
from rushlight.format.dtypes import Array, DType, raw_bytes
from rushlight.format.layouts import Panels
from rushlight.format.program import Tree
from rushlight.format.sizes import Size

CALL = "prim::CallFunction"

_T = TypeVar("_T")
_NAME = attrgetter("name")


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

    def __init__(self, rows: Rows, name: str = "") -> None:
        super().__init__(rows.dtype, rows.shape, name)
        self.rows = rows
        self.layout: Panels | None = None
        self.allows_halves = False
        """Whether products with this weight may compute in float16."""

    @property
    def data(self) -> Array:
        """If its rows are deferred, this makes them all, each time."""
        return np.asarray(self.rows)

    def runs(self) -> Iterator[Array]:
        """Its rows, a few at a time."""
        return (self.rows[span] for span in spans_of(self.rows)) if self.rank else iter([self.data])

    @cached_property
    def peak(self) -> float:
        """The greatest magnitude of its floats, or NaN."""
        ends = [end for run in self.runs() for end in (run.max(initial=0), -run.min(initial=0))]
        return float(np.max(ends, initial=0))

    @cached_property
    def digest(self) -> bytes:
        """Equal for constants of one dtype, shape and content."""
        hasher = hashlib.sha256(f"{self.dtype.name}{self.shape}".encode())
        for run in self.runs():
            hasher.update(raw_bytes(run).data)
        return hasher.digest()

    def __deepcopy__(self, memo: object) -> Constant:
        """No pass writes to the data, so a copy shares it."""
        return copy.copy(self)


Definition: TypeAlias = Value | Symbol
Condition: TypeAlias = Value | bool
"""A bool tensor of one element, or a literal."""
Leaf: TypeAlias = Value | Dim | DType | float | complex | str | None
Nested: TypeAlias = _T | list["Nested[_T]"]
Argument: TypeAlias = Nested[Leaf]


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
    def operand(self) -> Value:
        """The first argument, of an operator that takes a tensor there."""
        assert isinstance(self.args[0], Value)
        return self.args[0]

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

    @property
    def fused(self) -> list[Node]:
        return [self, *self.epilogue.nodes] if self.epilogue else [self]

    def defines(self) -> list[Definition]:
        return [*self.outputs, *self.binds]

    def reads(self) -> list[Definition]:
        """Each value and symbol that must exist before the node runs, once, in a stable order."""
        # Every stage asks this of every node, so it is written with few calls.
        found: dict[Definition, None] = {}
        symbols: set[Symbol] = set()
        for leaf in flatten(self.args):
            if isinstance(leaf, Value):
                found[leaf] = None
            elif isinstance(leaf, Expr):
                symbols |= leaf.symbols
        for block in self.nested:
            found |= dict.fromkeys(block.free())
        for value in (*found, *self.outputs):
            for dim in value.shape if isinstance(value, Value) else ():
                if isinstance(dim, Expr):
                    symbols |= dim.symbols
        read = [*found, *sorted(symbols.difference(found), key=_NAME)]
        return [x for x in read if x not in self.binds] if self.binds else read


@dataclass(eq=False)
class Block:
    params: list[Value] = field(default_factory=list)
    symbols: list[Symbol] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value | bool] = field(default_factory=list)
    """Only a loop's condition may be a literal."""

    @property
    def outputs(self) -> list[Value]:
        return values_in(self.results)

    def runs(self) -> list[tuple[Region | None, list[Node]]]:
        """Consecutive nodes that share a region, or that have none."""
        return [(region, list(run)) for region, run in groupby(self.nodes, lambda n: n.region)]

    def given(self) -> list[Definition]:
        """The results, each followed by the symbols in its shape."""
        found: list[Definition] = []
        for result in self.outputs:
            found += [result, *sorted(symbols_of(*result.shape), key=str)]
        return found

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
        return [d for d in dict.fromkeys(read + self.given()) if d not in own]

    def replace(self, replacements: Mapping[Value, Value]) -> None:
        """Makes every reader of a key read its replacement."""
        self.results = [swapped(result, replacements) for result in self.results]
        for node in self.nodes:
            node.args = replaced(node.args, replacements)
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


class Window(NamedTuple):
    capacity: int
    """The rows that are worth keeping."""
    reach: int
    """The rows that one position reads, its own included."""

    @property
    def rewind(self) -> int:
        return self.capacity - self.reach


class CacheRole(NamedTuple):
    """Marks state that has a row for each of a language model's positions, on its axis -2."""

    layer: int
    window: Window | None


@dataclass(eq=False)
class State:
    """A tensor that persists between calls, shared by every method that names it."""

    name: str
    initial: Array
    is_on_device: bool = False
    cache: CacheRole | None = None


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
    stays_float: bool = False
    """Whether it is a task's pre- or post-processing, which is never quantised."""
    is_derived: bool = False
    """Whether a pass made it from another, so that it has no counterpart in eager."""

    @property
    def inputs(self) -> list[Value]:
        return self.body.params[len(self.states) :]

    def replace(self, replacements: Mapping[Value, Value]) -> None:
        self.body.replace(replacements)
        self.updates = {param: swapped(x, replacements) for param, x in self.updates.items()}


@dataclass(eq=False)
class Module:
    name: str
    methods: list[Method]
    write_flag: State | None = None
    assets: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What passes have to tell the user."""

    def copy(self) -> Module:
        return copy.deepcopy(self)


def flatten(args: Iterable[Argument]) -> list[Leaf]:
    leaves: list[Leaf] = []
    for arg in args:
        if isinstance(arg, list):
            leaves += flatten(arg)
        else:
            leaves.append(arg)
    return leaves


def map_leaves(args: Iterable[Argument], change: Callable[[Leaf], _T]) -> list[Nested[_T]]:
    return [map_leaves(arg, change) if isinstance(arg, list) else change(arg) for arg in args]


def swapped(leaf: _T, replacements: Mapping[Value, Value]) -> _T | Value:
    return replacements.get(leaf, leaf) if isinstance(leaf, Value) else leaf


def replaced(args: Iterable[Argument], replacements: Mapping[Value, Value]) -> list[Argument]:
    return [
        replaced(x, replacements) if isinstance(x, list) else swapped(x, replacements) for x in args
    ]


def values_in(items: Iterable[Argument | Symbol]) -> list[Value]:
    return [item for item in items if isinstance(item, Value)]


def is_in_place(node: Node) -> bool:
    """Whether the node writes into its first argument, as aten::copy_ does. It has no outputs."""
    return _names_a_write(node.op)


@cache
def _names_a_write(op: str) -> bool:
    name = op.partition(".")[0]
    return name.startswith("aten::") and name.endswith("_") and not name.endswith("__")
