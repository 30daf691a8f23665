"""Brings a template's operands into the forms that its kernel reads."""

from rushlight.compiler.ir.symbolic import ceil_divide, prod
from rushlight.compiler.loops.context import Context, Order
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import Indices, unflatten_index
from rushlight.compiler.loops.ops.views import padded
from rushlight.compiler.loops.scalars import Load, Scalar, const
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH, Panels
from rushlight.reference.ops.promotion import arithmetic_type


def computes_in_float32(context: Context, *operands: Field) -> bool:
    """Whether a template can take these. Empty tensors are left to the index function."""
    shapes = (context.shape, *(operand.shape for operand in operands))
    is_float32 = all(arithmetic_type(operand.dtype) == FLOAT32 for operand in operands)
    return is_float32 and not any(0 in shape for shape in shapes)


def place_of(scalar: Scalar) -> Load:
    assert isinstance(scalar, Load)
    return scalar


def dense_along(context: Context, x: Field, axis: int, order: Order = None) -> Field:
    """The field in memory, with its neighbours on one axis adjacent. Floats become float32."""
    x = x.widened()
    return x if x.is_dense_along(axis) else context.dense(x, order)


def in_panels(context: Context, matrices: Field) -> Field:
    """Matrices of (..., column, depth) as (..., panel, depth, lane), in dense memory."""
    *batch, columns, depth = matrices.shape
    panels = ceil_divide(columns, PANEL_WIDTH)
    matrices = context.simple(matrices).to(FLOAT32)
    whole = padded(
        matrices, [0] * matrices.rank, [*batch, panels * PANEL_WIDTH, depth], const(0, FLOAT32)
    )

    def element(i: Indices) -> Scalar:
        *outer, panel, k, lane = i
        return whole[(*outer, panel * PANEL_WIDTH + lane, k)]

    return context.copy(Field.of([*batch, panels, depth, PANEL_WIDTH], element))


def stored_panels(weight: Field, groups: int) -> Field:
    """A weight that lies in panels, as (group, panel, depth, lane)."""
    panels = ceil_divide(weight.shape[0] // groups, PANEL_WIDTH)
    return Field.over(weight.buffer, [groups, panels, prod(weight.shape[1:]), PANEL_WIDTH])


def weight_panels(context: Context, weight: Field, groups: int) -> Field:
    """A weight of (outputs, inputs, *window) as (group, panel, depth, lane).

    One that the file holds in that layout is read in place. Any other is packed during the call.
    """
    outputs, inputs, *window = weight.shape
    depth = prod(weight.shape[1:])
    for constant, field in context.weights.items():
        if field is weight and constant.layout == Panels(groups):
            return stored_panels(weight, groups)

    def element(i: Indices) -> Scalar:
        *tap, channel = unflatten_index(i[2], [*window, inputs])
        return weight[(i[0] * (outputs // groups) + i[1], channel, *tap)]

    return in_panels(context, Field.of([groups, outputs // groups, depth], element))
