"""Keys and values that persist in buffers, behind transformers' own cache interface.

A model is handed a cache whose layers write into those buffers. So it works out its positions,
masks and windows itself, and nothing here knows an architecture.
"""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest.mock import patch

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, cache_utils
from transformers.integrations import sdpa_attention

from rushlight.errors import CompileError

_CACHE_PARAMETERS = ("cache", "past_key_values")
_PLAIN_LAYERS = ("DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer")
_PROBE_LENGTH = 12
_TOLERANCE = 1e-3


class UncacheableError(CompileError):
    def __init__(self, model: PreTrainedModel, reason: str) -> None:
        self.reason = f"{type(model).__name__} cannot be compiled for generation, because {reason}"
        super().__init__(
            f"{self.reason}\n"
            "To compile one pass with no cache, give example inputs with `kwargs` or --input."
        )


class Store(nn.Module):
    """One layer's keys and values, each (beams, heads, length, width).

    With a place to spare no slice is ever the whole, which export would take for a special case.
    """

    def __init__(self, layer: cache_utils.DynamicLayer, length: int, beams: int = 1) -> None:
        super().__init__()
        for name in ("keys", "values"):
            if (seen := getattr(layer, name)) is not None:
                shape = (beams + (beams > 1), *seen.shape[1:-2], length + 1, seen.shape[-1])
                self.register_buffer(name, torch.zeros(shape, dtype=seen.dtype))


class StoredLayer(cache_utils.DynamicLayer):  # type: ignore[misc]
    """A store for the length of one call. It shows only the part that is filled."""

    def __init__(self, store: nn.Module, position: int) -> None:
        super().__init__()
        self._store, self._position = store, position
        self.is_initialized = True

    def update(
        self, keys: Tensor, values: Tensor, *_: object, **__: object
    ) -> tuple[Tensor, Tensor]:
        start, stop = self._position, self._position + keys.shape[-2]
        self.keys, self.values = (
            _append(self._store.get_buffer(name), new, start, stop)
            for name, new in (("keys", keys), ("values", values))
        )
        self._position = stop
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self._position


def _append(buffer: Tensor, new: Tensor, start: int, stop: int) -> Tensor:
    beams = slice(new.shape[0] if len(buffer) > 1 else None)
    buffer[beams, ..., start:stop, :] = new
    return buffer[beams, ..., :stop, :]


def cache_parameter(model: PreTrainedModel) -> str:
    parameters = inspect.signature(model.forward).parameters
    if not (found := [name for name in _CACHE_PARAMETERS if name in parameters]):
        raise UncacheableError(model, "it takes no cache of keys and values.")
    return found[0]


def plain_layers(
    model: PreTrainedModel, cache: object, also: Callable[[object], bool] = lambda _: False
) -> list[cache_utils.DynamicLayer]:
    """Those of a cache that the model made for itself."""
    layers = list(getattr(cache, "layers", ()))
    if not layers:
        raise UncacheableError(model, "it keeps no cache of keys and values.")
    if others := {type(x).__name__ for x in layers if not also(x)}.difference(_PLAIN_LAYERS):
        raise UncacheableError(
            model, f"it keeps more than keys and values between tokens ({min(others)})."
        )
    return layers


def keeping_keys_grouped() -> AbstractContextManager[object]:
    """transformers repeats grouped keys wherever there is a mask, for the sake of CUDA."""
    return patch.object(sdpa_attention, "use_gqa_in_sdpa", lambda *_, **__: True, create=True)


def probe_tokens(model: PreTrainedModel, context: int) -> Tensor:
    """They avoid the padding token, to which some models give no position."""
    config = model.config.get_text_config()
    tokens: Tensor = (torch.arange(min(_PROBE_LENGTH, context)) * 7 + 5) % config.vocab_size
    padding = getattr(config, "pad_token_id", None)
    if padding is not None:
        tokens = (tokens + (tokens == padding)) % config.vocab_size
    return tokens


def require_same_logits(model: PreTrainedModel, cached: Tensor, plain: Tensor) -> None:
    bound = _TOLERANCE * float(plain.detach().nan_to_num(0, 0, 0).abs().max())
    if not torch.allclose(cached, plain, rtol=0, atol=bound):
        raise UncacheableError(model, "it gives other logits with a cache than without one.")
