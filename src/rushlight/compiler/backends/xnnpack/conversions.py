"""Keeps a quantised region in bytes, by folding conversions into the nodes between them."""

from collections import Counter
from dataclasses import replace

from rushlight.compiler.backends.xnnpack.fusion import Operation, Tensor
from rushlight.format.xnnpack import Kind

# XNNPACK's integer arithmetic has room for only these ratios of scales.
_SUM_RATIOS, MOST_PRODUCT_RATIO = (2.0**-9, 2.0**7), 2.0**7


def fold_conversions(nodes: list[Operation], outputs: list[Tensor]) -> list[Operation]:
    readers = Counter([*outputs, *(tensor for node in nodes for tensor in node.inputs)])
    kept: dict[Tensor, Operation] = {}
    for node in nodes:
        earlier = kept.get(node.inputs[0]) if readers[node.inputs[0]] == 1 else None
        if earlier and node.output.grid and (folded := _on_bytes(earlier, node.output)):
            del kept[earlier.output]
            node = folded
        kept[node.output] = node
    needed, alive = set(outputs), []
    for node in reversed(kept.values()):
        if node.output in needed:
            needed.update(node.inputs)
            alive.append(node)
    assert all(node.output.grid for node in alive if _has_integer_filter(node))
    return alive[::-1]


def _has_integer_filter(node: Operation) -> bool:
    return node.kind is Kind.CONVOLUTION and len(node.inputs) == 4


def _on_bytes(node: Operation, result: Tensor) -> Operation | None:
    sources = [x.decodes for x in node.inputs if x.decodes]
    grids = [source.grid for source in sources if source.grid]
    if not grids or not result.grid:
        return None
    ratios = [grid.scale / result.grid.scale for grid in grids]
    if _has_integer_filter(node):
        can = True  # or the backend would have declined it
    elif node.kind is Kind.ADD:
        can = len(grids) == 2 and all(_SUM_RATIOS[0] < x < _SUM_RATIOS[1] for x in ratios)
    else:
        keeps_grid = node.kind in (Kind.MAX_POOL, Kind.PAD) and not node.settings.scalar
        can = keeps_grid and grids == [result.grid]
    inputs = [*sources, *node.inputs[len(sources) :]]
    return replace(node, inputs=inputs, output=result) if can else None
