"""Takes complex scalars apart, so that every step is real.

Index functions treat a complex dtype as they do any other. What they build is then spelled out on
real and imaginary parts, and a nest that stores a complex number gets a loop over the two.
"""

from dataclasses import replace

from rushlight.compiler.ir.symbolic import Dim
from rushlight.compiler.loops.complex_functions import FORMULAS, Parts
from rushlight.compiler.loops.indices import variable
from rushlight.compiler.loops.scalars import (
    Branch,
    Const,
    Load,
    Lookup,
    Op,
    Pair,
    Reduce,
    Scalar,
    const,
    index,
    load,
    rewrite,
    where,
)
from rushlight.compiler.loops.steps import Nest, Scan, Store
from rushlight.format.dtypes import BOOL, DType, complex_type, real_type


def is_complex(x: Scalar) -> bool:
    return x.dtype.kind == "c"


def from_parts(real: Scalar, imaginary: Scalar) -> Scalar:
    if isinstance(real, Load) and imaginary is load(real.buffer, real.offset + 1):
        return Pair(real.buffer, real.offset)
    return Op("complex", complex_type(real.dtype), (real, imaginary))


def parts_of(z: Scalar) -> Parts:
    """A real number's imaginary part is zero."""
    return _parts(spelled_out(z))


def part_of(z: Scalar, k: Dim) -> Scalar:
    """The real part where k is 0, and the imaginary part where it is 1."""
    real, imaginary = parts_of(z)
    return _shared_formula(real, imaginary, k) or where(index(k).equals(0), real, imaginary)


def conjugate(z: Scalar) -> Scalar:
    if not is_complex(z):
        return z
    real, imaginary = parts_of(z)
    return from_parts(real, -imaginary)


def spelled_out(root: Scalar) -> Scalar:
    """The same value, in which nothing but the whole is complex."""
    return rewrite(root, {}, _spell_out) if any(map(is_complex, root.walk())) else root


def real_nest(nest: Nest) -> Nest:
    """The real part is stored first, so the imaginary part must not depend on what it replaces."""
    if not any(is_complex(part) for scalar in nest.scalars() for part in scalar.walk()):
        return nest
    target, value, condition, *found = map(spelled_out, nest.store.scalars)
    variables, independent = nest.variables, nest.independent
    k = variable(2)
    if is_complex(target):
        target, value = part_of(target, k.dim), part_of(value, k.dim)
        variables, independent = (*variables, k), independent + (independent == len(variables))
    assert isinstance(target, Load)
    lookups = zip((symbol for symbol, _ in nest.store.lookups), found, strict=True)
    store = Store(target, value, condition, tuple(lookups))
    if not isinstance(nest, Scan) or (is_complex(nest.term) and nest.combine != "add"):
        return Nest(variables, store, independent, label=nest.label)
    term = part_of(nest.term, k.dim) if is_complex(nest.term) else spelled_out(nest.term)
    return replace(nest, variables=variables, store=store, term=term)


def _parts(z: Scalar) -> Parts:
    match z:
        case Pair(buffer, offset):
            return load(buffer, offset), load(buffer, offset + 1)
        case Op("complex", _, (real, imaginary)):
            return real, imaginary
    dtype = real_type(z.dtype)
    return z.to(dtype), const(0, dtype)


def _spell_out(x: Scalar) -> Scalar:
    """For a scalar whose children have been spelled out."""
    match x:
        case Op("cast", dtype, (operand,)) if is_complex(x) or is_complex(operand):
            return _converted(*_parts(operand), dtype)
        case Op("where", _, (condition, then, otherwise)) if is_complex(x):
            sides = zip(_parts(then), _parts(otherwise), strict=True)
            return from_parts(*(where(condition, a, b) for a, b in sides))
        case Op(name, _, operands) if any(map(is_complex, operands)):
            result = FORMULAS[name](*(part for operand in operands for part in _parts(operand)))
            return result if isinstance(result, Scalar) else from_parts(*result)
        case Branch() | Lookup() | Reduce("add") if is_complex(x):
            halves = ([_parts(c)[k] if is_complex(c) else c for c in x.children] for k in (0, 1))
            return from_parts(*(x.rebuild(children, list(x.dims)) for children in halves))
    return x


def _converted(real: Scalar, imaginary: Scalar, dtype: DType) -> Scalar:
    if dtype == BOOL:
        return real.differs(0) | imaginary.differs(0)
    if dtype.kind != "c":
        return real.to(dtype)
    return from_parts(real.to(real_type(dtype)), imaginary.to(real_type(dtype)))


def _shared_formula(real: Scalar, imaginary: Scalar, k: Dim) -> Scalar | None:
    """One formula for both parts, if they differ only in constants and in which part they load."""
    merged: dict[Parts, Scalar | None] = {}

    def merge(a: Scalar, b: Scalar) -> Scalar | None:
        if a is b:
            return a
        if isinstance(a, Load):
            return load(a.buffer, a.offset + k) if b is load(a.buffer, a.offset + 1) else None
        if isinstance(a, Const) and isinstance(b, Const) and a.dtype == b.dtype:
            return where(index(k).equals(0), a, b)
        if (a, b) not in merged:
            merged[a, b] = None
            if _differ_only_in_children(a, b):
                children = [*filter(None, map(merge, a.children, b.children))]
                if len(children) == len(a.children):
                    merged[a, b] = a.rebuild(children, list(a.dims))
        return merged[a, b]

    return merge(real, imaginary)


def _differ_only_in_children(a: Scalar, b: Scalar) -> bool:
    is_alike = [x.dtype for x in a.children] == [x.dtype for x in b.children]
    return is_alike and a.rebuild(list(b.children), list(a.dims)) is b
