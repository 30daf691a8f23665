"""Rewrites lowered steps until each is one that the core has an operator for."""

from collections.abc import Sequence
from functools import partial

from rushlight.compiler.ir import operators
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.chains import ATTENTION
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.lowering import TemplateRule
from rushlight.compiler.loops.renaming import once_for_copies
from rushlight.compiler.loops.steps import Allocate, LoweredRegion, Nest, Step, walk_steps
from rushlight.compiler.loops.templates import PRODUCTS, attention, matmul, quantized
from rushlight.compiler.loops.templates.attention import Describe, with_queries_adjacent
from rushlight.compiler.loops.templates.gates import gating_weights
from rushlight.compiler.loops.templates.steps import Attention, Depthwise, Product
from rushlight.compiler.loops.templates.zeros import has_finite_weights, rectified_buffers
from rushlight.compiler.steps import templates
from rushlight.compiler.steps.nests import Arranged, arrange
from rushlight.format.dtypes import FLOAT32


def _emit_attention(context: Context, describe: Describe) -> None:
    context.emit(describe(partial(with_queries_adjacent, context)))


TEMPLATES: dict[str, TemplateRule] = {
    **PRODUCTS,
    **quantized.RULES,
    operators.Convolution.op: gating_weights(PRODUCTS[operators.Convolution.op]),
    operators.GroupedLinear.op: matmul.grouped_linear,
    operators.Attention.op: partial(attention.attention, _emit_attention, reads_narrow=True),
    ATTENTION: partial(attention.spelled_out, _emit_attention, reads_narrow=True),
}


def make_legal(lowered: LoweredRegion, skips_zeros: bool) -> None:
    rewriter = _Rewriter(lowered, skips_zeros)
    lowered.steps[:] = rewriter.rewrite_all(lowered.steps)


def _rewrite_alone(step: Nest | Depthwise | Attention) -> list[Step]:
    """No other step has a bearing on these."""
    if isinstance(step, Nest):
        return arrange(step)
    context = Context()
    if isinstance(step, Depthwise):
        templates.depthwise(context, step)
    else:
        templates.attention(context, step)
    return context.steps


class _Rewriter:
    def __init__(self, lowered: LoweredRegion, skips_zeros: bool) -> None:
        self._weights, self._rewrite_alone = lowered.weights, once_for_copies(_rewrite_alone)
        self._rectified = rectified_buffers(lowered.steps) if skips_zeros else set()
        rounded = (x for x in walk_steps(lowered.steps) if isinstance(x, quantized.QuantizeRows))
        self._floats: dict[Buffer, Buffer | None] = {step.blocks.buffer: None for step in rounded}
        """What stands in for each buffer of rounded blocks."""

    def rewrite_all(self, steps: Sequence[Step]) -> list[Step]:
        done: list[Step] = []
        for step in steps:
            for body in step.nested():
                body[:] = self.rewrite_all(body)
            if (replacements := self._rewrite(step)) is None:
                done.append(step)
                continue
            for replacement in replacements:
                replacement.label = step.label
            done += self.rewrite_all(replacements)
        return done

    def _rewrite(self, step: Step) -> list[Step] | None:
        context = Context()
        match step:
            case Arranged() | templates.ProductLaunch():
                return None
            case Allocate(buffer) if buffer in self._floats:
                pass
            case Nest() | Depthwise() | Attention():
                return self._rewrite_alone(step)
            case quantized.QuantizeRows(source, blocks):
                self._floats[blocks.buffer] = context.dense(source.to(FLOAT32)).buffer
            case quantized.BlockProduct():
                floats = self._floats[step.left.buffer]
                assert floats is not None
                templates.block_product(context, step, floats)
            case Product():
                is_sparse = type(step) is Product and step.left.buffer in self._rectified
                templates.product(
                    context, step, is_sparse and has_finite_weights(step, self._weights)
                )
            case _:
                return None
        return context.steps
