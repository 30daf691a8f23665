"""Loop variables, and the arithmetic between indices and offsets."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from rushlight.compiler.ir import symbolic
from rushlight.compiler.ir.symbolic import Apply, Atom, Dim, Symbol, prod, symbols_of, terms_of

Indices: TypeAlias = tuple[Dim, ...]

_serial = itertools.count()


def variable(extent: Dim) -> Symbol:
    """A fresh variable over range(extent). Names sort by age, which keeps output reproducible."""
    return Symbol(f"_{next(_serial):012}", 0, extent - 1, hint=0)


def is_variable(symbol: Symbol) -> bool:
    """As against a size that the model or a backend has named."""
    return symbol.name[0] == "_" and symbol.name[1:].isdigit()


def fresh_integer() -> Symbol:
    return Symbol(variable(1).name, None, None)


def extent_of(symbol: Symbol) -> Dim:
    assert symbol.high is not None
    return symbol.high + 1


def count_of(symbols: Iterable[Symbol]) -> Dim:
    """How many steps nested loops over them make."""
    return prod(map(extent_of, symbols))


def position_of(symbol: Symbol) -> Dim:
    return 0 if symbol.high == 0 else symbol.dim


def positions_of(symbols: Sequence[Symbol]) -> Indices:
    return tuple(map(position_of, symbols))


def flatten_index(indices: Sequence[Dim], shape: Sequence[Dim]) -> Dim:
    offset: Dim = 0
    for position, size in zip(indices, shape, strict=True):
        offset = offset * size + position
    return offset


def unflatten_index(offset: Dim, shape: Sequence[Dim]) -> Indices:
    """The row-major indices of an offset that lies within the shape."""
    if 0 in shape:
        return (0,) * len(shape)
    indices: list[Dim] = []
    for axis, size in enumerate(shape):
        quotient = offset // prod(shape[axis + 1 :])
        is_outermost = prod(shape[:axis]) == 1
        indices.append(0 if size == 1 else quotient if is_outermost else quotient % size)
    return tuple(indices)


def with_item(items: Sequence[Dim], axis: int, item: Dim) -> Indices:
    return (*items[:axis], item, *items[axis + 1 :])


def applications(dim: Dim) -> Iterator[Apply]:
    """Every division, remainder, minimum and maximum in the expression."""
    for atoms, _ in terms_of(dim):
        for atom in atoms:
            if isinstance(atom, Apply):
                yield atom
                yield from applications(atom.left)
                yield from applications(atom.right)


def stride_of(offset: Dim, symbol: Symbol) -> Dim | None:
    """How far the offset moves for each step of the symbol, or None if that varies."""
    if any(symbol in symbols_of(part.left, part.right) for part in applications(offset)):
        return None
    terms = [term for term in terms_of(offset) if symbol in term[0]]
    if any(atoms.count(symbol) > 1 for atoms, _ in terms):
        return None
    return symbolic.from_terms((tuple(a for a in atoms if a != symbol), n) for atoms, n in terms)


def is_multiple(dim: Dim, factor: int) -> bool:
    """Whether the factor is sure to divide the value."""

    def is_chosen_multiple(atom: Atom) -> bool:
        if isinstance(atom, Symbol) or atom.op not in ("min", "max"):
            return False
        return is_multiple(atom.left, factor) and is_multiple(atom.right, factor)

    return all(
        scale % factor == 0 or any(map(is_chosen_multiple, atoms)) for atoms, scale in terms_of(dim)
    )


def rounded_up(dim: Dim, multiple: int) -> Dim:
    return symbolic.ceil_divide(dim, multiple) * multiple


def recombine(offset: Dim) -> Dim:
    """Turns n * (i // n) + i % n back into i, so that reshaping dense memory costs nothing."""
    if isinstance(offset, int) or "%" not in offset.operations:
        return offset
    remainders = [part for part in applications(offset) if part.op == "%"]
    for chosen in ([remainders] if len(remainders) > 1 else []) + [[r] for r in remainders]:

        def expand(atom: Atom, chosen: list[Apply] = chosen) -> Dim:
            if isinstance(atom, Apply) and atom in chosen:
                return atom.left - atom.right * (atom.left // atom.right)
            return atom.dim

        candidate = symbolic.map_atoms(offset, expand)
        if len(list(applications(candidate))) < len(list(applications(offset))):
            return recombine(candidate)
    return offset


def channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)
