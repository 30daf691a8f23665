"""A Vulkan region's shaders and dispatch plans, as plain data and as the bytes of vulkan.fbs."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any, Generic, NamedTuple, TypeVar

import flatbuffers
import numpy as np

from rushlight.format.dtypes import FLOAT16, FLOAT32, INT32, DType
from rushlight.format.generated import vulkan_generated as schema
from rushlight.format.payloads import decoding, integers, term_fields, term_reader
from rushlight.format.sizes import Size
from rushlight.format.terms import TermWriter

T = TypeVar("T")
VERSION = 1
STATUS_WORDS = 5
WEIGHT_SLACK = 1024
"""Zero bytes that follow a weight, for tiles that read whole blocks."""
MOST_GATHERED = 32
_IDENTIFIER = b"RVLK"


class MemoryAccess(IntFlag):
    READ = 1
    WRITE = 2


class Place(IntEnum):
    ARENA = schema.Place.Arena
    IMAGE = schema.Place.Image
    WEIGHT = schema.Place.Weight
    STATE = schema.Place.State
    SIZES = schema.Place.Sizes


class Tiling(IntEnum):
    FIXED = schema.Tiling.Fixed
    SCALAR = schema.Tiling.Scalar
    COOPERATIVE = schema.Tiling.Cooperative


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


def stored_type(dtype: DType) -> DType:
    """Vulkan 1.1 writes whole words, so narrower elements take one each. Weights stay packed."""
    return FLOAT32 if dtype == FLOAT16 else INT32 if dtype.itemsize < 4 else dtype


def encode(payload: Payload) -> bytes:
    terms = TermWriter()

    def value(v: Value) -> Any:
        return schema.ValueT(v.place, v.number, terms.add(v.size), v.offset, v.width, v.is_half)

    def dispatch(d: Dispatch) -> Any:
        args = [schema.ArgGroupT(*group) for group in d.args]
        sizes = terms.add_all(d.extents), terms.add(d.label), terms.add(d.flops)
        return schema.DispatchT(d.shader, args, d.gathered, d.tiling, *sizes)

    def plan(p: Plan) -> Any:
        parts = list(map(value, p.values)), list(map(dispatch, p.dispatches))
        return schema.PlanT(*parts, p.inputs, p.outputs, p.status)

    shaders = [schema.ShaderT(np.frombuffer(code, np.uint8)) for code in payload.shaders]
    plans = list(map(plan, payload.plans))
    limits = terms.add_all(payload.magnitudes), terms.add_all(payload.trips)
    root = schema.PayloadT(VERSION, *term_fields(terms, schema), shaders, plans, *limits)
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), _IDENTIFIER)
    return bytes(builder.Output())


def decode(data: bytes) -> Payload:
    """Raises Malformed or NewerPayload. Whether its indices make sense is for its user to check."""
    with decoding(data, schema, _IDENTIFIER, VERSION) as root:
        terms = term_reader(root)

        def sizes(vector: Any) -> tuple[Size, ...]:
            return tuple(map(terms.size, integers(vector)))

        def value(v: Any) -> Value:
            return Value(Place(v.place), v.index, terms.size(v.size), v.offset, v.width, v.isHalf)

        def dispatch(d: Any) -> Dispatch:
            args = tuple(ArgGroup(MemoryAccess(g.access & 3), integers(g.values)) for g in d.args)
            described = sizes(d.extents), terms.text(d.label), terms.size(d.flops)
            return Dispatch(d.shader, args, integers(d.gathered), Tiling(d.tiling), *described)

        def plan(p: Any) -> Plan:
            parts = tuple(map(value, p.values)), tuple(map(dispatch, p.dispatches))
            return Plan(*parts, integers(p.inputs), integers(p.outputs), p.status)

        shaders = tuple(bytes(shader.spirv) for shader in root.shaders)
        plans = tuple(map(plan, root.plans))
        return Payload(shaders, plans, sizes(root.magnitudes), sizes(root.trips))
