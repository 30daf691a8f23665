"""Lets a product skip the zeros of a rectifier before it, in calls where a sample finds enough."""

from collections.abc import Sequence

import numpy as np

from rushlight.compiler.backends.native.schedules.policies import LEAST_DENSITY, density_limit
from rushlight.compiler.backends.native.schedules.sparse import SparseProduct
from rushlight.compiler.backends.native.schedules.winograd import Winograd
from rushlight.compiler.ir.graph import Constant
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.fields import reduce_over
from rushlight.compiler.loops.indices import Indices, extent_of
from rushlight.compiler.loops.scalars import (
    Const,
    Load,
    Op,
    Scalar,
    branch,
    const,
    index,
    substitute,
    where,
)
from rushlight.compiler.loops.steps import Allocate, LoweredRegion, Nest, Step
from rushlight.compiler.loops.templates.steps import Either, Product
from rushlight.format.dtypes import FLOAT32

_RUNS, _RUN = 61, 16


def skip_zeros(lowered: LoweredRegion) -> None:
    rectified, steps = _rectified(lowered.steps), list[Step]()
    for step in lowered.steps:
        steps.append(step)
        dense, product, cost = steps[-1:], step, 1.0
        if isinstance(step, Winograd):  # It follows the step that spreads its patches.
            dense, product, cost = steps[-2:], step.direct, step.relative_cost
        if type(product) is not Product or product.left.buffer not in rectified:
            continue
        limit = density_limit(extent_of(product.row), extent_of(product.column), cost)
        if limit >= LEAST_DENSITY and _may_skip(product, lowered.weights):
            sparse = SparseProduct(**vars(product))
            sparse.label = f"{step.label} (skipping zeros)"
            steps[-len(dense) :] = [Either(_is_sparser(product, limit), [sparse], dense, product)]
    lowered.steps[:] = steps


def _rectified(steps: Sequence[Step]) -> set[Buffer]:
    """The results of rectifiers, and what is pooled or copied from those. It is only a hint."""
    rectified, written = set[Buffer](), set[Buffer]()
    for step in steps:
        if isinstance(step, Allocate):
            continue
        results = {buffer for buffer in step.buffers() if buffer.home is Home.TEMPORARY} - written
        inherits = isinstance(step, Nest) and set(step.buffers()) - results <= rectified
        if inherits or any(_rectifies(part) for whole in step.scalars() for part in whole.walk()):
            rectified |= results
        written |= results
    return rectified


def _rectifies(scalar: Scalar) -> bool:
    """A ReLU, or the gate of a GELU, which in float32 is exactly zero below about -5."""
    match scalar:
        case Op("where", _, (Op("lt", _, (_, Const(0))), Const(0), _)):
            return True
        case Op("add", _, (Const(1), Op("erf" | "tanh"))):
            return True
    return False


def _may_skip(product: Product, weights: Sequence[Constant]) -> bool:
    """Zero times infinity is NaN, so the weights must be known, and finite."""
    right = product.right.buffer
    if right.home is not Home.WEIGHT or extent_of(product.batch) != 1:
        return False
    is_deep = isinstance(product.depth, int) and product.depth >= 2 * _RUN
    return is_deep and bool(np.isfinite(weights[right.position].data).all())


def _is_sparser(product: Product, limit: float) -> Scalar:
    """Counts the nonzeros in short runs, spread over the rows, the taps and the depth."""
    rows = extent_of(product.row)

    def is_counted(i: Indices) -> Scalar:
        run, lane = i
        place = {product.row: run * rows // _RUNS, product.tap: run % extent_of(product.tap)}
        scattered = run * 7 % (product.depth // _RUN)
        k = scattered * _RUN + lane
        element = substitute(Load(product.left.buffer, product.left.offset + k), place)
        is_nonzero = where(element.differs(0), const(1, FLOAT32), 0)
        return branch(substitute(product.exists, place), is_nonzero, 0)

    count = reduce_over("add", [_RUNS, _RUN], is_counted)
    return branch(index(rows) >= _RUN, count < limit * _RUNS * _RUN, False)
