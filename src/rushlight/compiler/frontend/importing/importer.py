"""Walks an FX graph, and adds its nodes to a block."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from rushlight.compiler.frontend.exported.custom_operators import eager_implementation
from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.frontend.exported.fx import (
    bind_schema,
    operator_name,
    placeholders,
)
from rushlight.compiler.frontend.exported.origins import origin_of
from rushlight.compiler.frontend.exported.tensors import DTYPES, to_array
from rushlight.compiler.frontend.importing import expressions, scalars
from rushlight.compiler.frontend.importing.broadcasting import agreeing
from rushlight.compiler.frontend.importing.rules import RULES, Site
from rushlight.compiler.frontend.importing.scope import Scope, UnimportableError
from rushlight.compiler.ir.graph import Argument, Constant, Value, flatten
from rushlight.compiler.ir.symbolic import Symbol
from rushlight.format.dtypes import DTYPE_OF_CODE, FLOAT32

_IGNORED_TYPES = ("Layout", "Device", "MemoryFormat", "Generator")
_TORCH_NAMESPACES = ("aten", "prim", "prims")


def import_graph(scope: Scope, module: torch.fx.GraphModule, inputs: Sequence[Any]) -> list[Any]:
    """The graph's results, flat, given what its placeholders stand for."""
    imported: dict[torch.fx.Node, Any] = dict(zip(placeholders(module.graph), inputs, strict=True))
    for node, operand in imported.items():
        _learn_sizes(scope, node.meta.get("val"), operand)

    around = scope.origin
    *nodes, output = module.graph.nodes
    for node in nodes:
        if node.op == "get_attr":
            found = operator.attrgetter(node.target)(module)
            is_tensor = isinstance(found, torch.Tensor)
            imported[node] = Constant(to_array(found), node.name) if is_tensor else found
        elif node.op != "placeholder":
            scope.origin = origin_of(node, around)
            imported[node] = result = _import_node(Site(scope, node, imported))
            if isinstance(result, Value) and not result.name:
                result.name = node.name
    scope.origin = around
    return list(flatten([_look_up(output.args[0], imported)]))


def import_call(site: Site, target: Any, args: Any, kwargs: Any, fake: Any) -> Any:
    """Adds an operator under its own name."""
    scope, name = site.scope, operator_name(target)
    if not isinstance(target, torch._ops.OpOverload):
        raise UnimportableError("is not an ATen operator")
    if target.namespace not in _TORCH_NAMESPACES:
        scope.context.custom_operators[name] = eager_implementation(target, site.node)
    bound = bind_schema(target, args, kwargs)
    if bound.get("dtype", 0) is None and not _tensors_in(list(bound.values())):
        bound["dtype"] = getattr(fake, "dtype", None)  # a factory follows torch's default dtype
    parameters = target._schema.arguments
    arguments = [_argument(scope, parameter, bound[parameter.name]) for parameter in parameters]
    arguments = agreeing(scope, target, arguments, fake)
    has_results = target._schema.returns or target._schema.is_mutable
    return _add_node(scope, name, arguments, fake if has_results else None)


def _import_node(site: Site) -> Any:
    node, target = site.node, site.node.target
    args = _look_up(node.args, site.imported)
    kwargs = {key: _look_up(value, site.imported) for key, value in node.kwargs.items()}
    if target is operator.getitem:
        return args[0][args[1]]
    name = operator_name(target)
    try:
        if name in RULES:
            has_schema = isinstance(target, torch._ops.OpOverload)
            operands = bind_schema(target, args, kwargs).values() if has_schema else args
            if (result := RULES[name](site, *operands)) is not NotImplemented:
                return result
        if isinstance(site.fake, SYMBOLIC) and name.startswith("python::"):
            return expressions.number_of(site.scope, site.fake)
        return import_call(site, target, args, kwargs, site.fake)
    except UnimportableError as reason:
        # No backend knows this name, so it is reported with the other unsupported operators.
        if name.partition("::")[0] not in _TORCH_NAMESPACES:
            name = f"prim::Call of {name}"  # or it would pass for a custom operator
        inputs = _tensors_in([args, list(kwargs.values())])
        return _add_node(site.scope, f"{name}, which {reason}", inputs, site.fake, is_exact=False)


def _add_node(
    scope: Scope, name: str, args: list[Argument], fake: Any, *, is_exact: bool = True
) -> Any:
    outputs: list[Value] = []
    binds: list[Symbol] = []

    def declare(fake: Any) -> Any:
        if isinstance(fake, list | tuple):
            return [declare(item) for item in fake]
        if isinstance(fake, torch.Tensor):
            if is_exact:
                dtype = expressions.dtype_of(fake)
                outputs.append(Value(dtype, expressions.discover_shape(scope, fake, binds)))
            else:
                outputs.append(Value(DTYPES.get(fake.dtype, FLOAT32), (1,) * fake.ndim))
            return outputs[-1]
        if is_exact and fake is not None:
            raise UnimportableError("returns a Python value")
        return None if fake is None else 1

    result = declare(fake)
    scope.add(name, args, outputs, binds=binds)
    if not is_exact:
        _stand_in_for_sizes(scope, fake, result)
    return result


def _stand_in_for_sizes(scope: Scope, fake: Any, result: Any) -> None:
    """Lets the import go on past a node that will be refused, so that later ones are seen too."""
    if isinstance(fake, list | tuple):
        for item, part in zip(fake, result, strict=True):
            _stand_in_for_sizes(scope, item, part)
        return
    for size in fake.shape if isinstance(fake, torch.Tensor) else [fake]:
        if isinstance(size, SYMBOLIC):
            scope.known.update(dict.fromkeys(expressions.unknowns(scope, size.node.expr), 1))
            scope.known.setdefault(size.node.expr, 1)
    if isinstance(fake, torch.Tensor):
        result.shape = expressions.shape_of(scope, fake)


def _argument(scope: Scope, parameter: Any, operand: Any) -> Argument:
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
        operand = [operand] * (parameter.N or 1)
    return scalars.as_argument(scope, operand)


def _look_up(argument: Any, imported: dict[torch.fx.Node, Any]) -> Any:
    if isinstance(argument, list | tuple):
        return [_look_up(item, imported) for item in argument]
    return imported[argument] if isinstance(argument, torch.fx.Node) else argument


def _tensors_in(operands: list[Any]) -> list[Argument]:
    return [operand for operand in flatten(operands) if isinstance(operand, Value)]


def _learn_sizes(scope: Scope, fake: Any, operand: Any) -> None:
    """A nested graph may have symbols of its own for its inputs' sizes."""
    if isinstance(fake, torch.Tensor) and isinstance(operand, Value):
        for size, dim in zip(fake.shape, operand.shape, strict=False):
            expressions.learn(scope, size, dim)
    else:
        expressions.learn(scope, fake, operand)
