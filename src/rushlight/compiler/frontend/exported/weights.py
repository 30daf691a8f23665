"""Sorts the tensors of all methods into constants and state, each of them stored once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import torch
from torch.export import ExportedProgram

from rushlight.compiler.frontend.exported.deferred_tensor import DeferredTensor, rows_of
from rushlight.compiler.frontend.exported.fx import input_nodes, stored_value, written_in_place
from rushlight.compiler.frontend.exported.tensors import is_blank, to_array
from rushlight.compiler.ir.graph import Constant, State
from rushlight.errors import CompileError
from rushlight.format.dtypes import FLOAT32, Array, raw_bytes

_SAMPLED_ELEMENTS = 16


@dataclass(frozen=True, eq=False)
class _Use:
    """A parameter, buffer or constant that one method reads or writes."""

    program: ExportedProgram
    name: str
    tensor: torch.Tensor
    is_written: bool

    @property
    def place(self) -> Hashable:
        """Equal for tensors that are the same view of the same memory."""
        if isinstance(tensor := self.tensor, DeferredTensor):
            return tensor.place
        return (tensor.data_ptr() or id(tensor), tensor.dtype, tensor.shape, tensor.stride())


class Weights:
    def __init__(self, programs: Sequence[ExportedProgram]) -> None:
        uses = [use for program in programs for use in _uses(program, _written_names(program))]
        self._found: dict[tuple[int, str], Constant | State] = {}
        self._state_names: set[str] = set()
        self._lookalikes: dict[Hashable, list[tuple[ExportedProgram, Constant]]] = defaultdict(list)
        _refuse_overlaps(uses)
        for group in _group(uses):
            is_state = any(use.is_written for use in group)
            found = self._state(group) if is_state else self._constant(group[0])
            self._found |= {(id(use.program), use.name): found for use in group}

    def find(self, program: ExportedProgram, name: str | None) -> Constant | State | None:
        """None if the program does not use the tensor."""
        return self._found.get((id(program), name or ""))

    def states(self, program: ExportedProgram) -> dict[str, State]:
        """By the program's own names for them."""
        return {
            name: found
            for (owner, name), found in self._found.items()
            if owner == id(program) and isinstance(found, State)
        }

    def _state(self, group: list[_Use]) -> State:
        name, copies = group[0].name, 1
        while name in self._state_names:
            copies += 1
            name = f"{group[0].name}_{copies}"
        self._state_names.add(name)
        if is_blank(first := group[0].tensor):  # these take no memory until they are written
            return State(name, np.zeros(first.shape, FLOAT32))
        return State(name, to_array(first))

    def _constant(self, use: _Use) -> Constant:
        """Methods that were loaded from separate files share the weights that are equal."""
        if rows := rows_of(use.tensor):
            return Constant(rows, use.name)
        data = to_array(use.tensor)
        key = (data.dtype, data.shape, data.reshape(-1)[:_SAMPLED_ELEMENTS].tobytes())
        for program, constant in self._lookalikes[key]:
            if program is not use.program and _have_same_bits(constant.data, data):
                return constant
        constant = Constant(data, use.name)
        self._lookalikes[key].append((use.program, constant))
        return constant


def refuse_shared_buffers(program: ExportedProgram) -> None:
    """Explains why a program with in-place operators could not be made functional."""
    _refuse_overlaps(_uses(program, written_in_place(program)))


def _written_names(program: ExportedProgram) -> set[str]:
    return {
        spec.target
        for spec in program.graph_signature.output_specs
        if spec.kind.name in ("BUFFER_MUTATION", "PARAMETER_MUTATION")
    }


def _uses(program: ExportedProgram, written: set[str]) -> list[_Use]:
    return [
        _Use(program, spec.target, tensor, spec.target in written)
        for spec, node in input_nodes(program)
        if spec.target and (node.users or spec.target in written)
        if isinstance(tensor := stored_value(program, spec.target), torch.Tensor)
    ]


def _group(uses: list[_Use]) -> list[list[_Use]]:
    """The uses of each tensor: those of the same memory, and copies of one mutated buffer."""
    by_place: dict[Hashable, list[_Use]] = defaultdict(list)
    for use in uses:
        by_place[use.place].append(use)
    written_names = {use.name for use in uses if use.is_written}
    groups: list[list[_Use]] = []
    for group in by_place.values():
        may_be_copy = any(use.name in written_names for use in group)
        for earlier in groups if may_be_copy else ():
            if _is_copy(group, earlier):
                earlier += group
                break
        else:
            groups.append(group)
    return groups


def _is_copy(group: list[_Use], other: list[_Use]) -> bool:
    a, b = group[0].tensor, other[0].tensor
    return (
        not {use.name for use in group}.isdisjoint(use.name for use in other)
        and {id(use.program) for use in group}.isdisjoint(id(use.program) for use in other)
        and (a.dtype, a.shape) == (b.dtype, b.shape)
        and _have_same_bits(to_array(a), to_array(b))
    )


def _have_same_bits(a: Array, b: Array) -> bool:
    return np.array_equal(raw_bytes(a), raw_bytes(b))


def _refuse_overlaps(uses: list[_Use]) -> None:
    """The graph takes its inputs to be separate, so a write to one would not show in another."""
    sharers: defaultdict[int, list[_Use]] = defaultdict(list)
    for use in uses:
        if not isinstance(use.tensor, DeferredTensor):
            sharers[use.tensor.untyped_storage().data_ptr()].append(use)
    for group in sharers.values():
        for written, other in permutations(group, 2):
            if not written.is_written:
                continue
            is_shared_state = other.program is not written.program and other.place == written.place
            if not is_shared_state and np.shares_memory(_memory(written), _memory(other)):
                raise CompileError(
                    f"{written.name!r} is mutated and shares memory with {other.name!r}. "
                    "Keep one buffer and take views of it in forward, or clone one of the two."
                )


def _memory(use: _Use) -> Array:
    tensor = use.tensor.detach()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
