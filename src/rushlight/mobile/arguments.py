"""Takes a caller's values into a TorchScript method by its declared types, and its results out."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from types import UnionType

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.format.program import ScriptType
from rushlight.mobile.functions import Parameter
from rushlight.mobile.objects import named_tuple
from rushlight.mobile.ops.factories import from_numbers
from rushlight.runtime.tensors import view_as_array

_NUMBERS: dict[str, tuple[type | UnionType, type]] = {
    "bool": (bool | np.bool_, bool),
    "int": (Integral, int),
    "float": (Real, float),
    "str": (str, str),
    "Device": (str, str),
}


def by_parameter(
    method: str,
    parameters: Sequence[Parameter],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> list[object]:
    names = [parameter.name for parameter in parameters]

    def refuse(problem: str) -> InputError:
        return InputError(f"The method {method} takes ({', '.join(names)}), but {problem}.")

    if len(args) > len(names):
        raise refuse(f"it got {len(args)} positional arguments")
    if unexpected := [name for name in kwargs if name not in names[len(args) :]]:
        raise refuse(f"it got {unexpected[0]!r}, which is unknown or already given")
    rest = parameters[len(args) :]
    for parameter in rest:
        may_be_none = parameter.type.name in ("Optional", "None", "NoneType")
        if parameter.name not in kwargs and parameter.default is None and not may_be_none:
            raise refuse(f"{parameter.name!r} is missing")
    return [*args, *(kwargs.get(parameter.name, parameter.default) for parameter in rest)]


class Arguments:
    """The method works on copies of the tensors, so a call that fails has changed none."""

    def __init__(self, parameters: Sequence[Parameter], given: Sequence[object]) -> None:
        self._copies: list[tuple[str, Array, Array]] = []
        self.values = [
            self._take(v, p.type, p.name) for v, p in zip(given, parameters, strict=True)
        ]

    def write_back(self) -> None:
        changed = [entry for entry in self._copies if entry[1].tobytes() != entry[2].tobytes()]
        for label, original, _ in changed:
            if not original.flags.writeable:
                raise InputError(f"The model writes to argument {label}, which is read-only.")
        for _, original, copy in changed:
            original[...] = copy

    def _take(self, value: object, kind: ScriptType, label: str) -> object:
        parts = kind.arguments
        if kind.name in _NUMBERS and isinstance(value, _NUMBERS[kind.name][0]):
            return _NUMBERS[kind.name][1](value)
        if kind.name in ("number", "Scalar") and isinstance(value, int | float):
            return value
        if kind.name in ("Optional", "None", "NoneType") and value is None:
            return None
        if kind.name == "Optional" and parts:
            return self._take(value, parts[0], label)
        if kind.name == "List" and isinstance(value, list | tuple) and parts:
            return [self._take(item, parts[0], f"{label}[{i}]") for i, item in enumerate(value)]
        if kind.name == "Dict" and isinstance(value, Mapping) and len(parts) == 2:
            return {
                self._take(key, parts[0], label): self._take(item, parts[1], f"{label}[{key!r}]")
                for key, item in value.items()
            }
        is_tuple = kind.name == "Tuple" or kind.fields
        if is_tuple and isinstance(value, list | tuple) and len(value) == len(parts):
            items = [self._take(value[i], part, f"{label}[{i}]") for i, part in enumerate(parts)]
            return named_tuple(kind, items)
        if kind.name == "Tensor" and (tensor := self._tensor(value, label)) is not None:
            return tensor
        raise InputError(
            f"Argument {label} is a {type(value).__name__}, but the model takes {kind}."
        )

    def _tensor(self, value: object, label: str) -> Array | None:
        try:
            view = view_as_array(value)
            array = from_numbers(value) if view is None else view
        except Exception:  # each library refuses in its own way
            return None
        if array.dtype.kind not in "biufc":
            return None
        copy = np.array(array, array.dtype.newbyteorder("="), order="C")
        if view is not None and view.dtype.isnative:
            self._copies.append((label, view, copy))
        return copy.view()  # an operator such as unsqueeze_ changes the very object


def detached(result: object) -> object:
    """A copy that shares nothing with the model."""
    if isinstance(result, np.ndarray):
        return result.copy()
    if isinstance(result, dict):
        return {key: detached(item) for key, item in result.items()}
    if isinstance(result, list | tuple):
        return getattr(result, "_make", type(result))(map(detached, result))
    return result
