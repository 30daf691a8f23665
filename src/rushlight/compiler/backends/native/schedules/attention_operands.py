"""Keys and values as the rl_matrix of attention.h."""

from rushlight.compiler.backends.native.headers import header
from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.schedules import policies
from rushlight.compiler.ir.symbolic import Symbol
from rushlight.compiler.loops.indices import extent_of, stride_of
from rushlight.compiler.loops.scalars import Load, substitute
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.steps import Attention
from rushlight.format.dtypes import FLOAT32
from rushlight.format.steps import WIDEST_HEAD
from rushlight.sdk.code import braced, defines


def include_header(kernel: Kernel) -> None:
    constants = defines(
        RL_CACHE_LINE=policies.CACHE_LINE_FLOATS * FLOAT32.itemsize,
        RL_WIDEST_HEAD=WIDEST_HEAD,
        RL_QUERY_ROWS=policies.query_rows(kernel.level),
        RL_PART_KEYS=policies.PART_KEYS,
        RL_PARTIAL_TAIL=policies.PARTIAL_TAIL,
    )
    kernel.helpers["attention"] = f"{constants}\n{header('attention.h')}"


def keys_of(step: Attention, kernel: Kernel) -> str:
    """All of the current batch's, as are the values below."""
    return _matrix(step, kernel, step.key_element, step.key_scale, step.depth)


def values_of(step: Attention, kernel: Kernel) -> str:
    return _matrix(step, kernel, step.value_element, step.value_scale, step.feature)


def _matrix(
    step: Attention, kernel: Kernel, element: Load, scale: Load | None, column: Symbol
) -> str:
    first, scales = (
        kernel.address(place_of(substitute(x, {step.key: 0, column: 0})))
        for x in (element, scale or element)
    )
    row_bytes = (stride_of(element.offset, step.key) or 0) * element.dtype.itemsize
    sizes = map(kernel.index, (row_bytes, extent_of(step.key), extent_of(column)))
    return f"(rl_matrix){braced([f'(const char *){first}', f'(const void *){scales}', *sizes])}"
