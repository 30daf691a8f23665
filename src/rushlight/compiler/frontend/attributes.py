"""Plain tensor attributes that a model rebinds. Torch keeps state only in buffers."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch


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


def state_tensor(module: torch.nn.Module, name: str) -> torch.Tensor:
    """What the eager module now holds for the state that its program knows by this name."""
    return operator.attrgetter(name)(module)
