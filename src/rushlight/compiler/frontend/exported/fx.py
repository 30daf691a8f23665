"""Reading an exported FX graph: its inputs, its nodes and their arguments."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec
from torch.fx import Graph, GraphModule, Node

Arguments: TypeAlias = dict[str, Any]
"""All of an operator's arguments by name, in its schema's order, with defaults filled in."""


def input_nodes(program: ExportedProgram) -> list[tuple[InputSpec, Node]]:
    placeholders = program.graph.find_nodes(op="placeholder")
    return list(zip(program.graph_signature.input_specs, placeholders, strict=True))


def user_inputs(program: ExportedProgram) -> list[Node]:
    return [node for spec, node in input_nodes(program) if spec.kind == InputKind.USER_INPUT]


def stored_value(program: ExportedProgram, name: str) -> Any:
    """The parameter, buffer or constant of this qualified name. A constant need be no tensor."""
    return program.state_dict[name] if name in program.state_dict else program.constants[name]


def all_nodes(program: ExportedProgram) -> Iterator[Node]:
    """The calls in the graph and in the graphs of its branches and loops."""
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def graphs_among(nodes: Sequence[Node], module: GraphModule) -> list[GraphModule]:
    """The branches and loop bodies, where these are the operands of one of the module's nodes."""
    found = (operator.attrgetter(str(x.target))(module) for x in nodes if x.op == "get_attr")
    return [graph for graph in found if isinstance(graph, GraphModule)]


def operator_name(target: object) -> str:
    """Such as "aten::add.Tensor"."""
    if isinstance(target, OpOverload):
        return str(target.name())
    namespace = getattr(target, "namespace", "python")
    return f"{namespace}::{getattr(target, '__name__', target)}"


def bind_schema(op: OpOverload, args: Sequence[object], kwargs: Mapping[str, object]) -> Arguments:
    return {
        each.name: args[place] if place < len(args) else kwargs.get(each.name, each.default_value)
        for place, each in enumerate(op._schema.arguments)
    }


def named_arguments(node: Node) -> Arguments:
    assert isinstance(node.target, OpOverload)
    return bind_schema(node.target, node.args, node.kwargs)


def operand_of(node: Node, position: int = 0) -> Node:
    """An argument that is known to be another node's result."""
    operand = node.args[position]
    assert isinstance(operand, Node)
    return operand


def viewed_base(node: Node) -> Node:
    """The start of the chain of views that ends in this node, all of one dtype."""
    view = operand_of(node) if node.target is operator.getitem else node
    if not getattr(view.target, "is_view", False):
        return node
    source = operand_of(view)
    dtypes = {getattr(each.meta.get("val"), "dtype", None) for each in (source, node)}
    return viewed_base(source) if len(dtypes) == 1 else node


def written_nodes(graph: Graph) -> set[Node]:
    """What in-place operators write, directly or through views."""
    return {
        viewed_base(node.args[0])
        for node in graph.nodes
        if isinstance(node.target, OpOverload) and node.target._schema.is_mutable
        if node.args and isinstance(node.args[0], Node)
    }


def written_in_place(program: ExportedProgram) -> set[str]:
    """The stored tensors that are written, in a program not yet decomposed."""
    written = written_nodes(program.graph)
    return {spec.target for spec, node in input_nodes(program) if spec.target and node in written}


def draws_numbers(target: object) -> bool:
    """Attention is tagged as random too, but with dropout it is taken apart before it runs."""
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(target, "tags", ())
    return is_tagged and "attention" not in operator_name(target)


def is_random(program: ExportedProgram) -> bool:
    drawing = (node for node in all_nodes(program) if draws_numbers(node.target))
    return any(named_arguments(node).get("train") is not False for node in drawing)
