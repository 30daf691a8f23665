"""Hand-scheduled kernels for the operators that take most of the time."""

from rushlight.compiler.backends.native.templates import attention, convolution, matmul
from rushlight.compiler.loops.lowering import TemplateRule

TEMPLATES: dict[str, TemplateRule] = {
    "aten::linear": matmul.linear,
    "aten::matmul": matmul.matmul,
    "aten::mm": matmul.matmul,
    "aten::bmm": matmul.matmul,
    "aten::addmm": matmul.addmm,
    "rushlight::grouped_linear": matmul.grouped_linear,
    "aten::convolution": convolution.convolution,
    "aten::scaled_dot_product_attention": attention.attention,
}
