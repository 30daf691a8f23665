"""Hand-scheduled kernels for the operators that take most of the time."""

from functools import partial

from rushlight.compiler.backends.native.kernel import Kernel, Template
from rushlight.compiler.backends.native.nests import write_nest
from rushlight.compiler.backends.native.schedules import quantized, winograd
from rushlight.compiler.backends.native.schedules.attention import emit_attention
from rushlight.compiler.backends.native.schedules.depthwise import write_depthwise
from rushlight.compiler.backends.native.schedules.one_row import suits_one_row, write_one_row
from rushlight.compiler.backends.native.schedules.pixels import Pixels, suits_pixels
from rushlight.compiler.backends.native.schedules.product import write_product
from rushlight.compiler.backends.native.sorting import write_running_extreme, write_sort
from rushlight.compiler.ir import operators
from rushlight.compiler.loops.chains import ATTENTION
from rushlight.compiler.loops.lowering import TemplateRule
from rushlight.compiler.loops.steps import Nest, RunningExtreme, Sort, Step
from rushlight.compiler.loops.templates import PRODUCTS, attention, convolution, matmul
from rushlight.compiler.loops.templates.gates import gating_weights
from rushlight.compiler.loops.templates.quantized import (
    RULES,
    BlockProduct,
    ByteProduct,
    QuantizeRows,
)
from rushlight.compiler.loops.templates.steps import Depthwise, Product

TEMPLATES: dict[str, TemplateRule] = {
    **PRODUCTS,
    **RULES,
    operators.Convolution.op: gating_weights(
        partial(convolution.convolution, shortcut=winograd.emit)
    ),
    operators.GroupedLinear.op: matmul.grouped_linear,
    operators.Attention.op: partial(attention.attention, emit_attention, reads_narrow=True),
    ATTENTION: partial(attention.spelled_out, emit_attention, reads_narrow=True),
}


def write_kernel(step: Step, kernel: Kernel) -> None:
    if isinstance(step, Template):
        step.write(kernel)
    elif isinstance(step, QuantizeRows):
        quantized.write_quantizing(step, kernel)
    elif isinstance(step, BlockProduct):
        quantized.write_block_product(step, kernel)
    elif isinstance(step, ByteProduct):
        quantized.write_byte_product(step, kernel)
    elif isinstance(step, Product) and suits_pixels(step, kernel.level):
        Pixels(step, kernel).write()
    elif isinstance(step, Product) and suits_one_row(step, kernel.level):
        write_one_row(step, kernel)
    elif isinstance(step, Product):
        write_product(step, kernel)
    elif isinstance(step, Depthwise):
        write_depthwise(step, kernel)
    elif isinstance(step, Sort):
        write_sort(step, kernel)
    elif isinstance(step, RunningExtreme):
        write_running_extreme(step, kernel)
    else:
        assert isinstance(step, Nest)
        write_nest(step, kernel)
