"""Applies axis settings to example inputs, giving torch.export's dynamic_shapes."""

from collections.abc import Mapping

import torch
from torch.export import Dim

from rushlight.compiler.axes import AxisSettings, DynamicAxis
from rushlight.compiler.frontend.exported.resizing import resized
from rushlight.errors import CompileError


def shape_inputs(
    inputs: Mapping[str, object],
    defaults: Mapping[tuple[str, int], DynamicAxis],
    settings: AxisSettings,
) -> tuple[dict[str, object], dict[str, dict[int, Dim] | None] | None]:
    """Examples that fit the settings, and their dynamic shapes, or None if all are fixed.

    A setting holds for every input of the same shape, as a mask must follow its tokens.
    """
    tensors = {name: value for name, value in inputs.items() if isinstance(value, torch.Tensor)}
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    chosen: dict[tuple[str, int], DynamicAxis | int] = {}
    for (name, axis), setting in {**defaults, **settings}.items():
        if name not in shapes:
            raise CompileError(f"There is no input {name!r}. The model has {', '.join(shapes)}.")
        if axis >= len(shapes[name]):
            raise CompileError(f"{name} has the shape {shapes[name]}, and so no axis {axis}.")
        main = next(other for other in shapes if shapes[other] == shapes[name])
        setting = _within(setting, defaults.get((main, axis)))
        chosen |= {(other, axis): setting for other in shapes if shapes[other] == shapes[name]}

    dynamic_shapes: dict[str, dict[int, Dim] | None] = dict.fromkeys(inputs)
    dims: dict[str, tuple[DynamicAxis, Dim, int]] = {}
    for (name, axis), setting in chosen.items():
        if isinstance(setting, int):
            tensors[name] = _with_size(tensors[name], axis, setting)
            continue
        if setting.name not in dims:
            dim = Dim(setting.name, min=setting.low, max=setting.high)
            dims[setting.name] = setting, dim, _example_size(shapes[name][axis], setting)
        first, dim, size = dims[setting.name]
        if first != setting:
            raise CompileError(f"The dimension {setting.name} is given two different ranges.")
        tensors[name] = _with_size(tensors[name], axis, size)
        dynamic_shapes[name] = {**(dynamic_shapes[name] or {}), axis: dim}
    return {**inputs, **tensors}, dynamic_shapes if dims else None


def _within(setting: DynamicAxis | int, default: DynamicAxis | None) -> DynamicAxis | int:
    """Holds a setting to the model's own limit, which is also its bound if it gives none."""
    if default is None or default.high is None:
        return setting
    largest = setting if isinstance(setting, int) else setting.high or setting.low + 1
    if largest > default.high:
        raise CompileError(
            f"This model's {default.name} is at most {default.high}, and cannot reach {largest}."
        )
    if isinstance(setting, int) or setting.high is not None:
        return setting
    return DynamicAxis(setting.name, setting.low, default.high)


def _example_size(size: int, axis: DynamicAxis) -> int:
    size = max(size, axis.low)
    return size if axis.high is None else min(size, axis.high)


def _with_size(x: torch.Tensor, axis: int, size: int) -> torch.Tensor:
    return resized(x, (*x.shape[:axis], size, *x.shape[axis + 1 :]))
