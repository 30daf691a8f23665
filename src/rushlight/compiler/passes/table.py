"""The passes, in the order in which they run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rushlight.compiler.ir.graph import Module
from rushlight.compiler.ir.verifier import verify
from rushlight.compiler.passes.batch_norm import fold_batch_norms
from rushlight.compiler.passes.bias import fuse_biases
from rushlight.compiler.passes.c_operators import separate_c_operator_inputs
from rushlight.compiler.passes.cache_windows import keep_only_windows
from rushlight.compiler.passes.common_subexpressions import merge_common_subexpressions
from rushlight.compiler.passes.constant_folding import fold_constants
from rushlight.compiler.passes.dead_code import remove_dead_code
from rushlight.compiler.passes.dropout import remove_dropout
from rushlight.compiler.passes.epilogues import fuse_activations, fuse_residuals
from rushlight.compiler.passes.integers import use_integer_layers
from rushlight.compiler.passes.integers.factors import fold_channel_factors
from rushlight.compiler.passes.interning import intern_constants
from rushlight.compiler.passes.layout import choose_layouts
from rushlight.compiler.passes.linear import recognise_linear_layers
from rushlight.compiler.passes.operator_support import require_supported_operators
from rushlight.compiler.passes.padding import fold_padding
from rushlight.compiler.passes.projections import merge_projections
from rushlight.compiler.passes.state import copy_updates_back, write_updates_in_place
from rushlight.errors import CompileError

INTEGER_LAYERS = "integer-layers"
_MANY_NODES = 2000


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Module], None]
    is_optional: bool = True


GRAPH_PASSES = (
    Pass("dropout-removal", remove_dropout),
    Pass("dead-code", remove_dead_code),
    Pass("operator-support", require_supported_operators, is_optional=False),
    # Before folding too, so that a weight which methods share is seen to have several readers.
    Pass("interning", intern_constants, is_optional=False),
    Pass(INTEGER_LAYERS, use_integer_layers),
    Pass("constant-folding", fold_constants),
    Pass("linear-recognition", recognise_linear_layers),
    Pass("pad-folding", fold_padding),
    Pass("bias-fusion", fuse_biases),
    Pass("batch-norm-folding", fold_batch_norms),
    Pass(INTEGER_LAYERS, fold_channel_factors),
    Pass("interning", intern_constants, is_optional=False),
    Pass("cache-windows", keep_only_windows),
    Pass("common-subexpressions", merge_common_subexpressions),
    Pass("dead-code", remove_dead_code),
    Pass("in-place-updates", write_updates_in_place),
    Pass("state", copy_updates_back, is_optional=False),
    Pass("c-operator-inputs", separate_c_operator_inputs, is_optional=False),
)

REGION_PASSES = (
    # Activations come both before a residual and after one.
    Pass("activation-fusion", fuse_activations),
    Pass("residual-fusion", fuse_residuals),
    Pass("activation-fusion", fuse_activations),
    Pass("projection-merging", merge_projections),
    Pass("layout", choose_layouts),
)
"""These run after partitioning."""

PASS_NAMES = (
    *dict.fromkeys(step.name for step in (*GRAPH_PASSES, *REGION_PASSES) if step.is_optional),
    "loop-fusion",  # Lowering reads this one,
    "zero-skipping",  # and this.
    "vulkan-transfers",  # Blocking it leaves only the transfers between backends.
)


def listed(names: object) -> list[object]:
    """The items of an option that takes one name or several."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def blocked_passes(disable: str | Iterable[str]) -> frozenset[str]:
    names = listed(disable)
    if unknown := [name for name in names if name not in PASS_NAMES]:
        raise CompileError(
            f"There is no pass named {', '.join(map(repr, unknown))} to disable. "
            f"The passes are: {', '.join(PASS_NAMES)}."
        )
    return frozenset(map(str, names))


def run_passes(module: Module, passes: Sequence[Pass], blocked: frozenset[str]) -> None:
    """Verifying takes longer than most passes, so a large graph has it only after the last."""
    chosen = [step for step in passes if step.name not in blocked]
    is_large = sum(len(method.body.nodes) for method in module.methods) > _MANY_NODES
    for step in chosen:
        step.run(module)
        if not is_large:
            verify(module, after=f"the pass {step.name!r}")
    if is_large and chosen:
        verify(module, after=f"the passes from {chosen[0].name!r} to {chosen[-1].name!r}")
