"""Reading an exported FX graph: its inputs, and its nodes' arguments and origins."""

import operator
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path, PureWindowsPath
from traceback import StackSummary
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from rushlight.compiler.ir.graph import Origin

_FRAME = re.compile(r'File "([^"]+)", line (\d+)[^\n]*(?:\n {4}([^\n]*))?')
_OWN_FOLDER = str(Path(__file__).parents[1])
_TORCH_FOLDER = f"{Path(torch.__file__).parent}{os.sep}"
_TORCH_FILE = re.compile(r"(^|-packages[/\\])torch[/\\]")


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


def owner_of(node: torch.fx.Node) -> tuple[str, str]:
    """The path and the qualified class name of the innermost module that was running."""
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    path, kind = stack[-1] if stack else ("", "")
    if isinstance(kind, type):
        kind = f"{kind.__module__}.{kind.__qualname__}"
    path = re.sub(r"^L\['self'\]\.?|^_empty_nn_module_stack.*", "", path)
    return path, str(kind)


def is_torch_file(path: str) -> bool:
    """The path may come from another machine, by way of a .pt2 file."""
    return path.startswith(_TORCH_FOLDER) or bool(_TORCH_FILE.search(path))


def is_own_file(path: str) -> bool:
    return path.startswith(_OWN_FOLDER)


@contextmanager
def recording_helper_frames() -> Iterator[None]:
    """Has export note the user's functions in each stack trace, and not only `forward` methods."""
    tracer = torch.fx.proxy.TracerBase
    original = getattr(tracer, "_filter_traceback_frames", None)

    def keep(_: Any, stack: StackSummary) -> StackSummary:
        inside = dropwhile(lambda frame: frame.name != "forward", stack)
        return StackSummary.from_list(
            [f for f in inside if f.name == "forward" or not is_torch_file(f.filename)]
        )

    tracer._filter_traceback_frames = keep
    try:
        yield
    finally:
        tracer._filter_traceback_frames = original


def frames_of(trace: str) -> list[tuple[str, int, str]]:
    """The file, line number and text of each frame, outermost first."""
    return [(file, int(line), text) for file, line, text in _FRAME.findall(trace)]


def user_frame(trace: str | None) -> tuple[str, str]:
    """The innermost frame that is not torch's own, as "file.py:line", and that line's text."""
    return _user_frame(trace) if trace else ("", "")


@lru_cache(maxsize=1024)
def _user_frame(trace: str) -> tuple[str, str]:
    frames = [
        frame
        for frame in frames_of(trace)
        if not frame[0].startswith((_OWN_FOLDER, "<eval_", "<string>"))
    ]
    users = [frame for frame in frames if not is_torch_file(frame[0])]
    layers = [frame for frame in frames if "nn" in PureWindowsPath(frame[0]).parts]
    if not users and not layers:
        return "", ""
    file, line, text = (users or layers)[-1]
    return f"{PureWindowsPath(file).name}:{line}", text


def origin_of(node: torch.fx.Node, around: Origin) -> Origin:
    module, source = owner_of(node)[0], user_frame(node.meta.get("stack_trace"))[0]
    return Origin(module or around.module, source or around.source)


def draws_numbers(target: object) -> bool:
    """Attention is tagged as random too, but with dropout it is taken apart before it runs."""
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(target, "tags", ())
    return is_tagged and "attention" not in operator_name(target)
