"""Describes the final graph for `rushlight inspect --html`."""

from collections.abc import Iterator, Mapping, Sequence

from rushlight.compiler.flops import count_flops
from rushlight.compiler.ir.graph import Constant, Method, Module, Node, values_in
from rushlight.compiler.ir.printer import describe_type
from rushlight.format import outline
from rushlight.format.outline import OutlineNode
from rushlight.reference.interpreter import REFERENCE


def outline_of(module: Module, reasons: Mapping[Node, str]) -> bytes:
    return outline.encode({m.name: list(_describe(m, reasons)) for m in module.methods})


def _describe(method: Method, reasons: Mapping[Node, str]) -> Iterator[OutlineNode]:
    placed = list(_placed(method.body.nodes, REFERENCE))
    producers = {value: n for n, (node, _) in enumerate(placed) for value in node.outputs}
    for node, backend in placed:
        fused = [node, *(node.epilogue.nodes if node.epilogue else ())]
        read = values_in(node.reads())
        yield OutlineNode(
            " + ".join(each.op for each in fused),
            backend,
            node.origin.module,
            node.origin.source,
            ", ".join(map(describe_type, node.outputs)),
            max(sum(map(count_flops, fused)), 0),
            sum(v.data.nbytes for v in read if isinstance(v, Constant) and not node.blocks),
            reasons.get(node, ""),
            sorted({producers[value] for value in read if value in producers}),
        )


def _placed(nodes: Sequence[Node], around: str) -> Iterator[tuple[Node, str]]:
    for node in nodes:
        backend = node.region.backend if node.region else around
        if not node.callee:
            yield node, backend
        for inner in (node.callee, *(block.nodes for block in node.blocks)):
            yield from _placed(inner, backend)
