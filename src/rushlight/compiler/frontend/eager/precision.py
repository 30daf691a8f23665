"""The least precise float type in the arithmetic that reaches each value of a graph."""

import operator
from collections.abc import Iterable, Mapping

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from rushlight.compiler.capture import EXACT, TOLERANCES, outcome_of
from rushlight.compiler.frontend.exported.fx import graphs_among, input_nodes, user_inputs
from rushlight.compiler.frontend.exported.tensors import is_inexact
from rushlight.compiler.frontend.exported.trees import fill
from rushlight.compiler.ir.graph import Method

_ONLY_MOVING = ("cat", "clone", "embedding", "gather", "index", "index_select")
_READS_ONLY_A_SHAPE = ("full_like", "empty_like", "rand_like", "randn_like")


class Precisions:
    """Rounding ends at an integer or a bool, which is either right or the result of a tie."""

    def __init__(self, program: ExportedProgram) -> None:
        self._program = program
        self._found: dict[object, str] = {}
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
            self._found.update(carried.items())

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
        return {place: name for place, name in places.items() if name in TOLERANCES}

    def _rounded_in(self, node: object) -> str:
        """A narrow input or weight is exact, until something computes in its type."""
        return self._found.get(node, EXACT)

    def _reaching(self, node: Node) -> str:
        own = _float_types(node)
        if not own and not isinstance(node.meta.get("val"), torch.SymFloat):
            return EXACT
        name, is_view = getattr(node.target, "_opname", ""), getattr(node.target, "is_view", False)
        if is_view or name in _ONLY_MOVING or node.target is operator.getitem:
            own = []
        sources = [] if name in _READS_ONLY_A_SHAPE else node.all_input_nodes
        for graph in graphs_among(sources, self._program.graph_module):
            inner = (x for x in graph.modules() if isinstance(x, GraphModule))
            own += [name for x in inner for each in x.graph.nodes for name in _float_types(each)]
        return _least_precise([*own, *map(self._rounded_in, sources)])


def _float_types(node: Node) -> list[str]:
    floats = filter(is_inexact, pytree.tree_leaves(node.meta.get("val")))
    return [torch.finfo(x.dtype).dtype for x in floats]


def _least_precise(names: Iterable[str]) -> str:
    return max(TOLERANCES.keys() & names, key=TOLERANCES.__getitem__, default=EXACT)
