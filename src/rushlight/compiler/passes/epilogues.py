"""Moves the elementwise nodes after a product into its epilogue, where they cost no memory."""

from collections import defaultdict
from heapq import heappop, heappush

from rushlight.compiler.ir.builder import blocks_in, operands
from rushlight.compiler.ir.effects import writes_before
from rushlight.compiler.ir.graph import Block, Constant, Module, Node, Value, values_in
from rushlight.compiler.ir.operators import Operator, Product
from rushlight.compiler.loops.ops import POINTWISE

_MOST_NODES = 24


def fuse_activations(module: Module) -> None:
    """Functions of the product and of constants alone."""
    for block in blocks_in(module):
        _Fuser(block, takes_residuals=False).run()


def fuse_residuals(module: Module) -> None:
    """Nodes that combine the product with another tensor of the call."""
    for block in blocks_in(module):
        _Fuser(block, takes_residuals=True).run()


class _Fuser:
    def __init__(self, block: Block, takes_residuals: bool) -> None:
        self._block, self._takes_residuals = block, takes_residuals
        self._nodes: list[Node | None] = list(block.nodes)
        self._writes_before = list(writes_before(block.nodes).values())
        self._readers: defaultdict[Value, set[int]] = defaultdict(set)
        for position, node in enumerate(block.nodes):
            for value in values_in(node.reads()):
                self._readers[value].add(position)
        for value in block.outputs:
            self._readers[value].add(len(block.nodes))

    def run(self) -> None:
        for position, node in enumerate(self._block.nodes):
            if isinstance(Operator.of(node), Product) and node.region and not node.region.is_final:
                self._absorb(position, node, self._followers(position, node))
        self._block.nodes = [node for node in self._nodes if node is not None]

    def _followers(self, start: int, product: Node) -> list[int]:
        """The longest run of readers after which only the last one's output is still needed."""
        inside = {product.output}
        waiting = sorted(self._readers[product.output])
        taken: list[int] = []
        closed = 0
        room = _MOST_NODES - len(product.fused[1:])
        while waiting and len(taken) < room:
            position = heappop(waiting)
            if position in taken:
                continue
            node = self._nodes[position] if position < len(self._nodes) else None
            if node is None or not self._fits(node, product, inside):
                break
            if self._writes_before[position] != self._writes_before[start]:
                break
            taken.append(position)
            inside.add(node.output)
            if all(other == position for other in waiting):
                closed = len(taken)
            for reader in self._readers[node.output]:
                heappush(waiting, reader)
        return taken[:closed]

    def _fits(self, node: Node, product: Node, inside: set[Value]) -> bool:
        if node.op not in POINTWISE or node.region is not product.region:
            return False
        is_residual = not all(x in inside or isinstance(x, Constant) for x in operands(node))
        is_alike = node.output.shape == product.output.shape and node.output.dtype.kind in "fb"
        return is_alike and is_residual == self._takes_residuals

    def _absorb(self, start: int, product: Node, positions: list[int]) -> None:
        """The product takes its last follower's place, by when every other operand exists."""
        if not positions:
            return
        followers = [self._block.nodes[position] for position in positions]
        epilogue = product.epilogue or Block([product.output], results=[product.output])
        last = followers[-1].output
        followers[-1].outputs = [Value(last.dtype, last.shape)]
        Block(nodes=followers).replace({product.output: epilogue.outputs[0]})
        for follower in followers:
            follower.region = None
        epilogue.nodes += followers
        epilogue.results = [followers[-1].output]
        product.epilogue, product.outputs = epilogue, [last]
        for position in (start, *positions):
            self._nodes[position] = None
        self._nodes[positions[-1]] = product
