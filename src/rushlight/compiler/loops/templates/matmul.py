"""Linear layers and matrix products, as Products."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rushlight.compiler.ir.symbolic import Dim, ceil_divide, hint, prod
from rushlight.compiler.loops.complex_numbers import from_parts
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import Indices, positions_of, unflatten_index, variable
from rushlight.compiler.loops.lowering import Epilogue, accumulator, store_of
from rushlight.compiler.loops.ops.matmul import (
    as_matrices,
    runs_of_rows,
    scaled_sum,
    transposed,
    with_bias,
)
from rushlight.compiler.loops.ops.registry import Operand
from rushlight.compiler.loops.scalars import TRUE, Scalar, const, index
from rushlight.compiler.loops.steps import Bind, Choose, Repeat
from rushlight.compiler.loops.templates.operands import (
    computes_in_float32,
    dense_along,
    in_panels,
    place_of,
    weight_panels,
)
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import COMPLEX64, FLOAT32


def linear(
    context: Context, epilogue: Epilogue, x: Field, weight: Field, bias: Field | None
) -> Field | None:
    if x.dtype == COMPLEX64:
        return matmul(
            context, lambda raw: epilogue(with_bias(context, raw, bias)), x, transposed(weight)
        )
    if weight.rank != 2 or not computes_in_float32(context, x, weight):
        return None
    panels = weight_panels(context, weight, groups=1)
    return multiply(
        context, x, panels, context.shape, lambda raw: epilogue(with_bias(context, raw, bias))
    )


def matmul(context: Context, epilogue: Epilogue, a: Field, b: Field) -> Field | None:
    if a.dtype == COMPLEX64 and computes_in_float32(context, a.as_real(), b.as_real()):
        return epilogue(
            _complex_product(context, *as_matrices(context, a, b)).reshape(context.shape)
        )
    if not computes_in_float32(context, a, b):
        return None
    a, b, shape = as_matrices(context, a, b)
    panels = in_panels(context, transposed(b))
    return multiply(context, a, panels, shape, lambda raw: epilogue(raw.reshape(context.shape)))


def _complex_product(context: Context, a: Field, b: Field, shape: Sequence[Dim]) -> Field:
    """One real product, in which each part of `a` is a row and each part of `b` a column."""
    *batch, rows, columns = shape
    left = transposed(context.simple(a).as_real()).reshape([*a.shape[:-2], 2 * rows, a.shape[-1]])
    right = context.simple(b).as_real().reshape([*b.shape[:-1], 2 * columns])
    panels = in_panels(context, transposed(right))
    sums = multiply(context, left, panels, [*batch, 2 * rows, 2 * columns], lambda raw: raw)

    def element(i: Indices) -> Scalar:
        def term(of_a: int, of_b: int) -> Scalar:
            return sums[(*i[:-2], 2 * i[-2] + of_a, 2 * i[-1] + of_b)]

        return from_parts(term(0, 0) - term(1, 1), term(0, 1) + term(1, 0))

    return Field.of(shape, element)


def addmm(
    context: Context, epilogue: Epilogue, bias: Field, a: Field, b: Field, *factors: Operand
) -> Field | None:
    return matmul(context, lambda raw: epilogue(scaled_sum(context, raw, bias, *factors)), a, b)


def grouped_linear(
    context: Context, epilogue: Epilogue, x: Field, weight: Field, ends: Field
) -> Field | None:
    (groups,) = ends.shape
    if not (isinstance(groups, int) and computes_in_float32(context, x, weight)):
        return None
    x, panels = dense_along(context, x, -1), weight_panels(context, weight, groups)
    return epilogue(multiply_runs(context, x, panels, ends, lambda step, group: step))


def multiply_runs(
    context: Context,
    left: Field,
    panels: Field,
    ends: Field,
    adapt: Callable[[Product, Dim], Product],
) -> Field:
    """One product for each group, so the weights of a group with no rows are never read.

    `adapt` is given that step, and the group's number.
    """
    (groups,), (rows, columns) = ends.shape, context.shape
    starts, ends = runs_of_rows(context, ends, rows)
    target = context.copy(Field.of(context.shape, lambda _: const(0, FLOAT32)))
    group, first = variable(groups), variable(rows + 1)
    count = replace(variable(rows + 1), hint=hint(ceil_divide(rows, groups)))
    row, column = variable(count.dim), variable(columns)
    g, r, c = positions_of([group, row, column])
    step = Product(
        variable(1),
        row,
        column,
        tap=variable(1),
        depth=left.shape[-1],
        left=place_of(left[first.dim + r, 0]),
        exists=TRUE,
        right=place_of(panels[g, 0, 0, 0]),
        store=store_of(target, accumulator(context.shape), (first.dim + r, c)),
    )
    with context.nested() as with_rows:
        context.emit(Bind(first, starts[[g]]), adapt(step, g))
    with context.nested() as steps:
        context.emit(Bind(count, ends[[g]] - starts[[g]]))
        context.emit(Choose(index(count.dim) > 0, with_rows, []))
    context.emit(Repeat(group, groups, TRUE, steps))
    return target


def multiply(
    context: Context, left: Field, panels: Field, shape: Sequence[Dim], finish: Epilogue
) -> Field:
    """left (..., row, depth) times panels (..., panel, depth, lane), giving `shape`."""
    step, result = describe(context, dense_along(context, left, -1), panels, shape, finish)
    context.emit(step)
    return result


def describe(
    context: Context,
    left: Field,
    panels: Field,
    shape: Sequence[Dim],
    finish: Epilogue,
    into: Field | None = None,
) -> tuple[Product, Field]:
    """The step, for a `left` that is in memory, and the result that it will leave."""
    result = finish(accumulator(shape))
    target, result, value = (into, result, into) if into else context.allocate_for(result)
    # Leading axes that share one right-hand matrix are just more rows.
    outer = len(shape) - 2 if prod(panels.shape[:-3]) != 1 else 0
    batch, row, column = map(variable, (prod(shape[:outer]), prod(shape[outer:-1]), shape[-1]))
    b, r, c = positions_of([batch, row, column])
    i = (*unflatten_index(b, shape[:outer]), *unflatten_index(r, shape[outer:-1]), c)
    matrix = i[:outer] if outer else (0,) * (panels.rank - 3)
    step = Product(
        batch,
        row,
        column,
        tap=variable(1),
        depth=left.shape[-1],
        left=place_of(left.broadcast_at((*i[:-1], 0))),
        exists=TRUE,
        right=place_of(panels.broadcast_at((*matrix, 0, 0, 0))),
        store=store_of(target.reshape(shape), result.reshape(shape), i),
    )
    return step, value
