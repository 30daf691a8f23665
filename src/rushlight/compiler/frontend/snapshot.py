"""Runs a user's module and leaves no trace on it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def preserved(module: torch.nn.Module, written: Iterable[torch.Tensor] = ()) -> Iterator[None]:
    """Restores attributes and buffers on leaving. Parameters are saved only if `written`."""
    containers: list[tuple[Any, Any]] = []
    tensors = {id(tensor): tensor for tensor in written}
    seen: set[int] = set()
    pending: list[Any] = [vars(part) for part in module.modules()]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, dict):
            containers.append((item, dict(item)))
            pending += item.values()
        elif isinstance(item, list | tuple):
            containers += [(item, list(item))] if isinstance(item, list) else []
            pending += item
        elif type(item) is torch.Tensor and item.layout == torch.strided and not item.is_meta:
            tensors[id(item)] = item
    saved = [(tensor, tensor.detach(), tensor.detach().clone()) for tensor in tensors.values()]
    try:
        yield
    finally:
        for container, contents in containers:
            _restore_container(container, contents)
        for tensor, memory, values in saved:
            if not tensor.is_set_to(memory):
                tensor.data = memory
            if not torch.equal(memory, values):
                with torch.inference_mode(memory.is_inference()):
                    memory.copy_(values)


def _restore_container(container: Any, contents: Any) -> None:
    def identities(items: Any) -> list[int]:
        return [id(item) for item in (items.values() if isinstance(items, dict) else items)]

    if identities(container) != identities(contents):
        container.clear()
        (container.update if isinstance(container, dict) else container.extend)(contents)
