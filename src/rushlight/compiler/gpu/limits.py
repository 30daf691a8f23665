"""Collects the sizes that a host must check, because shaders count in 32 bits."""

from collections.abc import Sequence

from rushlight.compiler.ir import symbolic
from rushlight.compiler.ir.symbolic import Atom, Dim, Symbol, bounds, maximum, minimum, terms_of
from rushlight.compiler.loops.indices import applications, extent_of
from rushlight.compiler.loops.scalars import Reduce
from rushlight.format.gpu import INT_LIMIT


class Unsupported(Exception):
    """No shader can do this. The message says what."""


class Limits:
    def __init__(self, sizes: Sequence[Symbol]) -> None:
        self.sizes = list(sizes)
        """The call's, in the order in which shaders are given them."""
        self.magnitudes: dict[Dim, None] = {}
        self.trips: dict[Dim, None] = {}
        for size in sizes:
            self.require_int(size.dim)

    def require_int(self, dim: Dim) -> None:
        parts = [dim, *(part.left for part in applications(dim) if part.op in ("//", "%"))]
        for dim in (part for part in parts if max(map(abs, bounds(part))) >= INT_LIMIT):
            self.magnitudes[self.magnitude(dim)] = None

    def require_positive(self, size: Dim) -> None:
        if bounds(size)[0] < 1:
            self.magnitudes[(1 - minimum(self.magnitude(size), 1)) * INT_LIMIT] = None

    def span(self, reduction: Reduce) -> Dim:
        """The most terms that it can have."""
        most = bounds(reduction.stop - reduction.start)[1]
        extent = extent_of(reduction.variable)
        return minimum(extent, max(int(most), 0)) if abs(most) < INT_LIMIT else extent

    def magnitude(self, dim: Dim) -> Dim:
        """At least its absolute value, in the call's sizes alone."""
        terms = terms_of(dim)
        return sum(abs(scale) * symbolic.prod(map(self._of_atom, atoms)) for atoms, scale in terms)

    def _of_atom(self, atom: Atom) -> Dim:
        if isinstance(atom, Symbol):
            is_given = atom in self.sizes
            return maximum(atom.dim, -atom.dim) if is_given else self.magnitude(atom.high or 0)
        if atom.op == "//":
            least_divisor = abs(atom.right) if isinstance(atom.right, int) else 1
            return self.magnitude(atom.left) // least_divisor + 1
        sides = [x for x in (atom.left, atom.right) if not isinstance(x, int) or abs(x) < INT_LIMIT]
        is_bounded = atom.op == "min" and min(bounds(atom.left)[0], bounds(atom.right)[0]) >= 0
        return (minimum if is_bounded else maximum)(*map(self.magnitude, (sides[0], sides[-1])))
