"""The window functions of signal processing, for any length."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.registry import decomposes


def _window(
    shape: Callable[..., Tensor],
    window_length: int,
    periodic: bool = True,
    *parameters: float,
    dtype: torch.dtype | None = None,
    **named: object,
) -> Tensor:
    """`shape` takes positions from 0 to 1."""
    length = torch.full((), window_length, dtype=torch.float64)
    position = torch.arange(window_length) / (length - int(not periodic)).clamp(min=1)
    coefficients = {name: named[name] for name in ("alpha", "beta") if name in named}
    window = shape(position, *parameters, **coefficients)
    return torch.where(length == 1, 1, window).to(dtype or torch.get_default_dtype())


def _hamming(position: Tensor, alpha: float = 0.54, beta: float = 0.46) -> Tensor:
    return alpha - beta * torch.cos(math.tau * position)


def _blackman(position: Tensor) -> Tensor:
    return _hamming(position, 0.42, 0.5) + 0.08 * torch.cos(2 * math.tau * position)


def _bartlett(position: Tensor) -> Tensor:
    return 1 - (2 * position - 1).abs()


def _kaiser(position: Tensor, beta: float = 12.0) -> Tensor:
    height = (1 - (2 * position - 1) ** 2).clamp(min=0).sqrt()
    return torch.i0(beta * height) / torch.i0(position.new_full((), beta))


WINDOWS = {
    "hann_window": partial(_window, partial(_hamming, alpha=0.5, beta=0.5)),
    "hamming_window": partial(_window, _hamming),
    "blackman_window": partial(_window, _blackman),
    "bartlett_window": partial(_window, _bartlett),
    "kaiser_window": partial(_window, _kaiser),
}
_OVERLOADS = ("default", "periodic", "beta", "periodic_alpha", "periodic_alpha_beta")

for _name, _make in WINDOWS.items():
    if _name != "hann_window":  # PyTorch decomposes it
        decomposes(*(f"{_name}.{overload}" for overload in _OVERLOADS))(_make)
