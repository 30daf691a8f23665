"""A region as a step function: what the core runs where the region's own backend cannot."""

from collections.abc import Callable, Sequence, Set

from rushlight.compiler.ir.effects import with_nested
from rushlight.compiler.ir.graph import Constant, Node, Region
from rushlight.compiler.loops.coverage import why_not_lowerable
from rushlight.compiler.loops.lowering import lower
from rushlight.compiler.loops.memory import plan_memory
from rushlight.compiler.steps.bands import mark_bands
from rushlight.compiler.steps.function import StepFunction
from rushlight.compiler.steps.legal import TEMPLATES, make_legal
from rushlight.format.program import Function, MemoryPlan


def has_steps(nodes: Sequence[Node]) -> bool:
    return not any(why_not_lowerable(inner) for node in nodes for inner in with_nested(node))


def emit_steps(
    name: str,
    region: Region,
    nodes: Sequence[Node],
    weight_of: Callable[[Constant], int],
    objects: Sequence[Region] = (),
    disabled: Set[str] = frozenset(),
) -> tuple[Function, MemoryPlan]:
    """`objects` are the regions that it calls, in the order of its handle's."""
    lowered = lower(region, nodes, TEMPLATES, "loop-fusion" not in disabled)
    make_legal(lowered, skips_zeros="zero-skipping" not in disabled)
    mark_bands(lowered)
    arena = plan_memory(lowered, set(region.symbols))
    function = StepFunction(region, lowered, arena, weight_of, objects).write(name)
    return function, arena.describe()
