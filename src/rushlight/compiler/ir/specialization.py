"""A copy of a method in which some of the caller's sizes are fixed, or have narrower bounds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from rushlight.compiler.ir.graph import Block, Constant, Leaf, Method, Node, Value, map_leaves
from rushlight.compiler.ir.symbolic import Dim, Expr, Symbol, bounds, substitute
from rushlight.errors import CompileError
from rushlight.format.program import Tree
from rushlight.format.sizes import Formula, Size, evaluate, symbols_in

Sizes: TypeAlias = Mapping[str, int | Symbol]
"""By the name of a symbol, the number or the new symbol that takes its place."""


def specialize(method: Method, name: str, sizes: Sizes) -> Method:
    """The copy shares the method's constants and state."""
    fixed = {symbol: sizes[symbol.name] for symbol in method.body.symbols if symbol.name in sizes}
    guards = [_fix(guard, sizes) for guard in method.guards]
    in_bounds = all(
        bounds(symbol.dim)[0] <= end <= bounds(symbol.dim)[1]
        for symbol, size in fixed.items()
        for end in bounds(_dim(size))
    )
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
    def __init__(self, fixed: Mapping[Symbol, int | Symbol]) -> None:
        self._fixed = fixed
        self._dims: dict[Symbol, Dim] = {symbol: _dim(size) for symbol, size in fixed.items()}
        self._values: dict[Value, Value] = {}

    def block(self, block: Block) -> Block:
        sizes = (self._fixed[x] if x in self._fixed else self._symbol(x) for x in block.symbols)
        symbols = [size for size in sizes if isinstance(size, Symbol)]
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


def _dim(size: int | Symbol) -> Dim:
    return size.dim if isinstance(size, Symbol) else size


def _fix(size: Size, sizes: Sizes) -> Size:
    numbers = {name: number for name, number in sizes.items() if isinstance(number, int)}
    if symbols_in(size) <= numbers.keys():
        return int(evaluate(size, numbers))
    if isinstance(size, Formula):
        return Formula(size.op, tuple(_fix(operand, sizes) for operand in size.operands))
    return str(sizes.get(size, size)) if isinstance(size, str) else size


def _fix_tree(tree: Tree, sizes: Sizes) -> Tree:
    children = tuple(_fix_tree(child, sizes) for child in tree.children)
    return replace(tree, children=children, size=_fix(tree.size, sizes))
