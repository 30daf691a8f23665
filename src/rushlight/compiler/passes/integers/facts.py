"""What is known of a graph's values while it is being rewritten.

Nothing here recurses, since a graph may be deep, and may have far more paths than nodes.
"""

from collections import ChainMap, Counter
from dataclasses import replace

import numpy as np

from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.builder import Rewriter, operands
from rushlight.compiler.ir.effects import VIEWS, family
from rushlight.compiler.ir.graph import Argument, Constant, Module, Node, Value, replaced
from rushlight.compiler.passes.constant_folding import SMALL_BYTES, byte_count, evaluate, foldable
from rushlight.format.dtypes import BOOL, UINT8, Array

BYTE_TYPES = np.dtype("int8"), UINT8
ROUND = "aten::round"

_KEEP_WHOLE = {
    *(kind.op for kind in (ir.Add, ir.Subtract, ir.Convert, ir.View, ir.Clamp)),
    "aten::clamp.Tensor",
}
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
        self._places = {node: n for n, node in enumerate(foldable(module))}
        self.fixed = {value for node in self._places for value in node.outputs}
        """The results that depend on constants alone."""
        self._small: dict[Value, Constant] = {}
        self._finite: set[Value] = set()
        self._whole: set[Value] = set()
        self._quantized: set[Value] = set()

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
        return isinstance(x, Value) and (x.dtype.kind in "iu" or x in self._whole)

    def is_finite(self, x: Value) -> bool:
        """Whether it is sure to be, as what a quantised layer gives is."""
        if isinstance(x, Constant):
            return x.dtype.kind != "f" or bool(np.isfinite(x.peak))
        return x.dtype.kind in "iub" or x in self._finite

    def is_quantized(self, weight: Value) -> bool:
        """Whether it is made from as many bytes that are no mere mask, or by rounding."""
        if weight in self._quantized or weight.dtype not in BYTE_TYPES:
            return weight in self._quantized
        array = self.array(weight)
        return array is None or array.min(initial=0) < 0 or array.max(initial=0) > 1

    def _keep(self, node: Node) -> None:
        super()._keep(node)
        if self._gives_finite(node):
            self._finite.update(node.outputs)
        if node in self._places:
            self._quantized.update(x for x in node.outputs if self._quantizes(node, x))
        elif self._gives_whole(node):
            self._whole.update(node.outputs)

    def _gives_finite(self, node: Node) -> bool:
        is_rounding = isinstance(ir.Operator.of(node), ir.RoundToBytes | ir.ByteLayer)
        keeps = node.op in VIEWS or family(node) in _KEEP_FINITE
        return is_rounding or (keeps and all(map(self.is_finite, operands(node))))

    def _gives_whole(self, node: Node) -> bool:
        if node.op not in _KEEP_WHOLE:
            return node.op == ROUND
        numbers = (arg for arg in node.args if isinstance(arg, Value | float))
        # Fixed operands come last, so that they are seldom worked out.
        return all(map(self.is_whole, sorted(numbers, key=self.is_fixed)))

    def _quantizes(self, node: Node, result: Value) -> bool:
        large = (x for x in operands(node) if x.numel == result.numel)
        return result.dtype != BOOL and (node.op == ROUND or any(map(self.is_quantized, large)))

    def _constant(self, x: Value) -> Constant | None:
        """Only small results are kept, since each weight passes through several of its own size."""
        nodes, large = self._needed_for(x), dict[Value, Constant]()
        known = ChainMap(large, self._small)
        readers = Counter(each for node in nodes for each in operands(node))
        for node in nodes:
            if not (results := evaluate(replace(node, args=replaced(node.args, known)))):
                return None
            for value, result in zip(node.outputs, results, strict=True):
                (large if byte_count(value) > 8 * SMALL_BYTES else self._small)[value] = result
            readers.subtract(operands(node))
            for each in operands(node):
                if not readers[each]:
                    large.pop(each, None)
        return x if isinstance(x, Constant) else known.get(x)

    def _needed_for(self, x: Value) -> list[Node]:
        """The nodes that have yet to be worked out, in order."""
        needed, pending = set[Node](), [x]
        while pending:
            value = pending.pop()
            if value not in self._small and (node := self.producer(value)) and node not in needed:
                needed.add(node)
                pending += operands(node)
        return sorted(needed, key=self._places.__getitem__)
