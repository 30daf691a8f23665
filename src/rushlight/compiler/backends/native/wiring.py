"""How each method's inputs and results meet its one native kernel, or why it has no such kernel."""

from collections.abc import Iterator

from rushlight.compiler.ir.graph import Block, Constant, Method, Node, Value
from rushlight.sdk.bundle.methods import Result, Wiring

_SHOWN = 8


def wire(method: Method, reasons: dict[Node, str]) -> Wiring | str:
    """The wiring, or a description of what native code does not run."""
    body = method.body
    others = [node for node in _outside_epilogues(body) if node.callee or not _is_native(node)]
    if others:
        lines = [*dict.fromkeys(_describe(node, reasons) for node in others)]
        more = [f"and {len(lines) - _SHOWN} more"] * (len(lines) > _SHOWN)
        return "".join(f"\n  {method.name}: {line}" for line in (*lines[:_SHOWN], *more))
    region = body.nodes[0].region if body.nodes else None

    def source(result: Value) -> Result:
        if isinstance(result, Constant):
            return "number", result.data.item()
        if region and result in region.outputs:
            return "output", region.outputs.index(result)
        return "parameter", body.params.index(result)

    arguments = tuple(map(body.params.index, region.inputs)) if region else ()
    return Wiring(region.name if region else None, arguments, tuple(map(source, body.outputs)))


def _outside_epilogues(block: Block) -> Iterator[Node]:
    for node in block.nodes:
        yield node
        for inner in node.blocks:
            yield from _outside_epilogues(inner)


def _is_native(node: Node) -> bool:
    return node.region is not None and node.region.backend == "native"


def _describe(node: Node, reasons: dict[Node, str]) -> str:
    place = f" at {node.origin}" if str(node.origin) else ""
    return f"{node.op}{place} ({reasons.get(node, 'it is not native')})"
