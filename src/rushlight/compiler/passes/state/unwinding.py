"""Finds the in-place writes that a functional update amounts to.

`cache[0].index_copy_(1, at, k)` is exported as
`select_scatter(cache, index_put(select(cache, 0), at, k), 0)`. Reading forwards, each of those
values is some view of the cache after some writes. The writes behind the final value are kept.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from rushlight.compiler.ir.effects import TARGET_VIEWS
from rushlight.compiler.ir.graph import Argument, Method, Node, Origin, Value
from rushlight.compiler.ir.operators import Permute, Select, Slice
from rushlight.compiler.ir.symbolic import Shape
from rushlight.compiler.passes.dead_code import sweep

_IN_PLACE_FORM = {
    "aten::index_put": "aten::index_put_",
    "aten::scatter.src": "aten::scatter_.src",
    "aten::scatter.value": "aten::scatter_.value",
    "aten::scatter_add": "aten::scatter_add_",
}
_VIEW_OF_SCATTER = {"aten::select_scatter": Select.op, "aten::slice_scatter": Slice.op}


@dataclass(frozen=True)
class Step:
    """A view, with the arguments that follow its operand."""

    op: str
    args: list[Argument]
    shape: Shape
    axes: tuple[int, ...] = ()
    """Of a permutation."""


Path = tuple[Step, ...]


@dataclass(frozen=True)
class Write:
    """What a stand-in node will do. Its arguments are the old contents, the path's arguments and
    then the in-place operator's own. Its output is the whole tensor's new contents."""

    param: Value
    path: Path

    def as_run(self, stand_in: Node) -> list[Node]:
        """The views that lead to the target, and then the in-place node."""
        views, target = _view_nodes(self.param, self.path, stand_in.origin)
        _, _, *args = stand_in.args
        return [*views, Node(stand_in.op, [target, *args], [], origin=stand_in.origin)]


@dataclass(eq=False)
class _Version:
    """A parameter's contents after the write `node`, or at the start of the call."""

    param: Value
    whole: Value
    previous: _Version | None = None
    path: Path = ()
    node: Node | None = None
    depth: int = 0

    def after(self, path: Path, op: str, args: list[Argument], origin: Origin) -> _Version:
        whole = Value(self.param.dtype, self.param.shape, self.param.name)
        node = Node(op, [self.whole, [step.args for step in path], *args], [whole], origin=origin)
        return _Version(self.param, whole, self, path, node, self.depth + 1)

    def differs_only_within(self, path: Path, older: _Version) -> bool:
        version = self
        while version.previous and version.depth > older.depth:
            if version.path[: len(path)] != path:
                return False
            version = version.previous
        return version is older


@dataclass(frozen=True)
class _Place:
    """A view of one version."""

    version: _Version
    path: Path = ()


def _view_nodes(base: Value, path: Path, origin: Origin) -> tuple[list[Node], Value]:
    nodes = []
    for step in path:
        view = Value(base.dtype, step.shape)
        nodes.append(Node(step.op, [base, *step.args], [view], origin=origin))
        base = view
    return nodes, base


def plan_writes(method: Method, unwind: bool) -> dict[Node, Write]:
    """Replaces the method's updates by stand-in nodes, which leave its graph functional."""
    body = method.body
    updates = {param: final for param, final in method.updates.items() if final is not param}
    method.updates = {}
    if not updates:
        return {}
    starts = {param: _Version(param, param) for param in updates}
    places = {param: _Place(start) for param, start in starts.items()}
    for node in body.nodes if unwind else ():
        if place := _place_of_output(node, places):
            places[node.output] = place

    origins = {output: node.origin for node in body.nodes for output in node.outputs}
    lasts = []
    for param, final in updates.items():
        place = places.get(final)
        if place and place.version.param is param and not place.path:
            lasts.append(place.version)
        else:
            origin = origins.get(final, Origin())
            lasts.append(starts[param].after((), "aten::copy_", [final, False], origin))

    writes: dict[Node, Write] = {}
    for version in lasts:
        while version.node and version.previous:
            writes[version.node] = Write(version.param, version.path)
            version = version.previous
    _read_from_versions(method, places, writes)
    if unwind:
        sweep(body, [version.whole for version in lasts])
    return writes


def _read_from_versions(
    method: Method, places: dict[Value, _Place], writes: dict[Node, Write]
) -> None:
    """Puts each write where its functional form stood, and that form's readers on a view of it."""
    nodes: list[Node] = []
    unplaced = dict.fromkeys(writes)
    replacements: dict[Value, Value] = {}
    for node in method.body.nodes:
        place = places.get(node.outputs[0]) if node.outputs else None
        if place is None or (place.version.node and place.version.node not in writes):
            nodes.append(node)
            continue
        if place.version.node in unplaced:
            del unplaced[place.version.node]
            nodes.append(place.version.node)
        views, replacements[node.output] = _view_nodes(place.version.whole, place.path, node.origin)
        nodes += views
    method.body.nodes = [*nodes, *unplaced]
    method.body.replace(replacements)


def _place_of_output(node: Node, places: dict[Value, _Place]) -> _Place | None:
    base, *args = node.args or [None]
    if not isinstance(base, Value) or base not in places:
        return None
    place = places[base]
    version, path = place.version, place.path
    if node.op in TARGET_VIEWS:
        axes = permute.axes if (permute := Permute.of(node)) else ()
        return _Place(version, _extended(path, base, Step(node.op, args, node.output.shape, axes)))
    if node.op in _IN_PLACE_FORM:
        return _Place(version.after(path, _IN_PLACE_FORM[node.op], args, node.origin), path)
    if node.op != "aten::copy" and node.op not in _VIEW_OF_SCATTER:
        return None
    written, *where = args
    assert isinstance(written, Value)
    view = _VIEW_OF_SCATTER.get(node.op)
    target = _extended(path, base, Step(view, where, written.shape)) if view else path
    source = places.get(written)
    if source and source.path == target and source.version.differs_only_within(target, version):
        return replace(source, path=path)  # The source was updated where it lies.
    return _Place(version.after(target, "aten::copy_", [written, False], node.origin), path)


def _extended(path: Path, base: Value, step: Step) -> Path:
    """The path one view further, less any views that change nothing."""
    if step.op == Slice.op and step.shape == base.shape:
        return path
    are_permutations = path and path[-1].op == step.op == Permute.op
    if are_permutations and [path[-1].axes[axis] for axis in step.axes] == list(range(base.rank)):
        return path[:-1]
    return (*path, step)
