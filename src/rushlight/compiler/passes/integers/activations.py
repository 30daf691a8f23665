"""Finds where a model rounds a value to a fixed grid, so that backends store it as bytes."""

from dataclasses import replace

import numpy as np

from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.builder import blocks_in
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.passes.integers.facts import ROUND, Facts
from rushlight.compiler.passes.integers.forms import OfNan, Stepped, Steps, as_stepped
from rushlight.format.dtypes import BOOL, FLOAT32
from rushlight.format.packing import LAST_BYTE, Grid

_CLAMPS = "aten::relu", "aten::hardtanh", ir.Clamp.op


def round_to_bytes(node: Node, facts: Facts) -> Value | None:
    """In place of the last node of quantising a value and dequantising it."""
    product = ir.Multiply.of(node)
    form = product and node.output.dtype == FLOAT32 and as_stepped(product, node.output, facts)
    if not form or not (grid := form.grid(facts)) or not (x := _rounded(form, grid, facts)):
        return None
    # Zero lies on every grid, so an earlier layer can do the rounding, and the next the padding.
    if (pad := ir.Pad.of(facts.producer(x))) and pad.fill == 0 and facts.is_finite(pad.x):
        return facts.emit(replace(pad, x=_to_steps(pad.x, form.steps, grid, facts)), like=x)
    return _to_steps(x, form.steps, grid, facts)


def _to_steps(x: Value, steps: Steps, grid: Grid, facts: Facts) -> Value:
    x = _rounding_once(x, grid, facts)
    x = with_nan_as_cast(x, steps, (-steps.low - grid.zero_point) * grid.scale, facts)
    if (last := steps.high - steps.low) < LAST_BYTE:
        x = facts.emit(ir.Clamp(x, None, (last - grid.zero_point) * grid.scale), like=x)
    return facts.emit(ir.RoundToBytes(x, *grid), like=x)


def _rounding_once(x: Value, grid: Grid, facts: Facts) -> Value:
    """Quantisers often round to one grid both before a clamp and after it. The last is enough."""
    node = facts.sole_producer(x)
    if node and _is_plain_clamp(node):
        inner = _rounding_once(node.operand, grid, facts)
        if inner is not node.operand:
            return facts.emit_copy(replace(node, args=[inner, *node.args[1:]]))[0]
    rounding = ir.RoundToBytes.of(node)
    if rounding and (rounding.scale, rounding.zero_point) == grid and facts.is_finite(rounding.x):
        return rounding.x
    return x


def _rounded(form: Stepped, grid: Grid, facts: Facts) -> Value | None:
    """The x of round(x / scale) + zero, if those are the numbers that dequantise it too."""
    whole, zero = form.steps.unclamped, 0.0
    if whole and (shifted := ir.Add.of(facts.producer(whole))) and shifted.alpha == 1:
        whole = shifted.left if isinstance(shifted.left, Value) else None
        zero = _number(shifted.right, facts)
    rounding = facts.producer(whole, ROUND) if whole else None
    if not rounding or zero != grid.zero_point + form.steps.low:
        return None
    match ir.Operator.of(facts.producer(rounding.operand)):
        case ir.Multiply(Value() as x, inverse) if x.shape == form.steps.value.shape:
            is_inverse = np.float32(_number(inverse, facts)) == np.float32(1 / grid.scale)
            return x if is_inverse and x.dtype == rounding.output.dtype == FLOAT32 else None
    return None


def _number(x: ir.Operand, facts: Facts) -> float:
    return np.nan if (number := facts.number(x)) is None else number


def with_nan_as_cast(x: Value, steps: Steps, instead: float, facts: Facts) -> Value:
    """A cast makes NaN the step 0, which `instead` stands for. A rounding makes it the least."""
    if steps.of_nan is not OfNan.ZERO or steps.low == 0 or facts.is_finite(x):
        return x
    is_number = facts.emit(ir.Equal(x, x), like=Value(BOOL, x.shape))
    return facts.emit(ir.Where(is_number, x, Constant(np.array(instead, FLOAT32))), like=x)


def round_where_made(module: Module) -> None:
    """A rounding, with its clamps, goes right after what it rounds. XNNPACK does them as one."""
    for block in blocks_in(module):
        order = {node: (n, 0) for n, node in enumerate(block.nodes)}
        makers = {x: node for node in block.nodes for x in node.outputs}
        for node in block.nodes:
            follows = node.op == ir.RoundToBytes.op or _is_plain_clamp(node)
            if follows and node.operand in makers:
                place, depth = order[makers[node.operand]]
                order[node] = place, depth + 1
        block.nodes.sort(key=order.__getitem__)


def _is_plain_clamp(node: Node) -> bool:
    return node.op in _CLAMPS and all(isinstance(x, int | float | None) for x in node.args[1:])
