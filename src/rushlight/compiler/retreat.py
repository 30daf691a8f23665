"""Gives XNNPACK less of a model for as long as the self-check refuses the result.

XNNPACK adds a long sum in one chain, and rounds each int8 result to a byte. Some models magnify
either past what the check allows, and only running them shows which.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rushlight.compiler.backends.base import Backend
from rushlight.compiler.backends.xnnpack.backend import XnnpackBackend
from rushlight.compiler.capture import Capture
from rushlight.compiler.program import Program
from rushlight.compiler.recipe import Recipe
from rushlight.compiler.self_check.findings import DisagreementError

Build = Callable[[Capture, Sequence[Backend]], Program]


def build_retreating(
    captured: Capture, recipe: Recipe, backends: Sequence[Backend], build: Build
) -> Program:
    """It first keeps back the longest sums, and then everything. What fails even so is raised."""
    xnnpack = next((x for x in backends if isinstance(x, XnnpackBackend)), None)
    if xnnpack is None:
        return build(captured, backends)
    try:
        return build(replace(captured, module=captured.module.copy()), backends)
    except DisagreementError as error:
        if not xnnpack.sums and not recipe.is_static:
            raise
        problem = error.problem
    most = max(xnnpack.sums, default=0) // 2
    if recipe.most_xnnpack_terms is None and most >= min(filter(None, xnnpack.sums), default=1):
        recipe, what = replace(recipe, most_xnnpack_terms=most), f"sum of over {most} terms"
    else:
        others = [name for name in recipe.backends if name != xnnpack.name]
        recipe, what = replace(recipe, backends=others), "part of this model"
    program = build_retreating(captured, recipe, recipe.create_backends(), build)
    if xnnpack.name not in recipe.backends or program.file.has_regions_on(xnnpack.name):
        program.caveats.append(
            f"XNNPACK is given no {what}, since with more the check fails. {problem}"
        )
    return program
