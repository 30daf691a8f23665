"""Copies what a TorchScript module holds, keeping which of its values share memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rushlight.format.alignment import address_of
from rushlight.format.dtypes import Array
from rushlight.format.program import ProgramFile
from rushlight.mobile.objects import ScriptObject

Convert: TypeAlias = Callable[[object], object]


class ModuleState(NamedTuple):
    """A traced program holds tensors as constants, and may write to them."""

    module: ScriptObject
    program: ProgramFile

    def mapped(self, convert: Convert) -> "ModuleState":
        memo: dict[int, object] = {}
        functions = [
            replace(function, constants=map_leaves(function.constants, convert, memo))
            for function in self.program.functions
        ]
        program = replace(self.program, functions=tuple(functions))
        return ModuleState(map_leaves(self.module, convert, memo), program)

    def copy(self) -> "ModuleState":
        storages: dict[int, Array] = {}

        def copy_tensor(leaf: object) -> object:
            if not isinstance(leaf, np.ndarray):
                return leaf
            whole = storage_of(leaf)
            if not (whole.flags.c_contiguous and leaf.size):
                return leaf.copy()
            if id(whole) not in storages:
                storages[id(whole)] = whole.copy()
            offset = address_of(leaf) - address_of(whole)
            return np.ndarray(leaf.shape, leaf.dtype, storages[id(whole)], offset, leaf.strides)

        return self.mapped(copy_tensor)


def storage_of(tensor: Array) -> Array:
    """The whole array that it is a view of. as_strided puts another object between the two."""
    owner = tensor.base
    while owner is not None:
        tensor = owner if isinstance(owner, np.ndarray) else tensor
        owner = getattr(owner, "base", None)
    return tensor


def map_leaves(value: object, convert: Convert, memo: dict[int, object]) -> Any:
    """Rebuilds the containers and objects round converted leaves. What was shared stays shared."""
    if id(value) in memo:
        return memo[id(value)]
    made: object
    if isinstance(value, ScriptObject):
        made = memo[id(value)] = replace(value)
        made.slots = map_leaves(value.slots, convert, memo)
    elif isinstance(value, dict):
        made = {key: map_leaves(item, convert, memo) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        items = [map_leaves(item, convert, memo) for item in value]
        made = getattr(value, "_make", type(value))(items)
    else:
        made = convert(value)
    memo[id(value)] = made
    return made
