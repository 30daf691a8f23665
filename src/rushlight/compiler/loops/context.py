"""What an operator's index function may ask for besides composing: memory, checks and steps."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from rushlight.compiler.ir.graph import Constant, Node
from rushlight.compiler.ir.symbolic import Dim, Shape, hint, is_at_most, prod
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.complex_numbers import real_nest
from rushlight.compiler.loops.encoding import grid_of
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import (
    Indices,
    position_of,
    positions_of,
    variable,
    with_item,
)
from rushlight.compiler.loops.renaming import Renaming
from rushlight.compiler.loops.scalars import (
    QUICK_OPS,
    TRUE,
    Combine,
    Const,
    Load,
    Lookup,
    Op,
    Scalar,
    apply,
    branch,
    const,
    identity_of,
    index,
    loads_in,
    substitute,
)
from rushlight.compiler.loops.schedule import schedule
from rushlight.compiler.loops.steps import Allocate, Check, Nest, Repeat, Scan, Step, Store
from rushlight.format.dtypes import BOOL, INT64, DType

Order: TypeAlias = Sequence[int] | None

_QUICK_OPS = QUICK_OPS | {"not"}
_MOST_QUICK_OPS = 2


class Context:
    def __init__(self) -> None:
        self.node = Node("copy", [], [])
        """The node that is being lowered."""
        self.steps: list[Step] = []
        self.weights: dict[Constant, Field] = {}
        self.zero_padded: dict[Hashable, tuple[Field, list[Dim]]] = {}
        """By a field's variables and body: the image inside it, and the zeros before that."""
        self._copies: ChainMap[Field, Mapping[Hashable, Field]] = ChainMap()
        self._first_weights: dict[Hashable, tuple[Buffer, Field]] = {}
        """By their type, shape and layout."""

    @property
    def shape(self) -> Shape:
        """Of the node's first output, as are `dtype` and `order`."""
        return self.node.outputs[0].shape

    @property
    def dtype(self) -> DType:
        return self.node.outputs[0].dtype

    @property
    def order(self) -> Order:
        return self.node.outputs[0].order

    def emit(self, *steps: Step) -> None:
        for step in steps:
            step.label = label_of(self.node)
            self.steps.append(real_nest(step) if isinstance(step, Nest) else step)

    @contextmanager
    def nested(self) -> Iterator[list[Step]]:
        """Collects steps that may not run, so that nothing later relies on what they stored."""
        outer = self.steps, self._copies, self.node
        self.steps, self._copies = [], self._copies.new_child()
        yield self.steps
        self.steps, self._copies, self.node = outer

    @contextmanager
    def repeat(self, count: Dim) -> Iterator[Dim]:
        """Repeats the steps that are emitted inside, and gives the number of the trip."""
        trip = variable(count)
        with self.nested() as steps:
            yield position_of(trip)
        if count != 0:
            self.emit(Repeat(trip, count, TRUE, steps))

    def is_zero_padded(self, field: Field) -> bool:
        return bool(self.zero_padded) and (field.variables, field.body) in self.zero_padded

    def copies_of(self, field: Field) -> Mapping[Hashable, Field]:
        """By the form that each was stored in."""
        return self._copies.get(field, {})

    def add_copy(self, field: Field, form: Hashable, copy: Field) -> Field:
        """One that is known already stays, and is what this gives."""
        self._copies[field] = copies = dict(self.copies_of(field))  # an outer block keeps its own
        return copies.setdefault(form, copy)

    def forget_copies(self) -> None:
        self._copies.clear()

    def weight(self, constant: Constant) -> Field:
        is_blank_mask = constant.dtype == BOOL and constant.data.size and constant.data.all()
        is_number = constant.numel == 1 and constant.dtype.kind != "c" and not constant.layout
        if is_blank_mask or is_number:
            return Field.of(constant.shape, lambda _: const(constant.data.item(0), constant.dtype))
        if constant not in self.weights:
            self.weights[constant] = self._new_weight(constant)
        return self.weights[constant]

    def _new_weight(self, constant: Constant) -> Field:
        form = dtype, shape, layout = constant.dtype, constant.rows.shape, constant.layout
        count = layout.stored_count(shape) if layout else constant.numel
        buffer = Buffer.holding(dtype, count, Home.WEIGHT, len(self.weights))
        buffer.allows_halves = constant.allows_halves
        if form in self._first_weights:
            first, field = self._first_weights[form]
            return Renaming([first], [buffer])(field)
        if layout:
            field = Field.over_panels(buffer, shape, layout)
        else:
            field = Field.typed_over(buffer, dtype, shape)
        self._first_weights[form] = buffer, field
        return field

    def allocate(self, dtype: DType, shape: Sequence[Dim], order: Order = None) -> Field:
        buffer = Buffer.holding(dtype, prod(shape))
        self.emit(Allocate(buffer))
        return Field.typed_over(buffer, dtype, shape, order)

    def allocate_for(self, field: Field, order: Order = None) -> tuple[Field, Field, Field]:
        """New memory, what to write there, and the field as it is then read.

        A field that has been rounded to bytes is stored as bytes.
        """
        grid = grid_of(field.body)
        stored = field.map(grid.encode) if grid else field
        target = self.allocate(stored.dtype, stored.shape, order)
        return target, stored, target.map(grid.decode) if grid else target

    def saved(self, field: Field, order: Order = None) -> Field:
        """The field, computed now. The caller only reads it."""
        target, stored, value = self.allocate_for(field, order)
        self.assign(target, stored)
        return value

    def assign(self, target: Field, source: Field) -> None:
        """Writes every element of a view of memory."""
        if 0 in target.shape:
            return
        assert isinstance(target.body, Load)
        axes = sorted(range(target.rank), key=lambda axis: -abs(hint(target.stride(axis) or 0)))
        value = source.broadcast_at(positions_of(target.variables)).to(target.dtype)
        nest = real_nest(
            Nest(target.permute(axes).variables, Store(target.body, value), target.rank)
        )
        self.emit(*schedule(nest.variables, nest.store))

    def copy(self, field: Field, order: Order = None) -> Field:
        """The field in new memory, which the caller may write to."""
        target = self.allocate(field.dtype, field.shape, order)
        self.assign(target, field)
        return target

    def dense(self, field: Field, order: Order = None) -> Field:
        """The field as the whole of a buffer, in this order. It is copied at most once."""
        if is_whole_buffer(field, order):
            return field
        axes = tuple(range(field.rank) if order is None else order)
        return self.once(field, axes, lambda: self.copy(field, order))

    def once(self, field: Field, form: Hashable, compute: Callable[[], Field]) -> Field:
        """The field as an earlier step stored it in this form, if that step is sure to have run."""
        return self.copies_of(field).get(form) or self.add_copy(field, form, compute())

    def stored(self, field: Field) -> Field:
        """The field as a view of memory, unless reading it is already free."""
        if field.is_free:
            return field
        order = natural_order(field)
        return self.saved(field, order) if grid_of(field.body) else self.dense(field, order)

    def rereadable(self, field: Field) -> Field:
        """The field, stored first if computing each element more than once would be costly."""
        return field if is_quick(field) else self.stored(field)

    def simple(self, field: Field) -> Field:
        """The field, stored first if it holds a reduction that inner loops could repeat."""
        return self.stored(field) if field.has_reduction else field

    def scan(
        self, combine: Combine | Callable[[Scalar, Scalar], Scalar], x: Field, axis: int
    ) -> Field:
        """Running totals along an axis, by a reduction's name or a function of (total, next)."""
        x = self.simple(x)
        totals = self.allocate(x.dtype, x.shape)
        i = positions_of(totals.variables)
        previous = totals[with_item(i, axis, i[axis] - 1)]
        assert isinstance(totals.body, Load)
        if isinstance(combine, str):
            start = identity_of(combine, x.dtype)
            value = apply(combine, branch(index(i[axis]) > 0, previous, start), x[i])
            self.emit(Scan(totals.variables, Store(totals.body, value), axis, combine, x[i]))
        else:
            value = branch(index(i[axis]) > 0, combine(previous, x[i]), x[i])
            self.emit(Nest(totals.variables, Store(totals.body, value), independent=axis))
        return totals

    def require(self, holds: Field | Scalar, message: str, *details: Field | Dim) -> None:
        """Fails the call unless every element is true. {0} and {1} stand for the details."""
        field = holds if isinstance(holds, Field) else Field((), holds)
        if field.body is TRUE or 0 in field.shape:
            return
        i: Indices = positions_of(field.variables)
        numbers = [d[i].to(INT64) if isinstance(d, Field) else index(d) for d in details]
        used = field.body.symbols.union(*(number.symbols for number in numbers))
        text = f"{heading_of(self.node)}: {message}"
        # A broadcast axis needs one step, unless it might have none.
        varying = [v for v in field.variables if v in used or not is_at_most(0, v.high or 0)]
        self.emit(Check(tuple(varying), field.body, text, tuple(numbers)))


