"""A GPU region's shaders and dispatch plans as plain data, for any graphics API."""

from dataclasses import dataclass
from enum import Enum, IntFlag, auto
from typing import Generic, NamedTuple, TypeVar

from rushlight.format.dtypes import FLOAT16, FLOAT32, INT32, DType
from rushlight.format.sizes import Size
from rushlight.format.tiles import Tiling

T = TypeVar("T")
INT_LIMIT = 2**31
"""Shaders count in int32."""
QUAD_BYTES = 16
"""Every tensor takes a whole number of these."""
STATUS_WORDS = 5
WEIGHT_SLACK = 1024
"""Zero bytes that follow a weight, for tiles that read whole blocks."""
MOST_GATHERED = 32
MOST_BINDINGS = 128


@dataclass(frozen=True, kw_only=True)
class DeviceLimits:
    """By default, what every device has."""

    invocations: int = 128
    shared_bytes: int = 16384
    workgroups: int = 65535
    storage_buffers: int = 4
    storage_images: int = 4
    binding_bytes: int = 1 << 27
    image_side: int = 4096
    matrix_side: int = 0
    """Of its square cooperative matrices from float16 to float32, or 0."""
    subgroup: int = 0


class MemoryAccess(IntFlag):
    READ = 1
    WRITE = 2


class Place(Enum):
    ARENA = auto()
    IMAGE = auto()
    WEIGHT = auto()
    STATE = auto()
    SIZES = auto()


class Value(NamedTuple):
    place: Place
    number: int
    size: Size
    offset: int = 0
    width: int = 0
    is_half: bool = False


class ArgGroup(NamedTuple, Generic[T]):
    """Values that a shader binds next to one another, and uses in one way."""

    access: MemoryAccess
    values: tuple[T, ...]


@dataclass(frozen=True)
class Dispatch:
    shader: int
    args: tuple[ArgGroup[int], ...]
    gathered: tuple[int, ...]
    tiling: Tiling
    extents: tuple[Size, ...]
    label: str
    flops: Size
    is_divisible: bool = False

    @property
    def bound(self) -> list[int]:
        return [value for group in self.args for value in group.values]


@dataclass(frozen=True)
class Plan:
    values: tuple[Value, ...]
    dispatches: tuple[Dispatch, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    status: int | None


@dataclass(frozen=True)
class Payload:
    shaders: tuple[bytes, ...]
    plans: tuple[Plan, ...]
    magnitudes: tuple[Size, ...]
    trips: tuple[Size, ...]
    tolerance: float
    has_ties: bool


def stored_type(dtype: DType) -> DType:
    """Shaders write whole words, so narrower elements take one each. Weights stay packed."""
    return FLOAT32 if dtype == FLOAT16 else INT32 if dtype.itemsize < 4 else dtype
