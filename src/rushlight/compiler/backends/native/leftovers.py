"""What native code does not run of a method, and so keeps it out of a bundle."""

from collections.abc import Iterator, Mapping

from rushlight.compiler.ir.graph import Block, Method, Node

_SHOWN = 8


def leftovers(method: Method, reasons: Mapping[Node, str]) -> list[str]:
    """A line for each of the first few operators, with its place in the source and the reason."""
    others = (x for x in _outside_epilogues(method.body) if x.callee or not _is_native(x))
    lines = [*dict.fromkeys(_describe(node, reasons) for node in others)]
    more = [f"and {len(lines) - _SHOWN} more"] * (len(lines) > _SHOWN)
    return [f"{method.name}: {line}" for line in (*lines[:_SHOWN], *more)]


def _outside_epilogues(block: Block) -> Iterator[Node]:
    for node in block.nodes:
        yield node
        for inner in node.blocks:
            yield from _outside_epilogues(inner)


def _is_native(node: Node) -> bool:
    return node.region is not None and node.region.backend == "native"


def _describe(node: Node, reasons: Mapping[Node, str]) -> str:
    place = f" at {node.origin}" if str(node.origin) else ""
    return f"{node.op}{place} ({reasons.get(node, 'it is not native')})"
