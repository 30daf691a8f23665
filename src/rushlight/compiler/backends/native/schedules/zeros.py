"""Lets a product skip the zeros of a rectifier before it, in calls where a sample finds enough."""

from rushlight.compiler.backends.native.schedules import policies
from rushlight.compiler.backends.native.schedules.sparse import SparseProduct
from rushlight.compiler.backends.native.schedules.winograd import Winograd
from rushlight.compiler.ir.symbolic import hint
from rushlight.compiler.loops.fields import reduce_over
from rushlight.compiler.loops.indices import Indices, extent_of
from rushlight.compiler.loops.scalars import (
    Load,
    Scalar,
    branch,
    const,
    index,
    substitute,
    where,
)
from rushlight.compiler.loops.steps import LoweredRegion, Step
from rushlight.compiler.loops.templates.steps import Either, Product
from rushlight.compiler.loops.templates.zeros import has_finite_weights, rectified_buffers
from rushlight.format.dtypes import FLOAT32

_RUNS, _RUN = policies.SAMPLE_RUNS, policies.SAMPLE_RUN


def skip_zeros(lowered: LoweredRegion) -> None:
    rectified, steps = rectified_buffers(lowered.steps), list[Step]()
    for step in lowered.steps:
        steps.append(step)
        dense, product, cost = steps[-1:], step, 1000
        if isinstance(step, Winograd):  # It follows the step that spreads its patches.
            dense, product, cost = steps[-2:], step.direct, hint(step.cost)
        if type(product) is not Product or product.left.buffer not in rectified:
            continue
        limit = hint(
            policies.density_limit(extent_of(product.row), extent_of(product.column), cost)
        )
        is_deep = isinstance(product.depth, int) and product.depth >= 2 * _RUN
        pays = limit >= policies.LEAST_DENSITY and is_deep and extent_of(product.batch) == 1
        if pays and has_finite_weights(product, lowered.weights):
            sparse = SparseProduct(**vars(product))
            sparse.label = f"{step.label} (skipping zeros)"
            steps[-len(dense) :] = [Either(_is_sparser(product, limit), [sparse], dense, product)]
    lowered.steps[:] = steps


def _is_sparser(product: Product, limit: int) -> Scalar:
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
    return branch(index(rows) >= _RUN, count < limit / 1000 * _RUNS * _RUN, False)
