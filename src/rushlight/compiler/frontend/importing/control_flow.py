"""Rules for torch's higher-order operators, which become If and Loop nodes."""

from collections.abc import Callable, Sequence

import torch
from torch.fx import GraphModule

from rushlight.compiler.frontend.exported.fx import operator_name
from rushlight.compiler.frontend.importing import expressions, scalars
from rushlight.compiler.frontend.importing.importer import import_call, import_graph
from rushlight.compiler.frontend.importing.operands import Imported, Results
from rushlight.compiler.frontend.importing.rules import Site, rule
from rushlight.compiler.frontend.importing.scope import Scope, UnimportableError
from rushlight.compiler.ir.graph import Condition, Value
from rushlight.compiler.ir.operators import If, Loop
from rushlight.compiler.ir.symbolic import Dim, Symbol, hint, symbols_of
from rushlight.format.dtypes import BOOL

Step = Callable[[Scope, list[Value], list[Value]], list[Value]]
"""From the carried values and a row of each input, the next carried values and a row to stack."""


def scan(scope: Scope, step: Step, first: Sequence[Value], xs: Sequence[Value]) -> list[Value]:
    """Loops over the rows of `xs`. Gives the last carried values, then the stacks."""
    length = xs[0].shape[0]
    body = scope.nested()
    trip = scope.symbol("trip", 0, length - 1)
    carried = [Value(value.dtype, value.shape, "carried") for value in first]
    results = step(body, carried, [body.select(x, 0, trip.dim) for x in xs])
    rows = results[len(first) :]
    inner_symbols = {symbol for node in body.block.nodes for symbol in node.binds}
    if any(symbols_of(*row.shape) & inner_symbols for row in rows):
        raise UnimportableError("stacks rows whose sizes depend on data")

    body.block.params, body.block.symbols = carried, [trip]
    body.block.results = [True, *_like(body, results, first), *rows]
    outputs = [Value(value.dtype, value.shape) for value in first]
    outputs += [Value(row.dtype, (length, *row.shape)) for row in rows]
    scope.add(
        Loop.op, Loop(length, True, list(first), body.block).args, outputs, blocks=[body.block]
    )
    return outputs


@rule("higher_order::cond")
def _cond(
    site: Site,
    predicate: Imported,
    then: GraphModule,
    otherwise: GraphModule,
    inputs: list[Imported],
) -> Results:
    scope = site.scope
    condition = _condition(scope, predicate)
    branches = scope.nested(), scope.nested()
    results = import_graph(branches[0], then, inputs), import_graph(branches[1], otherwise, inputs)

    binds: list[Symbol] = []
    outputs: list[Value | None] = []
    for pair in zip(*results, strict=True):
        if pair[0] is None:
            outputs.append(None)
            continue
        taken, other = map(_boxed, branches, pair)
        shape = []
        for first, second in zip(taken.shape, other.shape, strict=True):
            if first != second:
                binds.append(scope.symbol("size", hint=max(hint(first), hint(second))))
            shape.append(first if first == second else binds[-1].dim)
        outputs.append(Value(taken.dtype, tuple(shape)))
        branches[0].block.results.append(taken)
        branches[1].block.results.append(other)
    blocks = [branch.block for branch in branches]
    scope.add(If.op, [condition], [x for x in outputs if x], blocks=blocks, binds=binds)
    return _as_traced(site, outputs)


@rule("higher_order::while_loop")
def _while_loop(
    site: Site,
    test: GraphModule,
    step: GraphModule,
    first: list[Imported],
    captured: list[Imported],
) -> Results:
    scope = site.scope

    def goes_on(around: Scope, carried: list[Imported]) -> Condition:
        # The test is imported twice, and its symbols stand for other numbers each time.
        inlined = around.inlined()
        return _condition(inlined, import_graph(inlined, test, [*carried, *captured])[0])

    condition = goes_on(scope, first)
    boxed = [_boxed(scope, value) for value in first]
    body = scope.nested()
    params = [Value(value.dtype, value.shape, "carried") for value in boxed]
    carried = [
        param if isinstance(value, Value) else scalars.from_tensor(body, param, "counter")
        for param, value in zip(params, first, strict=True)
    ]
    results = import_graph(body.inlined(), step, [*carried, *captured])
    body.block.params, body.block.symbols = params, [scope.symbol("trip")]
    body.block.results = [goes_on(body, results), *_like(body, results, params)]
    outputs = [Value(value.dtype, value.shape) for value in boxed]
    scope.add(Loop.op, Loop(None, condition, boxed, body.block).args, outputs, blocks=[body.block])
    return _as_traced(site, outputs)


