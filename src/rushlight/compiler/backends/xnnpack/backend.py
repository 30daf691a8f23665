"""Decides which nodes XNNPACK takes and where its regions end, and serializes each."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from rushlight.compiler.backends.base import Backend, CompiledRegion
from rushlight.compiler.backends.xnnpack.builder import build
from rushlight.compiler.backends.xnnpack.conversions import MOST_PRODUCT_RATIO
from rushlight.compiler.backends.xnnpack.layouts import Layout, is_row_major, lay_out
from rushlight.compiler.backends.xnnpack.operators import Decline, Step, translate
from rushlight.compiler.flops import count_flops
from rushlight.compiler.ir.builder import count_uses, nodes_of, operands
from rushlight.compiler.ir.graph import Constant, Module, Node, Region, Value
from rushlight.compiler.ir.operators import QuantizedConvolution, RoundToBytes
from rushlight.compiler.ir.symbolic import hint
from rushlight.format.xnnpack import BINARY, LAYERS, NEWER, Kind, encode

# A boundary in a host's kernel costs a call, and a pass over each tensor that would be fused.
_FLOPS_FOR_A_CALL = 200_000
_FLOPS_FOR_AN_ELEMENT = 8

# Any backend does each of these in one pass, which beats copying large tensors in and out.
_ONE_PASS = BINARY | {Kind.CLAMP, Kind.ABS, Kind.NEGATE, Kind.SQUARE, Kind.PAD}
_LARGE_BOUNDARY = 1 << 19


class XnnpackBackend(Backend):
    name = "xnnpack"
    needs = "XNNPACK"

    def __init__(self, has_host: bool, most_terms: int | None = None) -> None:
        """`has_host` says whether its regions are called from another backend's kernels."""
        self._has_host, self._most_terms = has_host, most_terms
        self.sums: set[int] = set()
        """How many floats each step that it has compiled adds up for one result."""
        self._sole_readers: dict[Value, Node] = {}
        self._uses: Counter[Value] = Counter()
        self._steps: dict[Node, list[Step]] = {}
        self._layouts: dict[Region, Layout] = {}

    def survey(self, module: Module) -> None:
        self._uses = count_uses(module)
        reads = ((x, node) for node in nodes_of(module) for x in operands(node))
        self._sole_readers = {x: node for x, node in reads if self._uses[x] == 1}

    def why_declined(self, node: Node) -> str | None:
        try:
            self._steps[node] = self._steps.get(node) or translate(node)
        except Decline as reason:
            return str(reason)
        if any(self._uses[indices] for indices in node.outputs[1:]):
            return "it does not give the indices"
        if self._kind(node) in NEWER and self._has_host:
            return "older releases lack it"
        if self._most_terms and max(step.terms for step in self._steps[node]) > self._most_terms:
            return "it adds a long sum in one chain, which rounds too much for this model"
        if node.op == QuantizedConvolution.op and not self._gives_bytes(node):
            return "it has no int8 convolution whose result is not rounded to bytes"
        return None

    def _gives_bytes(self, convolution: Node) -> bool:
        """Whether its result is rounded at once, or after a clamp. Such nodes are neighbours, and
        so no region ends between them."""
        reader = self._sole_readers.get(convolution.output)
        if reader and not self.why_declined(reader) and self._kind(reader) is Kind.CLAMP:
            reader = self._sole_readers.get(reader.output)
        rounding, layer = reader and RoundToBytes.of(reader), QuantizedConvolution.read(convolution)
        if not rounding or not isinstance(layer.scales, Constant):
            return False
        ratios = layer.scale / rounding.scale * layer.scales.data
        return bool(ratios.min() > 0 and ratios.max() < MOST_PRODUCT_RATIO)

    def divide(self, nodes: list[Node]) -> list[list[Node]]:
        regions: list[list[Node]] = []
        for is_newer, run in groupby(nodes, lambda node: self._kind(node) in NEWER):
            rest = list(run)
            while rest:
                count = 1 if is_newer else self._lay_out(rest)[0]
                regions.append(rest[:count])
                del rest[:count]
        return regions

    def why_not_worthwhile(self, nodes: Sequence[Node]) -> str | None:
        steps = self._steps_of(nodes)
        work = [step.kind for step in steps if step.kind is not Kind.RESHAPE]
        if not work:
            return "a view costs nothing elsewhere"
        reads = Counter(x for step in steps for x in step.operands if not isinstance(x, Constant))
        made = {step.output for step in steps}
        crossing = [x for x in {*reads, *made} if x not in made or self._uses[x] > reads[x]]
        boundary = sum(hint(value.numel) for value in crossing)
        if self._has_host:
            flops = sum(count_flops(node) for node in nodes if self._kind(node) in LAYERS)
            repays = flops >= _FLOPS_FOR_A_CALL + _FLOPS_FOR_AN_ELEMENT * boundary
        else:
            repays = len(work) > 1 or work[0] not in _ONE_PASS or boundary < _LARGE_BOUNDARY
        return None if repays else "too little work to repay the boundary"

    def arrange(self, region: Region, nodes: Sequence[Node]) -> None:
        steps = self._steps_of(nodes)
        read = {x for step in steps for x in step.operands}
        # Outputs are searched for NaN, which a later clamp could hide. And XNNPACK mishandles a
        # value that nothing reads.
        exposed = [step.output for step in steps if _may_make_nan(step) or step.output not in read]
        region.outputs = list(dict.fromkeys([*region.outputs, *exposed]))
        layout = self._layouts[region] = self._lay_out(nodes)[1]
        crossing = (*region.inputs, *region.outputs)
        region.orders = {x: layout[x] for x in crossing if not is_row_major(x, layout[x])}
        region.is_final = True

    def compile(self, region: Region, nodes: Sequence[Node]) -> CompiledRegion:
        state, weights = build(region, self._steps_of(nodes), self._layouts[region])
        payload = encode(state)
        self.sums.update(step.terms for step in self._steps_of(nodes))
        return CompiledRegion(weights, fingerprint=payload, payload=payload)

    def _steps_of(self, nodes: Sequence[Node]) -> list[Step]:
        return [step for node in nodes for step in self._steps[node]]

    def _kind(self, node: Node) -> Kind:
        return self._steps[node][-1].kind

    def _lay_out(self, nodes: Sequence[Node]) -> tuple[int, Layout]:
        return lay_out([self._steps[node] for node in nodes])


def _may_make_nan(step: Step) -> bool:
    """From finite operands."""
    is_by_tensor = step.kind is Kind.DIVIDE and not isinstance(step.operands[1], Constant)
    return is_by_tensor or step.kind is Kind.SQUARE_ROOT
