"""Which expressions run on whole vectors, when one variable is spread over the lanes."""

from rushlight.compiler.backends.native.spelling import VECTOR_TYPES, vector_form
from rushlight.compiler.ir.symbolic import Dim, Symbol, bounds, symbols_of
from rushlight.compiler.loops.buffers import Home
from rushlight.compiler.loops.encoding import grid_of
from rushlight.compiler.loops.indices import extent_of, stride_of
from rushlight.compiler.loops.scalars import (
    Branch,
    Const,
    Index,
    Load,
    Lookup,
    Op,
    Reduce,
    Scalar,
    as_dim,
    sums_in,
)
from rushlight.format.dtypes import FLOAT16, FLOAT32

_SLOW_AS_SCALARS = ("exp", "erf", "tanh")
_FEWEST_LANES = 4
_STEEPEST_RAMP = 1 << 20


def ramp_of(scalar: Scalar, lane: Symbol) -> tuple[Dim, int] | None:
    """For a comparison of positions, their difference and how much that grows with each lane."""
    if not (isinstance(scalar, Op) and scalar.is_comparison):
        return None
    left, right = map(as_dim, scalar.operands)
    if left is None or right is None:
        return None
    step = stride_of(left - right, lane)
    return (left - right, step) if isinstance(step, int) and abs(step) < _STEEPEST_RAMP else None


def encoded_value(scalar: Scalar) -> Scalar | None:
    """The float that a byte is being made from."""
    return scalar.children[0] if isinstance(scalar, Op) and scalar.name == "encode" else None


def narrowed_value(scalar: Scalar) -> Scalar | None:
    """The float that a float16 is being made from."""
    is_cast = isinstance(scalar, Op) and (scalar.name, scalar.dtype) == ("cast", FLOAT16)
    return scalar.children[0] if is_cast else None


def has_vector_form(scalar: Scalar, lane: Symbol) -> bool:
    """Whether the outermost part of a scalar that varies with the lane is a vector operation."""
    if scalar.dtype not in VECTOR_TYPES:
        return False
    match scalar:
        case Load(buffer, offset):
            return buffer.home is Home.ACCUMULATOR or stride_of(offset, lane) == 1
        case Op("decode", _, (Load(_, offset), *_)):
            return stride_of(offset, lane) == 1
        case Op("decode", _, (Op("encode"), *_)):
            return True
        case Op():
            return vector_form(scalar) is not None or ramp_of(scalar, lane) is not None
        case Branch(decider, _, _) | Lookup(_, decider, _):
            return lane not in decider.symbols
        case Reduce(_, _, start, stop, _):
            return scalar.dtype == FLOAT32 and lane not in symbols_of(start, stop)
    return False


def is_lengthy(scalar: Scalar) -> bool:
    """Whether it is one long chain of operations, each of which waits for the last."""
    parts = list(scalar.walk())
    is_straight = not any(isinstance(part, Branch | Lookup | Reduce) for part in parts)
    return is_straight and any(isinstance(x, Op) and x.name in _SLOW_AS_SCALARS for x in parts)


def is_worth_vectorizing(scalar: Scalar, lane: Symbol) -> bool:
    scalar = encoded_value(scalar) or narrowed_value(scalar) or scalar
    if scalar.dtype != FLOAT32 or bounds(extent_of(lane))[1] < _FEWEST_LANES:
        return False
    bytes_ = {part.children[0] for part in scalar.walk() if grid_of(part)}
    varying = [part for part in scalar.walk() if lane in part.symbols and part not in bytes_]
    if all(isinstance(part, Index) or has_vector_form(part, lane) for part in varying):
        return True
    if any(isinstance(part, Reduce) for part in varying):
        return False
    return any(isinstance(part, Op) and part.name in _SLOW_AS_SCALARS for part in varying)


def clamped_side(choice: Scalar) -> str | None:
    """Whether it keeps a float32 at "least" or at "most" a constant, if it does either.

    An instruction for that may change a zero's sign, as the order of a sum's terms may too.
    """
    match choice:
        case Op("where", _, (Op("lt", _, (a, b)), Const(bound) as limit, x)) if x.dtype == FLOAT32:
            is_sum = sums_in(x) and (not isinstance(x, Op) or x.name == "add")
            if abs(bound) > 0 or (bound == 0 and is_sum):
                return {(x, limit): "least", (limit, x): "most"}.get((a, b))
    return None
