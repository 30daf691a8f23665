"""Describes products, convolutions and attention as steps, for backends to schedule by hand."""

from rushlight.compiler.ir.operators import Addmm, Convolution, Linear, Matmul
from rushlight.compiler.loops.lowering import TemplateRule
from rushlight.compiler.loops.templates import convolution, matmul

PRODUCTS: dict[str, TemplateRule] = {
    Linear.op: matmul.linear,
    **dict.fromkeys(Matmul.ops, matmul.matmul),
    Addmm.op: matmul.addmm,
    Convolution.op: convolution.convolution,
}
