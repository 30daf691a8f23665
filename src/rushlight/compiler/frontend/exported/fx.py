"""Reading an exported FX graph: its inputs, its nodes and their arguments."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind


def placeholders(graph: torch.fx.Graph) -> list[torch.fx.Node]:
    return [node for node in graph.nodes if node.op == "placeholder"]


def input_nodes(program: ExportedProgram) -> list[tuple[Any, torch.fx.Node]]:
    """Each input's specification and placeholder."""
    return list(zip(program.graph_signature.input_specs, placeholders(program.graph), strict=True))


def user_inputs(program: ExportedProgram) -> list[torch.fx.Node]:
    return [node for spec, node in input_nodes(program) if spec.kind == InputKind.USER_INPUT]


def stored_value(program: ExportedProgram, name: str) -> Any:
    """The parameter, buffer or constant of this qualified name."""
    return program.state_dict[name] if name in program.state_dict else program.constants[name]


def all_nodes(program: ExportedProgram) -> Iterator[torch.fx.Node]:
    """The calls in the graph and in the graphs of its branches and loops."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def operator_name(target: Any) -> str:
    """Such as "aten::add.Tensor"."""
    if isinstance(target, torch._ops.OpOverload):
        return str(target.name())
    namespace = getattr(target, "namespace", "python")
    return f"{namespace}::{getattr(target, '__name__', target)}"


def bind_schema(target: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """All of an operator's arguments by name, in the schema's order, with defaults filled in."""
    bound = {}
    for position, parameter in enumerate(target._schema.arguments):
        if position < len(args):
            bound[parameter.name] = args[position]
        else:
            bound[parameter.name] = kwargs.get(parameter.name, parameter.default_value)
    return bound


def viewed_base(node: torch.fx.Node) -> torch.fx.Node:
    """The start of the chain of views that ends in this node, all of one dtype."""
    view = node.args[0] if getattr(node, "target", None) is operator.getitem else node
    if not getattr(getattr(view, "target", None), "is_view", False):
        return node
    source = view.args[0]
    dtypes = {getattr(each.meta.get("val"), "dtype", None) for each in (source, node)}
    return viewed_base(source) if len(dtypes) == 1 else node


def written_nodes(graph: torch.fx.Graph) -> set[torch.fx.Node]:
    """What in-place operators write, directly or through views."""
    return {
        viewed_base(node.args[0])
        for node in graph.nodes
        if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
        if node.args and isinstance(node.args[0], torch.fx.Node)
    }


def written_in_place(program: ExportedProgram) -> set[str]:
    """The stored tensors that are written, in a program not yet decomposed."""
    written = written_nodes(program.graph)
    return {spec.target for spec, node in input_nodes(program) if spec.target and node in written}


def draws_numbers(target: object) -> bool:
    """Attention is tagged as random too, but with dropout it is taken apart before it runs."""
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(target, "tags", ())
    return is_tagged and "attention" not in operator_name(target)
