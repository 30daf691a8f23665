"""Refuses a module that uses operators which nothing implements, naming all of them at once."""

from collections import defaultdict

from rushlight.compiler.ir.builder import nodes_of
from rushlight.compiler.ir.effects import is_custom
from rushlight.compiler.ir.graph import IF, LOOP, Module
from rushlight.errors import UnsupportedOperatorError
from rushlight.runtime.ops import is_graph_operator

_MOST_PLACES_SHOWN = 5


def require_supported_operators(module: Module) -> None:
    """Every file must run on any machine, so an operator needs its NumPy form in any case."""
    places: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for node in nodes_of(module):
        if not (is_graph_operator(node.op) or node.op in (IF, LOOP) or is_custom(node)):
            places[node.op][str(node.origin) or "an unknown place"] = None
    if not places:
        return
    count = "an operator" if len(places) == 1 else f"{len(places)} operators"
    lines = [f"{module.name} uses {count} that Rushlight does not implement:"]
    for op, origins in places.items():
        lines += [f"  {op}, in {origin}" for origin in list(origins)[:_MOST_PLACES_SHOWN]]
        if len(origins) > _MOST_PLACES_SHOWN:
            lines.append(f"  {op}, in {len(origins) - _MOST_PLACES_SHOWN} more places")
    lines.append(
        "Write these steps with other operators, move them out of the model, or wrap each in a "
        "torch.library custom operator and supply it at run time with rushlight.register_op."
    )
    raise UnsupportedOperatorError("\n".join(lines))