def label_of(node: Node) -> str:
    """Of its steps."""
    return f"{node.op} {node.origin.module}".strip()


def heading_of(node: Node) -> str:
    """Of its failures."""
    return f"{node.op} at {node.origin}" if str(node.origin) else node.op


def is_quick(field: Field) -> bool:
    """Whether an element costs about as little as loading it would."""
    parts = list(field.body.walk())
    work = [part for part in parts if part.children]
    is_light = all(isinstance(part, Op) and part.name in _QUICK_OPS for part in work)
    leaves = sum(not part.children and not isinstance(part, Const) for part in parts)
    return is_light and len(work) <= _MOST_QUICK_OPS and leaves <= 1


def is_whole_buffer(field: Field, order: Order = None) -> bool:
    count = Buffer.holding(field.dtype, prod(field.shape)).count
    if not isinstance(field.body, Load) or field.buffer.count != count:
        return False
    expected = Field.typed_over(field.buffer, field.dtype, field.shape, order)
    return expected[positions_of(field.variables)] is field.body


def natural_order(field: Field) -> Order:
    """The order in which the field's fullest operand lies in memory."""
    # An index that is looked up along one axis counts as that axis.
    stand_ins = {
        part.variable: axis.dim
        for part in field.body.walk()
        for axis in field.variables
        if isinstance(part, Lookup) and part.position.symbols & set(field.variables) == {axis}
    }
    operands = [Field(field.variables, substitute(x, stand_ins)) for x in loads_in(field.body)]
    long_axes = [axis for axis, size in enumerate(field.shape) if size != 1]
    for operand in operands:
        strides = {axis: abs(hint(operand.stride(axis) or 0)) for axis in long_axes}
        if all(strides.values()):
            unit_axes = [axis for axis in range(field.rank) if axis not in strides]
            return unit_axes + sorted(long_axes, key=lambda axis: -strides[axis])
    return None
