"""What a user's module held at one moment: to find what a call changed, and to leave no trace."""

import array
import copy
import inspect
import operator
import pickle
import random
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
import torch

from rushlight.compiler.frontend.attributes.ownership import (
    CONTAINERS,
    MISSING,
    PLAIN,
    Slot,
    namespaces_of,
    parts_of,
    slots_in,
)
from rushlight.compiler.frontend.exported.tensors import is_blank
from rushlight.compiler.ir.literals import literal_key

_ARRAYS = (np.ndarray, bytearray, array.array)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_INERT = frozenset({*PLAIN, *CONTAINERS, OrderedDict})
_Key = TypeVar("_Key")


class Snapshot:
    """It reads no tensor's values, and so may be taken within a trace."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.owners: set[int] = set()
        self._namespaces = {
            space: dict(space.values) for space in namespaces_of(module, self.owners)
        }
        slots = (slot for space in self._namespaces for slot in slots_in(space))
        self.parts = {slot: parts_of(slot.get(), but=PLAIN) for slot in slots}
        """Not the plain values within containers, of which a vocabulary has very many."""
        held = {id(part): part for parts in self.parts.values() for _, part in parts}
        self.tensors = [part for part in held.values() if isinstance(part, torch.Tensor)]
        self._contents = {key: contents_of(part) for key, part in held.items()}
        self._copies = {key: (x, kept) for key, x in held.items() if (kept := _copy(x)) is not None}

    def tensor_paths(self) -> dict[int, str]:
        """By each tensor's identity, the shortest."""
        return {
            id(part): slot.path + place
            for slot, parts in reversed(self.parts.items())
            for place, part in parts
            if isinstance(part, torch.Tensor)
        }

    def changed(self) -> list[Slot]:
        slots = {**self.parts, **{s: None for space in self._namespaces for s in slots_in(space)}}
        return [slot for slot in slots if not self._is_as_it_was(slot)]

    def _is_as_it_was(self, slot: Slot) -> bool:
        parts = [part for _, part in self.parts.get(slot, [("", MISSING)])]
        before, now = parts[0], slot.get()
        is_equal = type(now) in PLAIN and literal_key(before) == literal_key(now)
        return is_equal or (before is now and not any(map(self._has_changed_within, parts)))

    def _has_changed_within(self, part: object) -> bool:
        if isinstance(part, CONTAINERS) and id(part) in self._copies:
            return not _hold_the_same(*self._copies[id(part)])
        return self._contents.get(id(part)) != contents_of(part)

    def restore(self, sparing: Iterable[Slot] = ()) -> None:
        spared = {slot: slot.get() for slot in sparing}
        within = {id(part) for value in spared.values() for _, part in parts_of(value, but=PLAIN)}
        for space, values in self._namespaces.items():
            if not _hold_the_same(space.values, values):
                _restore_mapping(space.values, values)
        for slot, value in spared.items():
            slot.set(value)
        for key, (part, kept) in self._copies.items():
            if key not in within and self._has_changed_within(part):
                _restore_contents(part, kept)


def contents_of(part: object) -> bytes | str | None:
    """For an object that changes with no attribute to show for it."""
    if type(part) in _INERT:
        return None
    if isinstance(part, _ARRAYS):
        return np.asarray(part).tobytes() if _is_writable(part) else None
    if inspect.isgenerator(part):
        return repr(part.gi_frame and (part.gi_frame.f_lasti, part.gi_frame.f_locals))
    if isinstance(part, (*_GENERATORS, Iterator)):
        with suppress(Exception):
            return pickle.dumps(part)
        return repr(part)
    return None


def _is_writable(part: object) -> bool:
    return not isinstance(part, np.ndarray) or part.flags.writeable


def _copy(part: object) -> object:
    """None for what does not change, or cannot be put back."""
    if isinstance(part, CONTAINERS):
        return None if isinstance(part, tuple) else (dict if isinstance(part, dict) else list)(part)
    if isinstance(part, _GENERATORS) and not isinstance(part, random.SystemRandom):
        return copy.deepcopy(part)
    return copy.copy(part) if isinstance(part, _ARRAYS) and _is_writable(part) else None


def _hold_the_same(container: Any, kept: Any) -> bool:
    if not kept:  # as most of a module's hooks are
        return not len(container)
    if len(container) != len(kept) or not all(map(operator.is_, container, kept)):
        return False
    return not isinstance(kept, dict) or all(map(operator.is_, container.values(), kept.values()))


def _restore_mapping(mapping: MutableMapping[_Key, object], values: dict[_Key, object]) -> None:
    if list(map(id, mapping)) != list(map(id, values)):
        for key in list(mapping):
            del mapping[key]
    for key, value in values.items():
        if key not in mapping or mapping[key] is not value:
            mapping[key] = value


def _restore_contents(part: Any, kept: Any) -> None:
    if isinstance(part, dict):
        _restore_mapping(part, kept)
    elif isinstance(part, list | deque | set):
        part.clear()
        (part.update if isinstance(part, set) else part.extend)(kept)
    elif isinstance(part, np.random.Generator):
        part.bit_generator.state = kept.bit_generator.state
    elif isinstance(part, np.random.RandomState):
        part.set_state(kept.get_state())
    elif isinstance(part, random.Random):
        part.setstate(kept.getstate())
    else:
        part[... if isinstance(part, np.ndarray) else slice(None)] = kept


class Checkpoint:
    """Puts back all that a module owns. Parameters' values are saved only if `written`."""

    def __init__(self, module: torch.nn.Module, written: Iterable[torch.Tensor] = ()) -> None:
        self.snapshot = Snapshot(module)
        held = self.snapshot.tensors
        plain = (x for x in held if type(x) is torch.Tensor and x.layout == torch.strided)
        tensors = {id(tensor): tensor for tensor in (*written, *plain) if not tensor.is_meta}
        self._saved = [(x, x.detach(), _values_of(x.detach())) for x in tensors.values()]

    def restore(self) -> None:
        self.snapshot.restore()
        for tensor, memory, values in self._saved:
            if not tensor.is_set_to(memory):
                tensor.data = memory
            with torch.inference_mode(memory.is_inference()):
                if values is None and not is_blank(memory):
                    memory.zero_()
                elif values is not None and not torch.equal(memory, values):
                    memory.copy_(values)


def _values_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """An empty cache may be very large, and None stands for all its zeros."""
    return None if is_blank(tensor) else tensor.clone()


@contextmanager
def preserved(module: torch.nn.Module, written: Iterable[torch.Tensor] = ()) -> Iterator[Snapshot]:
    checkpoint = Checkpoint(module, written)
    try:
        yield checkpoint.snapshot
    finally:
        checkpoint.restore()
