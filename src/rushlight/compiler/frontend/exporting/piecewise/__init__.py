"""Decomposes a graph an operator at a time, where torch would trace all of it again, twice.

Most operators stay as they are, and are only copied. Each other is traced once for each form of
its arguments. That suffices unless a write can be seen elsewhere, a size depends on data, or there
are branches, loops or custom operators. Such a graph is left to torch.
"""

import copy
import operator
from typing import Any

import torch
from torch._ops import OpOverload
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from rushlight.compiler.frontend.decompositions.registry import Decompositions
from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.frontend.exported.fx import operand_of, written_nodes
from rushlight.compiler.frontend.exporting.piecewise.pieces import NotPiecewiseError, Pieces, key_of
from rushlight.compiler.frontend.exporting.repeats.marks import END, READ, REPEAT
from rushlight.compiler.frontend.exporting.tracing import shape_env_of

_ORIGIN = "nn_module_stack", "stack_trace"
_UNDECLARED_VIEWS = torch.ops.aten.dropout.default, torch.ops.aten._unsafe_view.default
_BY_ADDRESS = "aten::as_strided", "aten::_reshape_alias", "aten::resize_", "aten::set_"
"""These can read memory that lies beside their operand, of which a piece knows nothing."""


def decompose_piecewise(program: ExportedProgram, table: Decompositions) -> ExportedProgram | None:
    """None for a graph that needs torch's own way, which also says best what is wrong with one."""
    values = pytree.tree_leaves([node.meta.get("val") for node in program.graph.nodes])
    modes = {x.fake_mode for x in values if isinstance(x, FakeTensor)}
    if len(modes) != 1 or torch.is_autocast_enabled("cpu") or not _is_plain(program):
        return None
    try:
        with Pieces.tracing(table, *modes) as pieces:
            graph = _Rewriter(program.graph, pieces).rewrite()
    except NotPiecewiseError:
        return None
    return _with_graph(program, graph)


def _is_plain(program: ExportedProgram) -> bool:
    stored = *program.state_dict.values(), *program.constants.values()
    return (
        all(spec.kind == OutputKind.USER_OUTPUT for spec in program.graph_signature.output_specs)
        and all(torch.is_tensor(x) and not is_traceable_wrapper_subclass(x) for x in stored)
        and all(node.op != "placeholder" for node in written_nodes(program.graph))
        and all(x.op in ("placeholder", "output") or _is_plain_call(x) for x in program.graph.nodes)
    )


def _is_plain_call(node: Node) -> bool:
    if node.op != "call_function" or node.meta.get("unbacked_bindings"):
        return False
    if isinstance(node.target, OpOverload):
        if node.target.namespace == "aten":
            return not node.target.name().startswith(_BY_ADDRESS)
        return node.target in (READ, END, REPEAT)
    return node.target is operator.getitem or isinstance(node.meta.get("val"), SYMBOLIC)


class _Rewriter:
    def __init__(self, old: Graph, pieces: Pieces) -> None:
        self._old, self._new, self._pieces = old, Graph(), pieces
        self._results: dict[Node, Any] = {}
        """For each old node, a new one, or a list of them."""
        self._sharers: dict[Node, list[Node]] = {}
        """For each new node that makes memory, the old ones whose results lie in that."""
        self._relaid: set[Node] = set()
        """Old nodes whose results now have other strides."""

    def rewrite(self) -> Graph:
        for node in self._old.nodes:
            self._results[node] = result = self._rewrite(node)
            for each in pytree.tree_leaves(result):
                if isinstance(each, Node):
                    self._sharers.setdefault(_maker_of(each), []).append(node)
        self._new.eliminate_dead_code()
        return self._new

    def _rewrite(self, node: Node) -> object:
        result: Any
        if node.target is operator.getitem:
            whole, position = self._results[operand_of(node)], node.args[1]
            if isinstance(whole, Node):
                result = self._new.node_copy(node, self._results.__getitem__)
                result.meta["val"] = whole.meta["val"][position]
            else:
                result = whole[position]
        elif self._stays(node):
            return self._new.node_copy(node, self._results.__getitem__)
        else:
            result = self._decompose(node)
        if key_of(map_arg(result, lambda x: x.meta["val"])) != key_of(node.meta.get("val")):
            self._relaid.add(node)
        return result

    def _stays(self, node: Node) -> bool:
        if not isinstance(node.target, OpOverload):
            return True
        return self._pieces.keeps(node.target) and self._relaid.isdisjoint(node.all_input_nodes)

    def _decompose(self, node: Node) -> object:
        assert isinstance(node.target, OpOverload)
        arguments = map_arg((node.args, node.kwargs), self._results.__getitem__)
        piece, operands = self._pieces.trace(node.target, arguments)
        if not all(self._is_unshared(operands[n], node) for n in piece.written):
            raise NotPiecewiseError
        copies = dict(zip(piece.graph.find_nodes(op="placeholder"), operands, strict=True))
        origin = {key: node.meta[key] for key in _ORIGIN if key in node.meta}
        for part in piece.graph.nodes:
            if part.op == "call_function":
                copies[part] = self._new.node_copy(part, copies.__getitem__)
                copies[part].meta = {"val": part.meta.get("val"), **origin}
        return map_arg(piece.result, copies.__getitem__)

    def _is_unshared(self, target: Node, write: Node) -> bool:
        """Whether all that is to see this write will see it through its result."""
        assert isinstance(write.target, OpOverload)
        maker, schema = _maker_of(target), write.target._schema
        is_first = map_arg(write.args[:1], self._results.__getitem__) == (target,)
        if maker.op == "placeholder" or not (is_first and schema.arguments[0].is_write):
            return False
        readers = {user for sharer in self._sharers[maker] for user in sharer.users}
        return len(schema.returns) == 1 and all(x is write or x in self._results for x in readers)


def _maker_of(node: Node) -> Node:
    """The node whose memory this one's result lies in. Several results count as one."""
    is_view = getattr(node.target, "is_view", False) or node.target in _UNDECLARED_VIEWS
    return _maker_of(operand_of(node)) if is_view or node.target is operator.getitem else node


def _with_graph(program: ExportedProgram, graph: Graph) -> ExportedProgram:
    module = GraphModule(torch.nn.Module(), graph)
    if shape_env := shape_env_of(program):  # which also works sizes out from those of the inputs
        insert_deferred_runtime_asserts(module, shape_env, "exported program", export=True)
    signature, outputs = copy.deepcopy(program.graph_signature), graph.output_node().args[0]
    for spec, output in zip(signature.output_specs, pytree.tree_leaves(outputs), strict=True):
        if isinstance(output, Node):
            spec.arg.name = output.name
    decomposed = copy.copy(program)
    decomposed._graph_module, decomposed._graph_signature = module, signature
    return decomposed
