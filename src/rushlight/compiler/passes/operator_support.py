"""Refuses a module that uses operators which nothing implements, naming all of them at once."""

import warnings
from collections import defaultdict

from rushlight.compiler.ir.builder import nodes_of
from rushlight.compiler.ir.graph import Module
from rushlight.errors import CompileWarning, UnsupportedOperatorError
from rushlight.format.bytecode import is_built_in
from rushlight.reference.ops import OPERATORS
from rushlight.runtime.custom_ops import find_c_operator, find_custom_op

_MOST_PLACES_SHOWN = 5
_PYTORCH_LIBRARIES = frozenset(
    "torchvision torchaudio torchao torch_nn quantized _quantized quantized_decomposed "
    "onednn mkldnn mkl inductor c10d _c10d_functional".split()
)
"""Their operators are no user's own, so nobody is likely to register one unasked."""


def require_supported_operators(module: Module) -> None:
    """Every file must run on any machine, so an operator needs its NumPy form in any case."""
    places: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for node in nodes_of(module):
        is_registered = find_custom_op(node.op) or find_c_operator(node.op)
        if not (node.op in OPERATORS or node.blocks or is_registered):
            places[node.op][str(node.origin) or "an unknown place"] = None
    if lacking := {op: list(origins) for op, origins in places.items() if not _is_users(op)}:
        raise _refusal(module, lacking)
    for op, origins in places.items():
        warnings.warn(
            f"{module.name} uses the custom operator {op}, in {next(iter(origins))}. Its code is "
            f"not in the file: call rushlight.register_op({op!r}, function) where the model runs.",
            CompileWarning,
            stacklevel=1,
        )


def _is_users(op: str) -> bool:
    return not is_built_in(op) and op.partition("::")[0] not in _PYTORCH_LIBRARIES


def _refusal(module: Module, places: dict[str, list[str]]) -> UnsupportedOperatorError:
    count = "an operator" if len(places) == 1 else f"{len(places)} operators"
    lines = [f"{module.name} uses {count} that Rushlight does not implement:"]
    for op, origins in places.items():
        lines += [f"  {op}, in {origin}" for origin in origins[:_MOST_PLACES_SHOWN]]
        if len(origins) > _MOST_PLACES_SHOWN:
            lines.append(f"  {op}, in {len(origins) - _MOST_PLACES_SHOWN} more places")
    lines.append(
        "Write these steps with other operators, move them out of the model, or wrap each in a "
        "torch.library custom operator and supply it at run time with rushlight.register_op."
    )
    if not all(map(is_built_in, places)):
        lines.append("An operator of another library can be registered as it is, before compiling.")
    return UnsupportedOperatorError("\n".join(lines))
