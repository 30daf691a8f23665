"""The least precise float type in the arithmetic that reaches each value of a graph."""

import operator
from collections.abc import Iterable, Mapping

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from rushlight.compiler.capture import outcome_of
from rushlight.compiler.frontend.exported.fx import input_nodes, user_inputs
from rushlight.compiler.frontend.exported.trees import fill
from rushlight.compiler.ir.graph import Method

_LEAST_PRECISE_FIRST = ("bfloat16", "float16", "float32", "float64")
_ONLY_MOVING = ("cat", "clone", "embedding", "gather", "index", "index_select")
_READS_ONLY_A_SHAPE = ("full_like", "empty_like", "rand_like", "randn_like")


class Precisions:
    """Rounding ends at an integer or a bool, which is either right or the result of a tie."""

    def __init__(self, program: ExportedProgram) -> None:
        self._program = program
        self._found: dict[Node, str] = {}
        specs, results = program.graph_signature.output_specs, program.graph.output_node().args[0]
        self._results = list(zip(specs, results, strict=True))
        self._written = {spec.target: node for spec, node in self._results if spec.target}
        states = {
            n: self._written[s.target] for s, n in input_nodes(program) if s.target in self._written
        }
        while True:  # What one call writes, the next one reads.
            for node in program.graph.nodes:
                if node.op == "call_function":
                    self._found[node] = self._reaching(node)
            carried = {param: self._rounded_in(final) for param, final in states.items()}
            if all(self._rounded_in(param) == precision for param, precision in carried.items()):
                break
            self._found |= carried

    def of(self, node: object) -> str:
        """As a result, whose own type counts too."""
        own = _float_types(node) if isinstance(node, Node) else []
        return _least_precise([self._rounded_in(node), *own])

    def by_place(self, method: Method, states: Mapping[str, str]) -> dict[str, str]:
        """`states` has the path in the program of each state tensor, by its name."""
        results = (self.of(x) for spec, x in self._results if spec.kind == OutputKind.USER_OUTPUT)
        arguments = (self.of(self._written.get(node.name)) for node in user_inputs(self._program))
        finals = {name: self.of(self._written.get(path)) for name, path in states.items()}
        places = outcome_of(fill(method.result, results), fill(method.arguments, arguments), finals)
        return {place: name for place, name in places.items() if name in _LEAST_PRECISE_FIRST}

    def _rounded_in(self, node: object) -> str:
        """A narrow input or weight is exact, until something computes in its type."""
        return self._found.get(node, _LEAST_PRECISE_FIRST[-1])

    def _reaching(self, node: Node) -> str:
        own = _float_types(node)
        if not own and not isinstance(node.meta.get("val"), torch.SymFloat):
            return _LEAST_PRECISE_FIRST[-1]
        name, is_view = getattr(node.target, "_opname", ""), getattr(node.target, "is_view", False)
        if is_view or name in _ONLY_MOVING or node.target is operator.getitem:
            own = []
        sources = node.all_input_nodes
        if name in _READS_ONLY_A_SHAPE:
            sources = []
        for source in sources:
            if source.op == "get_attr":
                own += _float_types_inside(
                    operator.attrgetter(source.target)(node.graph.owning_module)
                )
        return _least_precise([*own, *map(self._rounded_in, sources)])


def _float_types(node: Node) -> list[str]:
    tensors = (x for x in pytree.tree_leaves(node.meta.get("val")) if isinstance(x, torch.Tensor))
    floats = (x.dtype for x in tensors if x.is_floating_point() or x.is_complex())
    return [torch.finfo(dtype).dtype for dtype in floats]


def _float_types_inside(branch: object) -> list[str]:
    graphs = branch.modules() if isinstance(branch, GraphModule) else ()
    nodes = (node for x in graphs if isinstance(x, GraphModule) for node in x.graph.nodes)
    return [name for node in nodes for name in _float_types(node)]


def _least_precise(names: Iterable[str]) -> str:
    found = set(names)
    return next((x for x in _LEAST_PRECISE_FIRST if x in found), _LEAST_PRECISE_FIRST[-1])
