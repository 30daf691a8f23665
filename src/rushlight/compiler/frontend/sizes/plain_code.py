"""Shows, from its source, that the code behind an exported program takes one path at every size.

A program names the lines that made its nodes. Each function that they lie in must be plain: it
compares nothing, branches only on its module's settings, and calls only PyTorch and submodules.
"""

import ast
import linecache
from collections.abc import Iterator
from pathlib import Path

import torch
from torch.export import ExportedProgram

from rushlight.compiler.frontend.exported.origins import frames_of, is_torch_file

_LIBRARIES = ("torch", "math")
_CALLS_BACK = "utils"
"""The part of torch that runs functions of the model's own, as `checkpoint` does."""
_TRACER_FOLDERS = {"fx", "export", "_export", "_dynamo"}
_PLAIN_SYNTAX = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr, ast.Pass, ast.For, ast.If),
    *(ast.BinOp, ast.UnaryOp, ast.Call, ast.keyword, ast.Starred, ast.Attribute, ast.Subscript),
    *(ast.Name, ast.Constant, ast.Tuple, ast.List, ast.Dict, ast.Slice, ast.IfExp),
    *(ast.expr_context, ast.operator, ast.USub, ast.UAdd, ast.Invert),
)


def is_plain(program: ExportedProgram) -> bool:
    if any(map(_was_added_to_a_graph, program.graph.nodes)):
        return True
    modules = {entry.fqn for entry in program.module_call_graph}
    seen: set[str] = set()
    lines: set[tuple[str, str, int, str]] = set()
    for node in program.graph.nodes:
        if node.op == "get_attr":
            return False  # the bodies of branches and loops have no frames of their own
        if node.op != "call_function" or not isinstance(node.meta.get("val"), torch.Tensor):
            continue
        stack = list((node.meta.get("nn_module_stack") or {}).values())
        paths = [path for path, _ in stack]
        frames = [f for f in frames_of(node.meta.get("stack_trace") or "") if not _is_tracer(f[0])]
        if not paths or len(frames) != len(paths):
            return False  # such as a hook's node
        if any(map(_may_override_a_step, (kind for _, kind in stack), (f[0] for f in frames))):
            return False
        seen.update(paths)
        lines.update((path, *frame) for path, frame in zip(paths, frames, strict=True))
    # A module that left no node may have done something at another size.
    if any(not any(f"{path}.".startswith(f"{name}.") for path in seen) for name in modules - seen):
        return False
    files = {file: _File(file) for _, file, _, _ in lines if not is_torch_file(file)}
    return all(
        files[file].is_plain_at(line, text, _children(path, modules))
        for path, file, line, text in lines
        if file in files
    )


def _was_added_to_a_graph(node: torch.fx.Node) -> bool:
    """By convert_pt2e, so that what was exported was that graph, which has only one path."""
    kinds = [str(kind) for _, kind in (node.meta.get("nn_module_stack") or {}).values()]
    is_in_no_module = len(kinds) == 1 and kinds[0].startswith("torch.export.")
    return is_in_no_module and getattr(node.target, "namespace", None) == "quantized_decomposed"


def _is_tracer(file: str) -> bool:
    return is_torch_file(file) and not _TRACER_FOLDERS.isdisjoint(Path(file).parts[-3:])


def _may_override_a_step(kind: object, file: str) -> bool:
    """A subclass that inherits `forward` from one of PyTorch's layers, as Conv2d's may."""
    is_layer = is_torch_file(file) and Path(file).name != "container.py"
    return is_layer and not str(kind).startswith("torch.")


def _children(path: str, modules: set[str]) -> set[str]:
    prefix = f"{path}." if path else ""
    return {name.removeprefix(prefix) for name in modules if name.startswith(prefix)}


class _File:
    def __init__(self, name: str) -> None:
        is_source = name in linecache.cache or (name.endswith(".py") and Path(name).is_file())
        linecache.checkcache(name)
        self._lines = linecache.getlines(name) if is_source else []
        try:
            nodes = list(ast.walk(ast.parse("".join(self._lines))))
        except (SyntaxError, ValueError):
            nodes = []
        self._functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
        self._libraries = {name for node in nodes for name in _libraries_named_by(node)}

    def is_plain_at(self, line: int, text: str, children: set[str]) -> bool:
        if [each.strip() for each in self._lines[line - 1 : line]] != [text.strip()]:
            return False  # the file is gone, or has changed
        around = [f for f in self._functions if f.lineno <= line <= (f.end_lineno or 0)]
        return bool(around) and _Function(around[-1], self._libraries, children).is_plain()


def _libraries_named_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            source = alias.name if isinstance(node, ast.Import) else node.module or ""
            is_library = source.partition(".")[0] in _LIBRARIES and not getattr(node, "level", 0)
            if is_library and _CALLS_BACK not in f"{source}.{alias.name}":
                yield alias.asname or alias.name.partition(".")[0]


class _Function:
    def __init__(self, function: ast.FunctionDef, libraries: set[str], children: set[str]) -> None:
        self._function, self._libraries, self._children = function, libraries, children
        nodes = list(ast.walk(function))
        stored = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        self._locals = {*stored, *(node.arg for node in nodes if isinstance(node, ast.arg))}
        self._layers = {
            node.target.id
            for node in nodes
            if isinstance(node, ast.For) and isinstance(node.target, ast.Name)
            if self._is_submodule(node.iter) and stored.count(node.target.id) == 1
        }

    def is_plain(self) -> bool:
        return not self._function.decorator_list and all(map(self._is_plain, self._function.body))

    def _is_plain(self, node: ast.AST) -> bool:
        match node:
            case ast.Assert():
                return True
            case ast.If(test) | ast.IfExp(test):
                rest = (child for child in ast.iter_child_nodes(node) if child is not test)
                return _is_setting(test) and all(map(self._is_plain, rest))
            case ast.Attribute(ctx=ast.Store()):
                return False
            case ast.Call(callee) if not self._is_known(callee):
                return False
        return isinstance(node, _PLAIN_SYNTAX) and all(
            map(self._is_plain, ast.iter_child_nodes(node))
        )

    def _is_known(self, callee: ast.expr) -> bool:
        root = _root(callee)
        name = ast.unparse(callee).rpartition(".")[2]
        if root in self._libraries - self._locals:
            works_out_sizes = name.startswith(("sym_", "_"))
            return not works_out_sizes and _CALLS_BACK not in ast.unparse(callee)
        if self._is_submodule(callee) or ast.unparse(callee) in self._layers:
            return True
        is_method = isinstance(callee, ast.Attribute) and ast.unparse(callee.value) != "self"
        return is_method and root in {*self._locals, None} and hasattr(torch.Tensor, name)

    def _is_submodule(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Subscript):
            return self._is_submodule(node.value)
        owner, _, path = ast.unparse(node).partition(".")
        return owner == "self" and path in self._children


def _root(node: ast.expr) -> str | None:
    """The name that a chain of attributes and items starts from."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        return _root(node.value)
    return node.id if isinstance(node, ast.Name) else None


def _is_setting(test: ast.expr) -> bool:
    """Such as `self.shortcut is not None`."""
    return not any(
        isinstance(node, ast.Call) or (isinstance(node, ast.Name) and node.id != "self")
        for node in ast.walk(test)
    )
