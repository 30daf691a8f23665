"""The contents of a .rush file, as plain data that the compiler writes and the runtime reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from rushlight.format.deferred import Rows
from rushlight.format.dtypes import Array, DType
from rushlight.format.layouts import Panels
from rushlight.format.mapping import MappedFile
from rushlight.format.opcodes import Instruction
from rushlight.format.sizes import Size

ATEN_OPERATOR_VERSION = 10
OWN_OPERATOR_VERSION = 2
EXTRA_FILES = "extra/"
"""What the names of assets start with, if they were a .ptl file's extra files."""

Literal: TypeAlias = "bool | int | float | complex | str | tuple[Literal, ...] | None"


@dataclass(frozen=True, eq=False)
class Weight:
    name: str
    shape: tuple[int, ...]
    stored: Rows
    """Contiguous, in the layout's stored shape. In a loaded file, a view of the mapping.

    The compiler may defer it, if it is in panels, or if only layers read it. Panels then lack the
    axis of their groups.
    """
    layout: Panels | None = None

    def to_array(self) -> Array:
        stored = np.asarray(self.stored)
        return stored if self.layout is None else self.layout.unpack(stored, self.shape)


@dataclass(frozen=True)
class WeightRef:
    """A bytecode constant that stands for one of the program's weights."""

    index: int


@dataclass(frozen=True)
class StateSpec:
    """A tensor that persists between calls."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    initial: int | None
    """The weight that holds its first value, or None for zeros."""
    is_on_device: bool = False


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: DType
    shape: tuple[Size, ...]
    is_scalar: bool = False
    """Bytecode holds it as a Python number, and a backend as a tensor with no dimensions."""
    is_mutated: bool = False
    order: tuple[int, ...] = ()
    """Its dimensions in memory, outermost first, when a kernel passes it. Empty for row-major."""
    is_on_device: bool = False
    """Whether it is passed in a GPU's memory."""


@dataclass(frozen=True)
class SymbolSpec:
    """A size, or an int argument, that may differ between calls. Both bounds are inclusive."""

    name: str
    low: int | None
    high: int | None


@dataclass(frozen=True)
class Signature:
    """A function takes `inputs` then `symbols`, and returns `outputs` then `discovered`."""

    inputs: tuple[TensorSpec, ...]
    symbols: tuple[SymbolSpec, ...]
    outputs: tuple[TensorSpec, ...]
    discovered: tuple[str, ...] = ()
    """Symbols whose values depend on data, and so are known only after the call."""


@dataclass(frozen=True)
class KernelId:
    model: str
    version: str
    method: str
    content_hash: str

    def __str__(self) -> str:
        return f"{self.model}@{self.version}/{self.method}#{self.content_hash}"


@dataclass(frozen=True)
class Allocation:
    """One intermediate tensor in the arena, live from step `first` to step `last`."""

    slot: int
    size: Size
    first: int
    last: int


@dataclass(frozen=True)
class MemoryPlan:
    """Block 0 is the arena: its slots lie end to end, each as large as its largest allocation.

    Every further block holds one tensor whose size depends on data.
    """

    arena_bytes: Size = 0
    block_count: int = 1
    allocations: tuple[Allocation, ...] = ()


@dataclass(frozen=True)
class Handle:
    """What a backend needs in order to run a function in place of its bytecode."""

    backend: str
    kernel: KernelId
    signature: Signature
    parameters: tuple[int, ...]
    """The weights that the kernel reads, in the order in which it takes them."""
    memory: MemoryPlan = field(default_factory=MemoryPlan)
    failures: tuple[str, ...] = ()
    """Error code k means failures[k - 1], in which {0} and {1} stand for the kernel's details."""
    payload: bytes = b""
    objects: tuple[int, ...] = ()
    """Its opaque parameters: functions whose own handles hold those objects' portable state."""
    steps: int | None = None
    """The function that does the region's work in step operators, which the core runs."""
    code_hash: int = 0
    """Of its code alone, so that the same model with other weights has the same."""


@dataclass(frozen=True)
class Operator:
    """A row of an operator table, such as ("aten::add.Tensor", 3, 1)."""

    name: str
    argument_count: int
    result_count: int


