"""Turns the states of a sentence's tokens into its embedding, as sentence-transformers does."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict

import numpy as np

from rushlight.errors import FileError
from rushlight.format.dtypes import Array
from rushlight.tasks.assets import Asset

POOLING_MODES = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
WEIGHT_DTYPE = "<f4"

_LAYER_NORM_EPSILON = 1e-5


def _sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "Sigmoid": _sigmoid,
    "SiLU": lambda x: x * _sigmoid(x),
    "GELU": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
}


class Layer(TypedDict):
    kind: Literal["Dense", "LayerNorm", "Normalize"]
    weights: NotRequired[dict[str, str]]
    """The asset that holds each, by its name in the original."""
    activation: NotRequired[str]
    is_residual: NotRequired[bool]


@dataclass(frozen=True)
class Pooling(Asset):
    """Joins the results of the modes end to end, applies the layers, normalises, then cuts."""

    NAME = "pooling.json"
    VERSION = 2

    modes: list[str]
    normalize: bool
    layers: list[Layer] = field(default_factory=list)
    width: int | None = None
    skipped_tokens: int = 0
    """The length of a prompt that the model reads, but that is not pooled."""

    def apply(self, states: Array, mask: Array | None, assets: Mapping[str, bytes]) -> Array:
        """From (batch, length, width) and (batch, length), one row for each sentence."""
        if states.ndim == 4:  # an image's map of features, whose pixels stand for tokens
            states = states.reshape(*states.shape[:2], -1).swapaxes(1, 2)
        if mask is None or mask.shape != states.shape[:2]:
            mask = np.ones(states.shape[:2])
        positions = np.where(mask != 0, (mask != 0).cumsum(axis=1), 0)
        positions[positions <= self.skipped_tokens] = 0
        pooled = np.concatenate([_pool(mode, states, positions) for mode in self.modes], axis=1)
        try:
            for layer in self.layers:
                pooled = _apply_layer(layer, pooled, assets)
        except (KeyError, TypeError, ValueError) as error:
            raise FileError(
                f"The file's {self.NAME} is damaged ({error}). Compile the model again."
            ) from error
        pooled = _normalize(pooled) if self.normalize else pooled
        return np.asarray(pooled[:, : self.width], states.dtype)


def _pool(mode: str, states: Array, positions: Array) -> Array:
    """Positions count from 1, and are 0 for the tokens that are left out."""
    rows, mask = np.arange(len(states)), positions > 0
    if mode == "cls":
        return np.asarray(states[rows, mask.argmax(axis=1)])
    if mode == "max":
        return np.asarray(np.where(mask[..., None], states, -np.inf).max(axis=1))
    states = np.where(mask[..., None], states, 0)
    if mode == "lasttoken":
        return np.asarray(states[rows, positions.argmax(axis=1)])
    weights = positions if mode == "weightedmean" else mask
    total = np.maximum(weights.sum(axis=1, keepdims=True), 1)
    divisor = np.sqrt(total) if mode == "mean_sqrt_len_tokens" else total
    return np.asarray((states * weights[..., None]).sum(axis=1) / divisor)


def _apply_layer(layer: Layer, x: Array, assets: Mapping[str, bytes]) -> Array:
    if layer["kind"] == "Normalize":
        return _normalize(x)
    weights = {
        name: np.frombuffer(assets[asset], WEIGHT_DTYPE) for name, asset in layer["weights"].items()
    }
    if layer["kind"] == "LayerNorm":
        deviation = np.sqrt(x.var(axis=1, keepdims=True) + _LAYER_NORM_EPSILON)
        standard = (x - x.mean(axis=1, keepdims=True)) / deviation
        return np.asarray(standard * weights["norm.weight"] + weights["norm.bias"])

    def project(name: str) -> Array:
        return np.asarray(x.astype(np.float32) @ weights[name].reshape(-1, x.shape[1]).T)

    y = ACTIVATIONS[layer["activation"]](project("linear.weight") + weights.get("linear.bias", 0))
    if not layer["is_residual"]:
        return y
    return np.asarray(y + (project("residual.weight") if "residual.weight" in weights else x))


def _normalize(x: Array) -> Array:
    return np.asarray(x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12))
