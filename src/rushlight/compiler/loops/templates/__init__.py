"""Describes products, convolutions and attention as steps, for backends to schedule by hand."""

from rushlight.compiler.loops.lowering import TemplateRule
from rushlight.compiler.loops.templates import convolution, matmul

PRODUCTS: dict[str, TemplateRule] = {
    "aten::linear": matmul.linear,
    "aten::matmul": matmul.matmul,
    "aten::mm": matmul.matmul,
    "aten::bmm": matmul.matmul,
    "aten::addmm": matmul.addmm,
    "aten::convolution": convolution.convolution,
}
