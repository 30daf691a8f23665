"""Finds a model that was left in training mode."""

import warnings

import torch

from rushlight.compiler.frontend.exported.entry import Entry
from rushlight.compiler.frontend.exported.fx import all_nodes, named_arguments, operator_name
from rushlight.compiler.frontend.exported.origins import origin_of, owner_of, user_frame
from rushlight.compiler.ir.graph import Origin
from rushlight.errors import CompileError, CompileWarning


def check_training_mode(entry: Entry) -> None:
    """Refuses training mode where it changes the graph, and warns of it elsewhere."""
    parts = dict(entry.module.named_modules(remove_duplicate=False)) if entry.module else {}
    for node in all_nodes(entry.program):
        effect = _training_effect(node)
        if effect and _is_left_training(node, parts):
            origin = origin_of(node, Origin())
            raise CompileError(
                f"The model is in training mode: {origin or 'it'} {effect}. "
                f"Call .eval() on it before {'compiling' if parts else 'exporting'}."
            )
    # A traced module's flag chooses nothing, and that of an exported one cannot be changed.
    is_traced = isinstance(entry.module, torch.fx.GraphModule)
    if entry.module is not None and entry.module.training and not is_traced:
        warnings.warn(
            f"{type(entry.module).__name__} is in training mode, and is compiled as it is. "
            "Call .eval() on it first if it behaves differently for inference.",
            CompileWarning,
            stacklevel=5,
        )


def _training_effect(node: torch.fx.Node) -> str | None:
    if not operator_name(node.target).startswith("aten::"):
        return None
    args = named_arguments(node)
    is_training = any(args.get(flag) for flag in ("train", "training", "use_input_stats"))
    if is_training and args.get("running_mean") is not None:
        return "updates its running statistics"
    if args.get("dropout_p") or (is_training and (args.get("p") or args.get("dropout"))):
        return "applies dropout"
    return "draws random slopes" if is_training and "lower" in args else None


def _is_left_training(node: torch.fx.Node, parts: dict[str, torch.nn.Module]) -> bool:
    """As against doing on purpose, in eval mode too, what training does."""
    path, kind = owner_of(node)
    if parts:
        return bool(parts.get(path, parts[""]).training)
    # An exported program has lost its modules' flags, but remembers their classes and lines.
    _, line = user_frame(node.meta.get("stack_trace"))
    return kind.startswith("torch.nn.") or ".training" in line
