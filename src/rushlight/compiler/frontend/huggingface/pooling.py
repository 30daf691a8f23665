"""A description of pooling, as a method of the graph."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from rushlight.tasks.pooling import WEIGHT_DTYPE, Layer, Pooling


class Pooler(nn.Module):
    """From states (batch, length, width) and their mask (batch, length), a row for each."""

    def __init__(self, pooling: Pooling, assets: Mapping[str, bytes], width: int) -> None:
        super().__init__()
        self.pooling, self.layers = pooling, nn.Sequential()
        row = torch.zeros(1, width * len(pooling.modes))
        for description in pooling.layers:
            self.layers.append(layer := _layer(description, assets, row.shape[1]))
            row = layer(row)
        if pooling.normalize:
            self.layers.append(_Normalize())

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        positions = (mask != 0).float()
        positions = positions * positions.cumsum(1)
        positions = positions * (positions > self.pooling.skipped_tokens)
        pooled = torch.cat([_pool(mode, states, positions) for mode in self.pooling.modes], 1)
        embedding: Tensor = self.layers(pooled)
        return embedding[:, : self.pooling.width]


def _pool(mode: str, states: Tensor, positions: Tensor) -> Tensor:
    """Positions count from 1, and are 0 for the tokens that are left out."""
    is_pooled = positions > 0
    if mode == "max":
        return torch.where(is_pooled[..., None], states, -torch.inf).amax(1)
    states_pooled = torch.where(is_pooled[..., None], states, 0)
    if mode == "cls":
        return _at(states, is_pooled.float().argmax(1))
    if mode == "lasttoken":
        return _at(states_pooled, positions.argmax(1))
    weights = positions if mode == "weightedmean" else is_pooled.float()
    total = weights.sum(1, keepdim=True).clamp(min=1)
    divisor = total.sqrt() if mode == "mean_sqrt_len_tokens" else total
    return (states_pooled * weights[..., None]).sum(1) / divisor


def _at(states: Tensor, places: Tensor) -> Tensor:
    return states.gather(1, places[:, None, None].expand(-1, 1, states.shape[2]))[:, 0]


class _Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x, dim=1)


class _Dense(nn.Module):
    def __init__(self, layer: Layer, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias="linear.bias" in layer["weights"])
        self.activation = getattr(nn, layer["activation"])()
        self.residual: nn.Module | None = nn.Identity() if layer["is_residual"] else None
        if "residual.weight" in layer["weights"]:
            self.residual = nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.activation(self.linear(x))
        return y if self.residual is None else y + self.residual(x)


def _layer(layer: Layer, assets: Mapping[str, bytes], inputs: int) -> nn.Module:
    if layer["kind"] == "Normalize":
        return _Normalize()
    weights = {
        name: torch.tensor(np.frombuffer(assets[asset], WEIGHT_DTYPE))
        for name, asset in layer["weights"].items()
    }
    module: nn.Module
    if layer["kind"] == "Dense":
        module = _Dense(layer, inputs, len(weights["linear.weight"]) // inputs)
    else:
        module = nn.Sequential()
        module.add_module("norm", nn.LayerNorm(inputs))
    module.load_state_dict({n: weights[n].view_as(x) for n, x in module.state_dict().items()})
    return module


def without_pooling(assets: Mapping[str, bytes]) -> dict[str, bytes]:
    """A file whose graph pools has no use for the description, or for its weights."""
    layers = pooling.layers if (pooling := Pooling.find(assets)) else []
    unused = {Pooling.NAME, *(x for layer in layers for x in layer.get("weights", {}).values())}
    return {name: asset for name, asset in assets.items() if name not in unused}
