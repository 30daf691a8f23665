"""Describes the final graph for `rushlight inspect --html`."""

from collections.abc import Iterator, Mapping

from rushlight.compiler.flops import count_flops, placed
from rushlight.compiler.ir.graph import Constant, Method, Module, Node, values_in
from rushlight.compiler.ir.printer import describe_type
from rushlight.format import outline
from rushlight.format.outline import OutlineNode


def outline_of(module: Module, reasons: Mapping[Node, str]) -> bytes:
    return outline.encode({m.name: list(_describe(m, reasons)) for m in module.methods})


def _describe(method: Method, reasons: Mapping[Node, str]) -> Iterator[OutlineNode]:
    backends = {node: backend for node, backend, _ in placed(method.body.nodes)}
    producers = {value: number for number, node in enumerate(backends) for value in node.outputs}
    for node, backend in backends.items():
        read = values_in(node.reads())
        yield OutlineNode(
            " + ".join(each.op for each in node.fused),
            backend,
            node.origin.module,
            node.origin.source,
            ", ".join(map(describe_type, node.outputs)),
            max(sum(map(count_flops, node.fused)), 0),
            sum(v.rows.nbytes for v in read if isinstance(v, Constant) and not node.blocks),
            reasons.get(node, ""),
            sorted({producers[value] for value in read if value in producers}),
        )
