"""Makes portable regions of the operators that a method's own bytecode ran, and says so."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rushlight.compiler.flops import count_flops, placed
from rushlight.compiler.ir.effects import DOWNLOAD, UPLOAD, with_nested, write_targets
from rushlight.compiler.ir.graph import CALL, Block, Node, Origin, Region
from rushlight.compiler.loops.coverage import why_not_lowerable
from rushlight.compiler.partitioner import describe_boundaries
from rushlight.format.outline import OutlineNode
from rushlight.format.program import Placement
from rushlight.format.steps import PORTABLE
from rushlight.reference.interpreter import REFERENCE


def gather_regions(block: Block) -> Iterator[Region]:
    """Moves no node. The partitioner has ordered them once, and a call hides what it writes."""
    left = {node for node in block.nodes if not all(map(_is_portable, with_nested(node)))}
    left.update(*(chain for write, chain in write_targets(block.nodes).items() if write in left))
    for is_left, run in groupby(block.nodes, left.__contains__):
        if is_left:
            for inner in (inner for node in run for inner in node.blocks):
                yield from gather_regions(inner)
        else:
            yield (region := Region(PORTABLE, ""))
            for node in (inner for outer in run for inner in with_nested(outer)):
                node.region = region
    describe_boundaries(block, PORTABLE)


def _is_portable(node: Node) -> bool:
    return node.op not in (CALL, UPLOAD, DOWNLOAD) and not why_not_lowerable(node)


def placement_after(before: Sequence[Placement], body: Block) -> tuple[Placement, ...]:
    """The example's sizes are lost, so the old count of FLOPs is shared out at others."""
    ops: Counter[str] = Counter()
    flops: Counter[str] = Counter()
    for node, backend, trips in placed(body.nodes):
        ops[backend] += 1
        flops[backend] += trips * max(count_flops(node), 0)
    shares = {share.backend: share for share in before}
    if ops[PORTABLE] and (old := shares.pop(REFERENCE, None)):
        moved = old.flops * flops[PORTABLE] // max(flops[PORTABLE] + flops[REFERENCE], 1)
        shares[PORTABLE] = Placement(PORTABLE, max(old.ops - ops[REFERENCE], 1), moved)
        if ops[REFERENCE]:
            shares[REFERENCE] = Placement(REFERENCE, ops[REFERENCE], old.flops - moved)
    return tuple(shares[backend] for backend in sorted(shares))


def outline_after(before: Sequence[OutlineNode], body: Block) -> list[OutlineNode]:
    left = {(n.op, str(n.origin)) for n, backend, _ in placed(body.nodes) if backend == REFERENCE}
    return [
        node._replace(backend=PORTABLE)
        if node.backend == REFERENCE
        and (node.op, str(Origin(node.module, node.source))) not in left
        else node
        for node in before
    ]
