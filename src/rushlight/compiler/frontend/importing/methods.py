"""One exported program as a Method: its parameters, body, results and updates."""

from collections.abc import Iterator

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind

from rushlight.compiler.frontend.exported.entry import Entry
from rushlight.compiler.frontend.exported.fx import input_nodes
from rushlight.compiler.frontend.exported.trees import (
    argument_specs,
    input_paths,
    to_literal,
    to_tree,
)
from rushlight.compiler.frontend.exported.weights import Weights
from rushlight.compiler.frontend.importing import (  # noqa: F401 (they register their rules)
    control_flow,
    expressions,
    indexing_rules,
    number_rules,
    scalars,
    tensor_rules,
)
from rushlight.compiler.frontend.importing.importer import import_graph
from rushlight.compiler.frontend.importing.operands import Comparison, Computed, Imported, Ratio
from rushlight.compiler.frontend.importing.scope import Scope
from rushlight.compiler.ir.graph import Method, State, Value
from rushlight.compiler.ir.symbolic import Expr, to_size
from rushlight.errors import CompileError
from rushlight.format.program import Tree, TreeKind


def import_method(entry: Entry, program: ExportedProgram, weights: Weights, scope: Scope) -> Method:
    states: dict[State, Value] = {}
    inputs: list[Value] = []
    leaves: list[Tree] = []
    operands: list[Imported] = []
    stored: dict[str | None, Value] = {}
    given: dict[str | None, Value] = {}
    paths = iter(input_paths(entry.program))
    for spec, node in input_nodes(program):
        if spec.kind == InputKind.USER_INPUT:
            operand, leaf = _user_input(scope, spec, node, ".".join(map(str, next(paths))), inputs)
            leaves.append(leaf)
            if isinstance(operand, Value):
                given[node.name] = operand
        elif isinstance(found := weights.find(program, spec.target), State):
            param = Value(found.initial.dtype, found.initial.shape, found.name)
            operand = stored[spec.target] = states.setdefault(found, param)
        else:
            operand = found
        operands.append(operand)
    scope.block.params = [*states.values(), *inputs]

    results = import_graph(scope, program.graph_module, operands)
    updates: dict[Value, Value] = {}
    returned: list[Imported] = []
    for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            returned.append(result)
        elif spec.kind.name.endswith("_MUTATION"):
            param = (given if spec.kind == OutputKind.USER_INPUT_MUTATION else stored)[spec.target]
            assert isinstance(result, Value)
            if result is not param:
                updates[param] = _written(scope, param, result)
        elif spec.kind != OutputKind.TOKEN:
            raise CompileError("The program computes gradients. Export only the forward pass.")

    result_leaves = [_result_leaf(scope, result) for result in returned]
    return Method(
        entry.name,
        scope.block,
        _arguments(entry.program, iter(leaves)),
        to_tree(entry.program.call_spec.out_spec, iter(result_leaves)),
        list(states),
        list(dict.fromkeys(scope.context.guards)),
        updates,
    )


def _user_input(
    scope: Scope, spec: InputSpec, node: torch.fx.Node, name: str, inputs: list[Value]
) -> tuple[Imported, Tree]:
    fake = node.meta.get("val")
    if isinstance(fake, torch.Tensor):
        inputs.append(Value(expressions.dtype_of(fake), expressions.shape_of(scope, fake), name))
        return inputs[-1], Tree(TreeKind.TENSOR, index=len(inputs) - 1)
    if isinstance(fake, torch.SymInt):
        fake = expressions.dim_of(scope, fake)
        if isinstance(fake, Expr):
            return fake, Tree(TreeKind.SIZE, size=to_size(fake))
    value = getattr(spec.arg, "value", fake)
    return value, Tree(TreeKind.CONSTANT, value=to_literal(value))


def _arguments(program: ExportedProgram, leaves: Iterator[Tree]) -> Tree:
    specs = argument_specs(program)
    children = tuple(to_tree(spec, leaves) for spec in specs.values())
    return Tree(TreeKind.DICT, children, tuple(specs))


def _written(scope: Scope, param: Value, result: Value) -> Value:
    """What copy_ would leave in the parameter."""
    result = scope.cast(result, param.dtype)
    if result.numel == param.numel:
        return scope.view(result, param.shape)
    return scope.expand(result, param.shape)


def _result_leaf(scope: Scope, result: Imported) -> Tree:
    if isinstance(result, Expr | Ratio | Comparison | Computed):
        result = scalars.as_scalar_value(scope, result)
    if not isinstance(result, Value):
        return Tree(TreeKind.CONSTANT, value=to_literal(result))
    scope.block.results.append(result)
    return Tree(TreeKind.TENSOR, index=len(scope.block.results) - 1)
