"""Runs a graph and its source side by side, and leaves no trace of either."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.attributes.carrying import state_tensor
from rushlight.compiler.frontend.attributes.snapshot import Checkpoint
from rushlight.compiler.frontend.exported.entry import Entry
from rushlight.compiler.frontend.exported.fx import stored_value, user_inputs


class Runs:
    """Each takes flat inputs, and gives the results and then the tensors that the call writes."""

    def __init__(self, entry: Entry, program: ExportedProgram, *, repeats: bool) -> None:
        """A state that starts at zero hides much in the first call, so `repeats` makes a second."""
        self._entry, self._program = entry, program
        written = [spec for spec in program.graph_signature.output_specs if spec.target is not None]
        self._states = [s.target for s in written if s.kind != OutputKind.USER_INPUT_MUTATION]
        targets = {s.target for s in written if s.kind == OutputKind.USER_INPUT_MUTATION}
        self._written = [i for i, node in enumerate(user_inputs(program)) if node.name in targets]
        self._calls = range(2 if repeats and self._states else 1)

    def source(self, leaves: list[object]) -> list[object]:
        """The eager module, or else the program as it was exported."""
        module, example = self._entry.module, self._entry.example
        if module is None or example is None:
            return self.exported(leaves)
        checkpoint, results = self._checkpoint, []
        try:
            for _ in self._calls:
                call = example.with_leaves(given := _cloned(leaves))
                returned = pytree.tree_leaves(module(*call.args, **call.kwargs))
                states = (state_tensor(module, name) for name in self._states)
                results += _cloned([*returned, *states, *(given[i] for i in self._written)])
        finally:
            checkpoint.restore()
        return results

    def exported(self, leaves: list[object]) -> list[object]:
        return self._graph(self._entry.program, leaves)

    def decomposed(self, leaves: list[object]) -> list[object]:
        return self._graph(self._program, leaves)

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        assert self._entry.module is not None
        states = [stored_value(self._program, name) for name in self._states]
        return Checkpoint(self._entry.module, states)

    def _graph(self, program: ExportedProgram, leaves: list[object]) -> list[object]:
        """A graph either writes to its inputs, or is functional and returns their new values."""
        copied = list if program is self._program else _cloned
        first = copied([stored_value(self._program, name) for name in self._states])
        states = dict(zip(self._states, first, strict=True))
        names, results = [node.name for node in user_inputs(program)], []
        for _ in self._calls:
            given = dict(zip(names, _cloned(leaves), strict=True))
            inputs = graph_inputs(program, given.values(), states)
            specs, returned = program.graph_signature.output_specs, []
            for spec, output in zip(specs, program.graph_module(*inputs), strict=True):
                if spec.kind == OutputKind.USER_OUTPUT:
                    returned.append(output)
                elif spec.target is not None:
                    is_input = spec.kind == OutputKind.USER_INPUT_MUTATION
                    (given if is_input else states)[spec.target] = output
            written = (given[names[i]] for i in self._written)
            results += copied([*returned, *states.values(), *written])
        return results


def graph_inputs(
    program: ExportedProgram, leaves: Iterable[object], states: Mapping[str, object]
) -> Iterator[object]:
    """The flat inputs among the stored tensors, for some of which `states` has newer values."""
    given = iter(leaves)
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT:
            yield next(given)
        elif spec.target:
            yield (
                states[spec.target] if spec.target in states else stored_value(program, spec.target)
            )
        else:
            yield torch.empty(0)  # a token that orders effects


def _cloned(leaves: list[object]) -> list[object]:
    return [leaf.clone() if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