@dataclass(frozen=True)
class ScriptType:
    """A TorchScript type, such as "int", "List" of one argument, or a class's qualified name."""

    name: str
    arguments: tuple["ScriptType", ...] = ()
    fields: tuple[str, ...] = ()
    """A named tuple's, whose types are the arguments."""

    def __str__(self) -> str:
        if self.fields or not self.arguments:
            return self.name
        return f"{self.name}[{', '.join(map(str, self.arguments))}]"


@dataclass(frozen=True)
class Function:
    name: str
    argument_count: int
    result_count: int
    register_count: int
    instructions: tuple[Instruction, ...]
    operators: tuple[Operator, ...]
    constants: tuple[Any, ...]
    """In a .rush file, each is a Literal, a WeightRef or a routine's bytes.

    PyTorch Mobile's may be any value.
    """
    handle: Handle | None = None
    origins: tuple[str, ...] = ()
    """For each instruction, the module and source line that it came from, or ""."""
    types: tuple[ScriptType, ...] = ()
    """For the instructions that test or create typed values, none of which a .rush file holds."""


class TreeKind(IntEnum):
    TENSOR = 0  # the input or output numbered `index`
    SIZE = 1  # an int argument that must equal `size`
    CONSTANT = 2  # an argument or result fixed at `value`
    TUPLE = 3
    LIST = 4
    DICT = 5
    NAMED_TUPLE = 6  # `value` is the type's name, and `keys` are its fields


@dataclass(frozen=True)
class Tree:
    """How flat tensors are arranged in a call's arguments, or in its result."""

    kind: TreeKind
    children: tuple["Tree", ...] = ()
    keys: tuple[Literal, ...] = ()
    index: int = 0
    size: Size = 0
    value: Literal = None

    def leaves(self) -> Iterator["Tree"]:
        if self.kind in (TreeKind.TENSOR, TreeKind.SIZE, TreeKind.CONSTANT):
            yield self
        for child in self.children:
            yield from child.leaves()


@dataclass(frozen=True)
class Placement:
    """The share of a method that one backend runs, at the example's sizes."""

    backend: str
    ops: int
    flops: int


@dataclass(frozen=True)
class Method:
    """Its function takes `states`, then the signature's inputs and symbols."""

    name: str
    function: int
    states: tuple[int, ...]
    signature: Signature
    arguments: Tree
    """A DICT by parameter name, in positional order. TENSOR leaves index the inputs."""
    result: Tree
    guards: tuple[Size, ...] = ()
    """Conditions on the symbols that every call must meet."""
    placement: tuple[Placement, ...] = ()

    @property
    def requires_transfers(self) -> bool:
        """Whether its caller must move tensors to the GPU and back."""
        return any(spec.is_on_device for spec in (*self.signature.inputs, *self.signature.outputs))


@dataclass(frozen=True)
class Library:
    """A shared library that holds the native kernels for one platform."""

    platform: str
    """Such as "x86_64-linux"."""
    levels: tuple[str, ...]
    """The CPU levels that it has code for, best first, such as ("avx2", "baseline")."""
    code: bytes | memoryview | None
    """None when it was saved in a file of its own."""


@dataclass(frozen=True)
class ProgramFile:
    name: str
    version: str
    methods: tuple[Method, ...]
    functions: tuple[Function, ...]
    weights: tuple[Weight, ...] = ()
    states: tuple[StateSpec, ...] = ()
    write_flag: int | None = None
    """A bool state that a method sets before its first write, and its caller clears on success."""
    libraries: tuple[Library, ...] = ()
    assets: dict[str, bytes] = field(default_factory=dict)
    """Named data for tasks, such as labels or a tokenizer."""
    aten_operator_version: int = ATEN_OPERATOR_VERSION
    own_operator_version: int = OWN_OPERATOR_VERSION
    mapping: MappedFile | None = field(default=None, compare=False)
    """The file that the weights are views of, unless they are a copy."""
    format_version: int | None = field(default=None, compare=False)
    """Of the file that it was read from."""
    digest: bytes | None = field(default=None, compare=False)
    """Of the file that it was read from. None only if this process built all of its code."""

    def find_method(self, name: str) -> Method | None:
        return next((method for method in self.methods if method.name == name), None)

    def has_regions_on(self, backend: str) -> bool:
        return any(f.handle and f.handle.backend == backend for f in self.functions)

    @property
    def is_outdated(self) -> bool:
        """Whether some operator may have changed since it was written."""
        return (
            self.aten_operator_version < ATEN_OPERATOR_VERSION
            or self.own_operator_version < OWN_OPERATOR_VERSION
        )
