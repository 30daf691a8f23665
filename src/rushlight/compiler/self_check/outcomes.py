"""All that a call leaves behind, flattened: its result, its arguments and the state."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from rushlight.compiler.capture import Example
from rushlight.compiler.ir.effects import with_nested, write_targets
from rushlight.compiler.ir.graph import Definition, Method, Value
from rushlight.format import program as file_format
from rushlight.format.program import ProgramFile, Tree, TreeKind
from rushlight.runtime.cpu import host_levels, host_platform
from rushlight.runtime.device_array import DeviceArray
from rushlight.runtime.loader import instantiate

Outcome: TypeAlias = dict[str, Any]
"""By place, such as "output['logits']". A container's own entry says what kind it is."""


def target_run_here(file: ProgramFile) -> str | None:
    """The machine code that this CPU would choose."""
    levels = (lib.levels for lib in file.libraries if lib.platform == host_platform())
    runnable = (level for group in levels for level in group if level in host_levels())
    return next((f"{host_platform()}:{level}" for level in runnable), None)


@dataclass
class Coverage:
    """Which of the backends that a workstation may lack a check has run, and why not the rest."""

    optional: Sequence[str] = ()
    ran: set[str] = field(default_factory=set)
    fallbacks: dict[tuple[str, str], None] = field(default_factory=dict)
    """Each backend and reason, once."""

    def excuses(self, backend: str, reason: str) -> bool:
        if backend in self.optional:
            self.fallbacks[backend, reason] = None
        return backend in self.optional


def run_example(file: ProgramFile, example: Example, coverage: Coverage) -> Outcome:
    runnable = target_run_here(file) is not None
    model = instantiate(file, strict=runnable, excuses=coverage.excuses)
    try:
        arguments = copy.deepcopy(example.arguments)
        method = file.find_method(example.method)
        assert method is not None
        result = model.run(method.name, **_moved_to_device(arguments, method.arguments, method))
        states = model.read_state()
        coverage.ran |= {name.partition(" in ")[0] for name in +model.region_calls}
    finally:
        model.close()
    return _outcome(result, arguments, {n: states[n] for n in example.states_after if n in states})


def _moved_to_device(value: Any, tree: Tree, method: file_format.Method) -> Any:
    if not method.requires_transfers or not tree.children:
        is_wanted = (
            tree.kind is TreeKind.TENSOR and method.signature.inputs[tree.index].is_on_device
        )
        return DeviceArray(value) if is_wanted else value
    if isinstance(value, Mapping):
        pairs = zip(tree.keys, tree.children, strict=True)
        return {key: _moved_to_device(value[key], child, method) for key, child in pairs}
    return [_moved_to_device(*pair, method) for pair in zip(value, tree.children, strict=True)]


def expected_outcome(example: Example) -> Outcome:
    return _outcome(example.result, example.arguments_after, example.states_after)


def _outcome(result: Any, arguments: Mapping[str, Any], states: Mapping[str, Any]) -> Outcome:
    outcome = dict(_flatten("output", result))
    for name, argument in arguments.items():
        outcome.update(_flatten(f"argument {name}", argument))
    return outcome | {f"state {name}": state for name, state in states.items()}


def _flatten(place: str, value: Any) -> Iterator[tuple[str, Any]]:
    children: Iterable[tuple[Any, Any]] = ()
    if isinstance(value, Mapping):
        children, value = value.items(), "a dict"
    elif isinstance(value, list | tuple):
        children, value = enumerate(value), "a list" if isinstance(value, list) else "a tuple"
    yield place, value.numpy() if isinstance(value, DeviceArray) else value
    for key, child in children:
        yield from _flatten(f"{place}[{key!r}]", child)


def reached_from(sources: Iterable[Value], method: Method) -> set[str]:
    """The places of the outcome that depend on any of these values."""
    body = method.body
    reached: set[Definition] = set(sources)
    if not reached:
        return set()
    chains = write_targets(body.nodes)
    for node in body.nodes:
        inside = [out for inner in with_nested(node) if inner is not node for out in inner.outputs]
        if not reached.isdisjoint([*node.reads(), *inside]):
            reached.update([chains[node][0].args[0]] if node in chains else node.defines())

    values = dict(_leaves("output", method.result, body.results))
    for name, tree in zip(method.arguments.keys, method.arguments.children, strict=True):
        values.update(_leaves(f"argument {name}", tree, method.inputs))
    values |= {f"state {s.name}": p for s, p in zip(method.states, body.params, strict=False)}
    return {place for place, value in values.items() if value in reached}


def _leaves(place: str, tree: Tree, values: list[Value]) -> Iterator[tuple[str, Value]]:
    if tree.kind is TreeKind.TENSOR:
        yield place, values[tree.index]
    for position, child in enumerate(tree.children):
        key = tree.keys[position] if tree.kind is TreeKind.DICT else position
        yield from _leaves(f"{place}[{key!r}]", child, values)
