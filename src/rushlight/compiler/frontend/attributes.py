"""Plain tensor attributes that a model changes. Torch keeps state only in buffers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from rushlight.compiler.frontend.fx import written_in_place


@contextmanager
def watching_assignments(module: torch.nn.Module) -> Iterator[set[str]]:
    """Collects the attributes that a call rebinds to a tensor of the same shape and dtype."""
    before: dict[str, torch.Tensor] = {}
    assigned: set[str] = set()

    def attributes() -> dict[str, torch.Tensor]:
        return {
            f"{path}.{name}".removeprefix("."): value
            for path, part in module.named_modules()
            for name, value in vars(part).items()
            if isinstance(value, torch.Tensor)
        }

    def describe(tensor: torch.Tensor) -> str:
        return f"{tensor.dtype}{tensor.shape}"  # comparing symbolic sizes would add guards

    def compare(*_: Any) -> None:
        for name, value in attributes().items():
            was = before.get(name, value)
            if was is not value and describe(was) == describe(value):
                assigned.add(name)

    with (
        module.register_forward_pre_hook(lambda *_: before.update(attributes())),
        module.register_forward_hook(compare),
    ):
        yield assigned


def register_as_buffers(module: torch.nn.Module, names: Iterable[str]) -> None:
    for name in names:
        path, _, attribute = name.rpartition(".")
        owner = module.get_submodule(path)
        owner.register_buffer(attribute, vars(owner).pop(attribute))


@contextmanager
def written_constants_as_buffers(program: ExportedProgram) -> Iterator[None]:
    """Decomposing refuses a constant that is written in place, but takes such a buffer."""
    written = written_in_place(program)
    specs = [
        spec
        for spec in program.graph_signature.input_specs
        if spec.kind == InputKind.CONSTANT_TENSOR and spec.target in written
    ]
    for spec in specs:
        spec.kind, spec.persistent = InputKind.BUFFER, False
    try:
        yield
    finally:
        for spec in specs:
            spec.kind, spec.persistent = InputKind.CONSTANT_TENSOR, None
