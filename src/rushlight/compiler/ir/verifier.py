"""Checks the rules of the IR, so that a faulty rewrite is caught where it happens."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.effects import VIEWS, write_targets
from rushlight.compiler.ir.graph import (
    Argument,
    Block,
    Constant,
    Definition,
    Method,
    Module,
    Node,
    Region,
    Value,
    flatten,
    is_in_place,
)
from rushlight.compiler.ir.operators import If, Loop
from rushlight.compiler.ir.printer import describe_type
from rushlight.compiler.ir.symbolic import Expr, Symbol, symbols_of
from rushlight.errors import CompileError
from rushlight.format.dtypes import BOOL


class _BrokenRule(Exception):
    def __init__(self, rule: str, node: Node | None) -> None:
        where = f" in {node.origin}" if node and str(node.origin) else ""
        super().__init__(f"{node.op}{where}: {rule}" if node else rule)


def verify(module: Module, after: str) -> None:
    """`after` names the stage that last changed the module."""
    for method in module.methods:
        try:
            _Verifier().method(method)
        except _BrokenRule as broken:
            raise CompileError(
                f"The graph of {method.name} is invalid after {after}: {broken}. This is a fault "
                "in Rushlight; please report it. An optional pass can be blocked with disable=."
            ) from None


def _require(holds: object, rule: str, node: Node | None = None) -> None:
    if not holds:
        raise _BrokenRule(rule, node)


def _is_condition(arg: object) -> bool:
    if isinstance(arg, Value):
        return arg.dtype == BOOL and all(dim == 1 for dim in arg.shape)
    return isinstance(arg, bool)


def _require_alike(given: Sequence[Argument], wanted: Sequence[Value], node: Node | None) -> None:
    """Symbolic sizes may be equal only by a guard, so only numbers are compared."""
    _require(len(given) == len(wanted), f"{len(given)} values stand for {len(wanted)}", node)
    for a, b in zip(given, wanted, strict=True):
        if not isinstance(a, Value):
            raise _BrokenRule(f"{a!r} stands for a value", node)
        sizes = [pair for pair in zip(a.shape, b.shape, strict=False) if not symbols_of(*pair)]
        if (a.dtype, a.rank) != (b.dtype, b.rank) or any(x != y for x, y in sizes):
            raise _BrokenRule(f"{describe_type(a)} stands for {describe_type(b)}", node)


class _Verifier:
    def __init__(self) -> None:
        self._defined: set[Value] = set()
        self._scope: set[Definition] = set()
        self._regions: set[Region] = set()

    def method(self, method: Method) -> None:
        body = method.body
        states = [Constant(state.initial) for state in method.states]
        _require(len(body.params) >= len(states), "a state has no parameter")
        _require_alike(states, body.params[: len(states)], None)
        _require(body.results == body.outputs, "a result is not a value")
        _require(set(body.params).issuperset(method.updates), "only parameters can be updated")
        _require_alike(list(method.updates.values()), list(method.updates), None)
        self._block(body, None, also_read=method.updates.values())
        _verify_writes(body)

    def _block(self, block: Block, owner: Node | None, also_read: Iterable[Value] = ()) -> None:
        own = self._define([*block.symbols, *block.params], owner)
        for node in block.nodes:
            self._read(flatten(node.args), node)
            for inner in node.nested:
                self._block(inner, node)
            own += self._define([*node.binds, *node.outputs], node)
            _verify_structure(node)
            _require(not (owner and is_in_place(node)), "a nested block writes in place", node)
        self._read([*block.results, *also_read], owner)
        if not (owner and owner.region):
            self._verify_regions(block)
        self._scope.difference_update(own)

    def _define(self, definitions: list[Definition], node: Node | None) -> list[Definition]:
        for definition in definitions:
            if isinstance(definition, Symbol):
                _require(definition not in self._scope, f"{definition} is bound twice", node)
            else:
                _require(not isinstance(definition, Constant), "a constant is defined", node)
                _require(definition not in self._defined, "a value is defined twice", node)
                self._read(definition.shape, node)
                self._defined.add(definition)
            self._scope.add(definition)
        return definitions

    def _read(self, leaves: Iterable[Argument], node: Node | None) -> None:
        for leaf in leaves:
            if isinstance(leaf, Expr) and not leaf.symbols <= self._scope:
                raise _BrokenRule(f"{leaf} is read before its symbols are bound", node)
            if isinstance(leaf, Value) and not (leaf in self._scope or isinstance(leaf, Constant)):
                name = f"{leaf.name} {describe_type(leaf)}".strip()
                raise _BrokenRule(f"{name} is read where it is not defined", node)

    def _verify_regions(self, block: Block) -> None:
        if not any(node.region for node in block.nodes):
            return
        hidden: set[Definition] = set()
        for region, nodes in block.runs():
            taken = [d for d in Block(nodes=nodes).free() if not isinstance(d, Constant)]
            _require(hidden.isdisjoint(taken), "it reads what a region does not give", nodes[0])
            if region:
                name = f"the region {region.name}"
                _require(region not in self._regions, f"{name} is not contiguous")
                self._regions.add(region)
                declared = {*region.inputs, *region.symbols}
                _require(declared.issuperset(taken), f"{name} reads what it does not take")
                defined = {definition for node in nodes for definition in node.defines()}
                given = [*region.outputs, *region.discovered]
                _require(defined.issuperset(given), f"{name} gives what it does not define")
                _require(len(set(given)) == len(given), f"{name} gives a value twice")
                hidden |= defined.difference(given)
        _require(hidden.isdisjoint(block.outputs), "a region does not give a result")


def _verify_structure(node: Node) -> None:
    count = {If.op: 2, Loop.op: 1}.get(node.op, 0)
    _require(len(node.blocks) == count, "wrong number of blocks", node)
    if node.op == If.op:
        _require(len(node.args) == 1 and _is_condition(*node.args), "bad condition", node)
        for branch in node.blocks:
            _require(not (branch.params or branch.symbols), "a branch has parameters", node)
            _require_alike(branch.results, node.outputs, node)
    elif node.op == Loop.op:
        _verify_loop(node)
    if node.epilogue:
        _require(len(node.epilogue.params) == 1, "an epilogue takes one value", node)
        _require_alike(node.epilogue.results, node.outputs, node)
        is_plain = not any(inner.nested or inner.binds for inner in node.epilogue.nodes)
        _require(is_plain, "an epilogue holds more than elementwise nodes", node)
    for symbol in node.binds:
        is_given = any(output.is_scalar or symbol.dim in output.shape for output in node.outputs)
        _require(is_given, f"no output gives the value of {symbol}", node)


def _verify_loop(node: Node) -> None:
    (body,) = node.blocks
    _require(len(node.args) >= 2 and body.results, "a loop lacks a condition", node)
    loop = Loop.read(node)
    limit, count = loop.limit, len(loop.initial)
    _require(isinstance(limit, int | Expr | None), "the limit is not a size", node)
    _require(all(map(_is_condition, (loop.condition, loop.next_condition))), "bad condition", node)
    _require(len(body.symbols) == 1, "a loop needs one symbol to count its trips", node)
    for values in (loop.initial, loop.next_values, node.outputs[:count]):
        _require_alike(values, body.params, node)
    _require(limit is not None or not loop.rows, "a loop that stacks values has no limit", node)
    stacks = [Value(row.dtype, (limit or 0, *row.shape)) for row in loop.rows]
    _require_alike(node.outputs[count:], stacks, node)


def _verify_writes(body: Block) -> None:
    chains = write_targets(body.nodes)
    if not chains:
        return
    uses = Counter(value for node in body.walk() for value in operands(node))
    uses.update(body.outputs)
    viewed: dict[Value, Value] = {param: param for param in body.params}
    views: dict[Value, list[Value]] = {param: [] for param in body.params}
    stale: set[Definition] = set()
    for node in body.nodes:
        _require(stale.isdisjoint(node.reads()), "it reads a view of overwritten contents", node)
        if node.op in VIEWS and node.operand in viewed:
            viewed[node.output] = viewed[node.operand]
            views[viewed[node.output]].append(node.output)
        elif node in chains:
            param = chains[node][0].operand
            _require(not node.outputs, "an in-place node has outputs", node)
            _require(param in views, "the target is not a parameter or a view of one", node)
            for view in chains[node][:-1]:
                is_private = uses[view.output] == 1 and view.region is node.region
                _require(is_private, "the target has another reader or region", node)
            is_apart = all(viewed.get(value) is not param for value in operands(node)[1:])
            _require(is_apart, "an operand shares memory with the target", node)
            stale.update(views[param])
            views[param] = []
    _require(stale.isdisjoint(body.results), "a result is a view of overwritten contents")