@rule("higher_order::scan")
def _scan(
    site: Site, combine: GraphModule, first: list[Value], xs: list[Value], captured: list[Imported]
) -> Results:
    present: list[bool] = []

    def step(body: Scope, carried: list[Value], rows: list[Value]) -> list[Value]:
        results = import_graph(body, combine, [*carried, *rows, *captured])
        present.extend(result is not None for result in results)
        return [_boxed(body, result) for result in results if result is not None]

    outputs = iter(scan(site.scope, step, first, xs))
    return _as_traced(site, [next(outputs) if is_present else None for is_present in present])


@rule("higher_order::map_impl")
def _map(site: Site, function: GraphModule, xs: list[Value], captured: list[Imported]) -> Results:
    return _scan(site, function, [], xs, captured)


@rule("higher_order::associative_scan")
def _associative_scan(
    site: Site, combine: GraphModule, xs: list[Value], captured: list[Imported]
) -> Results:
    scope = site.scope
    rest: Dim = xs[0].shape[0] - 1
    scalars.require(scope, scalars.compare("le", 0, rest), "associative_scan needs a row")

    def step(body: Scope, carried: list[Value], rows: list[Value]) -> list[Value]:
        results = import_graph(body, combine, [*carried, *rows, *captured])
        return [_boxed(body, result) for result in results] * 2

    first = [scope.select(x, 0, 0) for x in xs]
    tails = scan(scope, step, first, [scope.narrow(x, 0, 1, rest) for x in xs])[len(xs) :]
    return [
        scope.emit("aten::cat", [[scope.narrow(x, 0, 0, 1), tail], 0], x.dtype, x.shape)
        for x, tail in zip(xs, tails, strict=True)
    ]


@rule("higher_order::invoke_subgraph")
def _subgraph(site: Site, graph: GraphModule, _: str, *inputs: Imported) -> Results:
    return _as_traced(site, import_graph(site.scope.inlined(), graph, inputs))


@rule("higher_order::with_effects")
def _with_effects(site: Site, token: None, target: object, *args: Results) -> Results:
    """Nodes run in order, so the token that orders effects has nothing to do."""
    if operator_name(target) == "aten::_print":
        return [token, None]
    results = import_call(site, target, args, list(site.fake[1:]))
    return [token, *results] if isinstance(results, list) and results else [token, None]


@rule("higher_order::auto_functionalized")
def _mutating_custom_operator(site: Site, target: object) -> Results:
    """It gives its results, and then the new value of each tensor that it mutates."""
    return import_call(site, target, (), site.fake)


@rule("higher_order::auto_functionalized_v2")
def _mutation_of_bases(site: Site, target: object) -> None:
    raise UnimportableError(
        f"wraps {operator_name(target)} (compile the program without calling run_decompositions)"
    )


def _condition(scope: Scope, predicate: Imported) -> Condition:
    assert predicate is not None
    if isinstance(predicate, Value):
        return scope.cast(scope.view(predicate, ()), BOOL)
    return predicate if isinstance(predicate, bool) else scalars.as_tensor(scope, predicate, BOOL)


def _boxed(scope: Scope, operand: Imported) -> Value:
    """Blocks take and give only tensors."""
    assert operand is not None
    return operand if isinstance(operand, Value) else scalars.as_tensor(scope, operand)


def _like(scope: Scope, results: Sequence[Imported], params: Sequence[Value]) -> list[Value]:
    """A loop's next carried values, with exactly the types of the first."""
    fitted = []
    for result, param in zip(results, params, strict=False):
        value = scope.cast(_boxed(scope, result), param.dtype)
        for axis, dim in enumerate(param.shape):
            value = expressions.fit(scope, value, axis, dim)
        fitted.append(value)
    return fitted


def _as_traced(site: Site, outputs: Sequence[Imported]) -> list[Imported]:
    """The outputs as the graph expects them: under torch's names for sizes, and numbers unboxed."""
    results: list[Imported] = []
    for output, fake in zip(outputs, site.fake, strict=True):
        if isinstance(output, Value) and isinstance(fake, torch.Tensor):
            output = expressions.conform(site.scope, output, fake)
        elif isinstance(output, Value):
            output = scalars.from_tensor(site.scope, output)
            expressions.learn(site.scope, fake, output)
        results.append(output)
    return results
