"""What planning needs of a shader in any language, and what it tells the shader in return."""

from collections.abc import Callable, Sequence, Set
from typing import Literal, NamedTuple, Protocol, TypeAlias

from rushlight.compiler.gpu.limits import Limits
from rushlight.compiler.gpu.schedules import Schedule
from rushlight.compiler.loops.buffers import Buffer
from rushlight.format.dtypes import DType
from rushlight.format.gpu import MemoryAccess

Verb: TypeAlias = Literal["get", "put", "get4", "put4", "raw", "atomic"]
"""A shader reads or writes elements or quads, reads a whole binding, or swaps its words."""


class Storage(NamedTuple):
    element: DType
    """Narrower than a word only in weights, and in halves that are written four at a time."""
    image_width: int = 0
    """In texels, or 0 for a buffer."""


class Binding(NamedTuple):
    """One shader's view of a tensor."""

    dtype: DType
    storage: Storage
    verbs: Set[Verb]
    slots: Sequence[int]
    """The descriptor of each part. Only a large weight has several, of `part_bytes` each."""
    part_bytes: int
    gathered: int | None
    """If it shares its descriptor, which push constant says where it starts."""


class Shader(Protocol):
    """It reaches memory only through accessors, which are written once the storage is chosen."""

    schedule: Schedule
    accessors: dict[Buffer, set[Verb]]
    """In the order of first use."""
    reads_sizes: bool

    def source(self, bindings: Sequence[Binding], sizes_slot: int) -> str:
        """Takes a binding for each of `accessors`."""


WriteShader: TypeAlias = Callable[[Schedule, Limits], Shader]
"""Adds to the limits whatever the shader assumes. It may raise Unsupported."""


def access_of(verbs: Set[Verb]) -> MemoryAccess:
    reads = MemoryAccess.READ if verbs - {"put", "put4"} else MemoryAccess(0)
    return reads | MemoryAccess.WRITE if verbs & {"put", "put4", "atomic"} else reads
