"""Guesses which layers do the same, from their structure and settings. Tracing checks the guess."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import TypeAlias

from torch import jit, nn
from torch.ao.quantization import FakeQuantizeBase

from rushlight.compiler.frontend.attributes.ownership import PLAIN

_FEWEST_PARTS = 4
"""A smaller layer is traced as quickly as it is checked."""
_FEWEST_TO_COUNT = 3
_OPAQUE = (FakeQuantizeBase, jit.ScriptModule)
"""The one is decomposed by the values of its own buffers, and the other runs no Python."""

_Settings: TypeAlias = dict[tuple[str, str], object]
"""By the path of a layer's part, and a name."""


def likely_repeats(module: nn.Module) -> dict[nn.Module, Hashable]:
    """The outermost layers that have a like sibling, each with its kind."""
    settings = {child: _settings(child) for child in module.children() if _is_eligible(child)}
    counters = _counters(list(settings.values()))
    kinds = {
        layer: frozenset(item for item in own.items() if item[0] not in counters)
        for layer, own in settings.items()
    }
    sizes = Counter(kinds.values())
    found: dict[nn.Module, Hashable] = {x: kind for x, kind in kinds.items() if sizes[kind] > 1}
    for child in module.children():
        found |= {} if child in found else likely_repeats(child)
    return found


def _is_eligible(layer: nn.Module) -> bool:
    parts = list(layer.modules())
    if len(parts) < _FEWEST_PARTS or any(x.training or isinstance(x, _OPAQUE) for x in parts):
        return False
    return type(layer).forward is not nn.Module.forward and "forward" not in vars(layer)


def _settings(layer: nn.Module) -> _Settings:
    found: _Settings = {}
    for path, part in layer.named_modules():
        found[path, "__class__"] = type(part)
        for name, x in (*part._parameters.items(), *part._buffers.items()):
            found[path, name] = None if x is None else (x.dtype, x.shape, x.requires_grad)
        for name, value in vars(part).items():
            items = value if type(value) is tuple else (value,)
            if all(type(item) in PLAIN for item in items):
                found[path, name] = value
    return found


def _counters(siblings: list[_Settings]) -> set[tuple[str, str]]:
    """Numbers that differ in every layer, as its index does. They seldom change what it does."""
    numbers: defaultdict[tuple[str, str], list[object]] = defaultdict(list)
    for settings in siblings:
        for place, value in settings.items():
            numbers[place] += [value] * isinstance(value, int | float)
    return {at for at, seen in numbers.items() if len(set(seen)) == len(seen) >= _FEWEST_TO_COUNT}
