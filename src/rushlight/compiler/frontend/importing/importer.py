"""Walks an FX graph, and adds its nodes to a block."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.custom_operators import eager_implementation
from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.frontend.exported.fx import bind_schema, operator_name
from rushlight.compiler.frontend.exported.origins import origin_of
from rushlight.compiler.frontend.exported.tensors import DTYPES, to_array
from rushlight.compiler.frontend.importing import expressions, scalars
from rushlight.compiler.frontend.importing.broadcasting import agreeing
from rushlight.compiler.frontend.importing.operands import Imported, Number, Results
from rushlight.compiler.frontend.importing.rules import RULES, Site
from rushlight.compiler.frontend.importing.scope import Scope, UnimportableError
from rushlight.compiler.ir.graph import Argument, Constant, Value
from rushlight.compiler.ir.symbolic import Symbol
from rushlight.format.dtypes import DTYPE_OF_CODE, FLOAT32

_IGNORED_TYPES = ("Layout", "Device", "MemoryFormat", "Generator")
_TORCH_NAMESPACES = ("aten", "prim", "prims")


def import_graph(
    scope: Scope, module: torch.fx.GraphModule, inputs: Sequence[Imported]
) -> list[Imported]:
    """The graph's results, flat, given what its placeholders stand for."""
    imported: dict[torch.fx.Node, Results] = {}
    for node, operand in zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True):
        imported[node] = operand
        _learn_sizes(scope, node.meta.get("val"), operand)

    around = scope.origin
    *nodes, output = module.graph.nodes
    for node in nodes:
        if node.op == "get_attr":
            found = operator.attrgetter(str(node.target))(module)
            is_tensor = isinstance(found, torch.Tensor)
            imported[node] = Constant(to_array(found), node.name) if is_tensor else found
        elif node.op != "placeholder":
            scope.origin = origin_of(node, around)
            imported[node] = result = _import_node(Site(scope, node, imported))
            if isinstance(result, Value) and not result.name:
                result.name = node.name
    scope.origin = around
    return pytree.tree_leaves(Site(scope, output, imported).look_up(output.args[0]))


def import_call(site: Site, target: object, args: Sequence[Results], fake: object) -> Results:
    """Adds an operator under its own name. Its keywords are the site's."""
    scope, name = site.scope, operator_name(target)
    if not isinstance(target, torch._ops.OpOverload):
        raise UnimportableError("is not an ATen operator")
    if target.namespace not in _TORCH_NAMESPACES:
        scope.context.custom_operators[name] = eager_implementation(target, site.node)
    bound = bind_schema(target, args, site.look_up(site.node.kwargs))
    if bound.get("dtype", 0) is None and not _tensors_in(bound):
        bound["dtype"] = getattr(fake, "dtype", None)  # a factory follows torch's default dtype
    parameters = target._schema.arguments
    arguments = [_argument(scope, parameter, bound[parameter.name]) for parameter in parameters]
    arguments = agreeing(scope, target, arguments, fake)
    binds: list[Symbol] = []

    def declare(fake: object) -> Value | None:
        if isinstance(fake, torch.Tensor):
            return Value(expressions.dtype_of(fake), expressions.discover_shape(scope, fake, binds))
        if fake is not None:
            raise UnimportableError("returns a Python value")
        return None

    has_results = target._schema.returns or target._schema.is_mutable
    results: Results = pytree.tree_map(declare, fake if has_results else None)
    scope.add(name, arguments, _tensors_in(results), binds=binds)
    return results


def import_as_it_is(site: Site) -> Results:
    """A call for which no rule has anything better."""
    target = site.node.target
    if isinstance(site.fake, SYMBOLIC) and operator_name(target).startswith("python::"):
        return expressions.number_of(site.scope, site.fake)
    return import_call(site, target, site.look_up(site.node.args), site.fake)


def _import_node(site: Site) -> Results:
    scope, target, name = site.scope, site.node.target, operator_name(site.node.target)
    args, kwargs = site.look_up((site.node.args, site.node.kwargs))
    try:
        if name not in RULES:
            return import_as_it_is(site)
        if isinstance(target, torch._ops.OpOverload):
            return RULES[name](site, *bind_schema(target, args, kwargs).values())
        return RULES[name](site, *args)
    except UnimportableError as reason:
        # No backend knows this name, so it is reported with the other unsupported operators.
        if name.partition("::")[0] not in _TORCH_NAMESPACES:
            name = f"prim::Call of {name}"  # or it would pass for a custom operator
        result: Results = pytree.tree_map(partial(_refused_result, scope), site.fake)
        scope.add(f"{name}, which {reason}", [*_tensors_in((args, kwargs))], _tensors_in(result))
        return result


def _refused_result(scope: Scope, fake: object) -> Imported:
    """Lets the import go on past a node that will be refused, so that later ones are seen too."""
    for size in fake.shape if isinstance(fake, torch.Tensor) else [fake]:
        if isinstance(size, SYMBOLIC):
            scope.known.update(dict.fromkeys(expressions.unknowns(scope, size.node.expr), 1))
            scope.known.setdefault(size.node.expr, 1)
    if isinstance(fake, torch.Tensor):
        return Value(DTYPES.get(fake.dtype, FLOAT32), expressions.shape_of(scope, fake))
    return None if fake is None else 1


def _argument(scope: Scope, parameter: torch.Argument, operand: Any) -> Argument:
    kind = str(parameter.real_type)
    if operand is None or parameter.name == "pin_memory" or any(t in kind for t in _IGNORED_TYPES):
        return None
    if isinstance(operand, torch.dtype):
        if operand not in DTYPES:
            raise UnimportableError(f"takes {operand}")
        return DTYPES[operand]
    if "ScalarType" in kind:
        return DTYPE_OF_CODE[operand]
    if "List" in kind and not isinstance(operand, list):
        operand = [operand] * (getattr(parameter, "N", None) or 1)
    return scalars.as_argument(scope, operand)


def _tensors_in(operands: object) -> list[Value]:
    return [operand for operand in pytree.tree_leaves(operands) if isinstance(operand, Value)]


def _learn_sizes(scope: Scope, fake: object, operand: Imported) -> None:
    """A nested graph may have symbols of its own for its inputs' sizes."""
    if isinstance(fake, torch.Tensor) and isinstance(operand, Value):
        for size, dim in zip(fake.shape, operand.shape, strict=False):
            expressions.learn(scope, size, dim)
    elif isinstance(operand, Number):
        expressions.learn(scope, fake, operand)
