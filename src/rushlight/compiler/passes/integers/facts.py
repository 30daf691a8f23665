"""What is known of a graph's values while it is being rewritten."""

from dataclasses import replace

import numpy as np

from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.builder import Rewriter, operands
from rushlight.compiler.ir.effects import VIEWS, family
from rushlight.compiler.ir.graph import Argument, Constant, Module, Node, Value, replaced
from rushlight.compiler.passes.constant_folding import SMALL_BYTES, byte_count, evaluate, foldable
from rushlight.format.dtypes import UINT8, Array

BYTE_TYPES = np.dtype("int8"), UINT8
ROUND = "aten::round"

_KEEP_WHOLE = {ir.Convert.op, ir.View.op, "aten::clamp", "aten::clamp.Tensor"}
_KEEP_FINITE = {
    f"aten::{name}"
    for name in """_adaptive_avg_pool2d _softmax _to_copy add avg_pool2d bmm cat clamp clone
    constant_pad_nd gelu hardtanh layer_norm leaky_relu matmul max_pool2d_with_indices mean mul relu
    scaled_dot_product_attention sigmoid silu sub tanh upsample_bilinear2d""".split()
}
"""Given values of the sizes that a grid holds."""


class Facts(Rewriter):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.fixed = {value for node in foldable(module) for value in node.outputs}
        """The results that depend on constants alone."""
        self._small: dict[Value, Constant] = {}
        self._is_finite: dict[Value, bool] = {}

    def is_fixed(self, x: Argument) -> bool:
        return isinstance(x, Constant | int | float) or (isinstance(x, Value) and x in self.fixed)

    def array(self, x: Argument) -> Array | None:
        """Its elements, if no call can change them."""
        if isinstance(x, int | float):
            return np.asarray(x)
        constant = self._constant(x) if isinstance(x, Value) and self.is_fixed(x) else None
        return constant.data if constant else None

    def number(self, x: Argument) -> float | None:
        """Likewise, of one element."""
        array = None if isinstance(x, Value) and x.numel != 1 else self.array(x)
        return None if array is None else float(array.item())

    def is_whole(self, x: Argument) -> bool:
        """Whether each of its finite elements is a whole number."""
        if (array := self.array(x)) is not None:
            return bool((array == np.rint(array)).all())
        if not isinstance(x, Value) or not (node := self.producer(x)):
            return isinstance(x, Value) and x.dtype.kind in "iu"
        if x.dtype.kind in "iu" or node.op == ROUND:
            return True
        if node.op in (ir.Add.op, ir.Subtract.op):
            return all(map(self.is_whole, node.args))
        numbers = [arg for arg in node.args if isinstance(arg, Value | float)]
        return node.op in _KEEP_WHOLE and all(map(self.is_whole, numbers))

    def is_finite(self, x: Value) -> bool:
        """Whether it is sure to be, as what a quantised layer gives is."""
        if isinstance(x, Constant):
            return x.dtype.kind != "f" or bool(np.isfinite(x.peak))
        return x.dtype.kind in "iub" or self._is_finite.get(x, False)

    def _keep(self, node: Node) -> None:
        super()._keep(node)
        is_rounding = isinstance(ir.Operator.of(node), ir.RoundToBytes | ir.ByteLayer)
        keeps = node.op in VIEWS or family(node) in _KEEP_FINITE
        is_finite = is_rounding or (keeps and all(map(self.is_finite, operands(node))))
        self._is_finite.update(dict.fromkeys(node.outputs, is_finite))

    def _constant(self, x: Value) -> Constant | None:
        """Only small results are kept, since each weight passes through several of its own size."""
        if isinstance(x, Constant):
            return x
        if x in self._small or not (node := self.producer(x)):
            return self._small.get(x)
        given = {each: known for each in operands(node) if (known := self._constant(each))}
        if len(given) < len(set(operands(node))):
            return None
        results = evaluate(replace(node, args=replaced(node.args, given)))
        result = results[node.outputs.index(x)] if results else None
        if result and byte_count(x) <= 8 * SMALL_BYTES:
            self._small[x] = result
        return result
