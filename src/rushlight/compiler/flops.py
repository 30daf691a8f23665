"""How much arithmetic each backend does, at the example's sizes."""

from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.effects import DOWNLOAD, UPLOAD, VIEWS
from rushlight.compiler.ir.graph import Method, Node, is_in_place
from rushlight.compiler.ir.operators import (
    Addmm,
    Attention,
    BlockLinear,
    ByteLinear,
    Convolution,
    GroupedLinear,
    Linear,
    Loop,
    Matmul,
    Operator,
    QuantizedConvolution,
    QuantizedGroupedLinear,
)
from rushlight.compiler.ir.symbolic import Dim, hint, prod
from rushlight.format.program import Placement
from rushlight.reference.interpreter import REFERENCE

_Placed: TypeAlias = tuple[Node, str, int]
"""A node, its backend, and how often it runs."""


def count_flops(node: Node) -> int:
    """Two for each multiply-add of a product, none for a view, and otherwise one an element."""
    if node.op in VIEWS or node.op in (UPLOAD, DOWNLOAD) or node.blocks:
        return 0
    multiply_adds = _multiply_adds(node)
    if multiply_adds is not None:
        return 2 * hint(multiply_adds)
    # A write touches only what it is given, however large its target.
    touched = operands(node)[1:] if is_in_place(node) else node.outputs
    return max((hint(value.numel) for value in touched), default=0)


def _multiply_adds(node: Node) -> Dim | None:
    match Operator.of(node):
        case Linear(x) | BlockLinear(x) | ByteLinear(x) | Matmul(x) | Addmm(x=x):
            return node.output.numel * x.shape[-1]
        case GroupedLinear(x) | QuantizedGroupedLinear(x):
            return node.output.numel * x.shape[-1]
        case Convolution(x, weight, is_transposed=is_transposed):
            return (x if is_transposed else node.output).numel * prod(weight.shape[1:])
        case QuantizedConvolution(x, words=words, groups=groups):
            return prod((node.output.numel, x.shape[1] // groups, *words.shape[2:]))
        case Attention(query, key, value):
            depth = query.shape[-1] + value.shape[-1]
            return prod((*node.output.shape[:-1], key.shape[-2], depth))
    return None


def placed(nodes: list[Node], around: str = REFERENCE, trips: int = 1) -> Iterator[_Placed]:
    """Every node outside an epilogue. A call is replaced by what it calls."""
    for node in nodes:
        backend = node.region.backend if node.region else around
        if not node.callee:
            yield node, backend, trips
        limit = loop.limit if (loop := Loop.of(node)) else None
        repeats = 1 if limit is None else max(hint(limit), 0)
        for inner in (node.callee, *(block.nodes for block in node.blocks)):
            yield from placed(inner, backend, trips * repeats)


def placement(method: Method) -> tuple[Placement, ...]:
    ops: Counter[str] = Counter()
    flops: Counter[str] = Counter()
    for node, backend, trips in placed(method.body.nodes):
        for each in node.fused:
            ops[backend] += 1
            flops[backend] += trips * max(count_flops(each), 0)
    return tuple(Placement(backend, ops[backend], flops[backend]) for backend in sorted(ops))


def total_flops(method: Method) -> int:
    return sum(share.flops for share in placement(method))
