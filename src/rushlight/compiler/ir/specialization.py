"""A copy of a method in which some of the caller's sizes are fixed."""

from collections.abc import Mapping
from dataclasses import replace

from rushlight.compiler.ir.graph import Block, Constant, Leaf, Method, Node, Value, map_leaves
from rushlight.compiler.ir.symbolic import Dim, Expr, Symbol, bounds, substitute
from rushlight.errors import CompileError
from rushlight.format.program import Tree
from rushlight.format.sizes import Formula, Size, evaluate, symbols_in


def specialize(method: Method, name: str, sizes: Mapping[str, int]) -> Method:
    """`sizes` are by symbol. The copy shares the method's constants and state."""
    fixed = {symbol: sizes[symbol.name] for symbol in method.body.symbols if symbol.name in sizes}
    guards = [_fix(guard, sizes) for guard in method.guards]
    in_bounds = all(bounds(s.dim)[0] <= size <= bounds(s.dim)[1] for s, size in fixed.items())
    if len(fixed) < len(sizes) or not in_bounds or 0 in guards:
        wanted = ", ".join(f"{symbol} = {size}" for symbol, size in sizes.items())
        raise CompileError(
            f"The method {name!r} needs {wanted}, but the model's code takes another path at "
            "that size than the one that was exported."
        )
    copier = _Copier(fixed)
    return Method(
        name,
        copier.block(method.body),
        _fix_tree(method.arguments, sizes),
        _fix_tree(method.result, sizes),
        list(method.states),
        [guard for guard in guards if guard != 1],
        {copier.value(param): copier.value(final) for param, final in method.updates.items()},
        method.stays_float,
    )


class _Copier:
    def __init__(self, fixed: Mapping[Symbol, int]) -> None:
        self._fixed = fixed
        self._dims: dict[Symbol, Dim] = dict(fixed)
        self._values: dict[Value, Value] = {}

    def block(self, block: Block) -> Block:
        symbols = [self._symbol(symbol) for symbol in block.symbols if symbol not in self._fixed]
        params = [self.value(param) for param in block.params]
        nodes = [self._node(node) for node in block.nodes]
        results = [self.value(x) if isinstance(x, Value) else x for x in block.results]
        return Block(params, symbols, nodes, results)

    def value(self, value: Value) -> Value:
        if isinstance(value, Constant):
            return value
        if value not in self._values:
            shape = tuple(substitute(dim, self._dims) for dim in value.shape)
            self._values[value] = replace(value, shape=shape)
        return self._values[value]

    def _node(self, node: Node) -> Node:
        binds = [self._symbol(symbol) for symbol in node.binds]
        blocks = [self.block(block) for block in node.blocks]
        args = map_leaves(node.args, self._argument)
        return Node(node.op, args, list(map(self.value, node.outputs)), blocks, binds, node.origin)

    def _symbol(self, symbol: Symbol) -> Symbol:
        """A size that depends on data may be bounded by one that is being fixed."""
        copy = replace(symbol, high=symbol.high and substitute(symbol.high, self._dims))
        self._dims[symbol] = copy.dim
        return copy

    def _argument(self, leaf: Leaf) -> Leaf:
        if isinstance(leaf, Expr):
            return substitute(leaf, self._dims)
        return self.value(leaf) if isinstance(leaf, Value) else leaf


def _fix(size: Size, sizes: Mapping[str, int]) -> Size:
    if symbols_in(size) <= sizes.keys():
        return int(evaluate(size, sizes))
    if isinstance(size, Formula):
        return Formula(size.op, tuple(_fix(operand, sizes) for operand in size.operands))
    return size


def _fix_tree(tree: Tree, sizes: Mapping[str, int]) -> Tree:
    children = tuple(_fix_tree(child, sizes) for child in tree.children)
    return replace(tree, children=children, size=_fix(tree.size, sizes))
