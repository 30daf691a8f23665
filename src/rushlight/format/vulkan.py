"""A Vulkan region's payload as the bytes of vulkan.fbs."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import flatbuffers
import numpy as np

from rushlight.format.generated import vulkan_generated as schema
from rushlight.format.gpu import ArgGroup, Dispatch, MemoryAccess, Payload, Place, Plan, Value
from rushlight.format.payloads import decoding, integers, term_fields, term_reader
from rushlight.format.sizes import Size
from rushlight.format.terms import TermWriter
from rushlight.format.tiles import Tiling

_Table = TypeVar("_Table")
_Read = TypeVar("_Read")
VERSION = 1
IDENTIFIER = b"RVLK"
_PLACES = {getattr(schema.Place, place.name.title()): place for place in Place}
_TILINGS = {getattr(schema.Tiling, tiling.name.title()): tiling for tiling in Tiling}
_CODES = {member: code for code, member in (*_PLACES.items(), *_TILINGS.items())}


def encode(payload: Payload) -> bytes:
    terms = TermWriter()

    def value(v: Value) -> schema.ValueT:
        size = terms.add(v.size)
        return schema.ValueT(_CODES[v.place], v.number, size, v.offset, v.width, v.is_half)

    def dispatch(d: Dispatch) -> schema.DispatchT:
        args = [schema.ArgGroupT(*group) for group in d.args]
        sizes = terms.add_all(d.extents), terms.add(d.label), terms.add(d.flops)
        return schema.DispatchT(
            d.shader, args, d.gathered, _CODES[d.tiling], *sizes, d.is_divisible
        )

    def plan(p: Plan) -> schema.PlanT:
        parts = list(map(value, p.values)), list(map(dispatch, p.dispatches))
        return schema.PlanT(*parts, p.inputs, p.outputs, p.status)

    shaders = [schema.ShaderT(np.frombuffer(code, np.uint8)) for code in payload.shaders]
    plans = list(map(plan, payload.plans))
    magnitudes, trips = terms.add_all(payload.magnitudes), terms.add_all(payload.trips)
    root = schema.PayloadT(VERSION, *term_fields(terms, schema))
    root.shaders, root.plans = shaders, plans
    root.magnitudes, root.trips = list(magnitudes), list(trips)
    root.tolerance, root.hasTies = payload.tolerance, payload.has_ties
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), IDENTIFIER)
    return bytes(builder.Output())


def decode(data: bytes) -> Payload:
    """Raises Malformed or NewerPayload. Whether its indices make sense is for its user to check."""
    with decoding(data, schema, IDENTIFIER, VERSION) as root:
        terms = term_reader(root)

        def sizes(vector: Iterable[int] | None) -> tuple[Size, ...]:
            return tuple(map(terms.size, integers(vector)))

        def value(v: schema.ValueT) -> Value:
            return Value(_PLACES[v.place], v.index, terms.size(v.size), v.offset, v.width, v.isHalf)

        def dispatch(d: schema.DispatchT) -> Dispatch:
            args = _each(lambda g: ArgGroup(MemoryAccess(g.access & 3), integers(g.values)), d.args)
            described = sizes(d.extents), terms.text(d.label), terms.size(d.flops), d.isDivisible
            return Dispatch(d.shader, args, integers(d.gathered), _TILINGS[d.tiling], *described)

        def plan(p: schema.PlanT) -> Plan:
            parts = _each(value, p.values), _each(dispatch, p.dispatches)
            return Plan(*parts, integers(p.inputs), integers(p.outputs), p.status)

        shaders = tuple(bytes(shader.spirv) for shader in root.shaders)
        plans = tuple(map(plan, root.plans))
        bounds = sizes(root.magnitudes), sizes(root.trips)
        return Payload(shaders, plans, *bounds, root.tolerance, root.hasTies)


def _each(read: Callable[[_Table], _Read], tables: list[_Table] | None) -> tuple[_Read, ...]:
    if tables is None:
        raise ValueError("a vector is missing")
    return tuple(map(read, tables))
