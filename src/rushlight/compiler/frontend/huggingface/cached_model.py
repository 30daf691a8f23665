"""A causal language model whose keys and values persist in buffers.

The model is handed one of transformers' own caches, with layers that write into those buffers. So
it works out its positions, masks and windows itself, and nothing here knows an architecture.
"""

import inspect
from unittest.mock import patch

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, cache_utils
from transformers.integrations import sdpa_attention

from rushlight.compiler.frontend.exporting.exporter import summarize
from rushlight.errors import CompileError

_CACHE_PARAMETERS = ("cache", "past_key_values")
_PLAIN_LAYERS = ("DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer")
_PROBE_LENGTH = 12
_TOLERANCE = 1e-3


class UncacheableError(CompileError):
    def __init__(self, model: PreTrainedModel, reason: str) -> None:
        super().__init__(
            f"{type(model).__name__} cannot be compiled for generation, because {reason}\n"
            "To compile one pass with no cache, give example inputs with `kwargs` or --input."
        )


class _Store(nn.Module):
    """One layer's keys and values, each (1, heads, context + 1, width).

    With a row to spare no slice is ever the whole, which export would take for a special case.
    """

    def __init__(self, layer: cache_utils.DynamicLayer, context: int) -> None:
        super().__init__()
        for name in ("keys", "values"):
            if (seen := getattr(layer, name)) is not None:
                shape = (*seen.shape[:-2], context + 1, seen.shape[-1])
                self.register_buffer(name, torch.zeros(shape, dtype=seen.dtype))


class _Layer(cache_utils.DynamicLayer):  # type: ignore[misc]
    """A store for the length of one call. It shows only the part that is filled."""

    def __init__(self, store: nn.Module, position: int) -> None:
        super().__init__()
        self._store, self._position = store, position
        self.is_initialized = True

    def update(
        self, keys: Tensor, values: Tensor, *_: object, **__: object
    ) -> tuple[Tensor, Tensor]:
        start, stop = self._position, self._position + keys.shape[-2]
        all_keys, all_values = map(self._store.get_buffer, ("keys", "values"))
        all_keys[..., start:stop, :] = keys
        all_values[..., start:stop, :] = values
        self.keys, self.values = all_keys[..., :stop, :], all_values[..., :stop, :]
        self._position = stop
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self._position


class CachedModel(nn.Module):
    def __init__(self, model: PreTrainedModel, context: int) -> None:
        super().__init__()
        # The model's parts become ours, so that they keep their names in reports and options.
        for name, part in model.named_children():
            self.add_module(name, part)
        self._run_model, self._context = model.forward, context
        parameters = inspect.signature(model.forward).parameters
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._cache_parameter = next((name for name in _CACHE_PARAMETERS if name in parameters), "")
        if not self._cache_parameter:
            raise UncacheableError(model, "it takes no cache of keys and values.")
        probe = _probe_tokens(model, context)
        expected = _run_plainly(model, probe)
        self.kv_cache = nn.ModuleList(_Store(layer, context) for layer in _layers(model, probe))
        self._require_agreement(model, probe, expected)
        self.eval()

    def forward(self, tokens: Tensor, position: int) -> Tensor:
        """Puts the tokens in the cache from `position` on, and scores the one that comes next."""
        torch._check(position >= 0)
        torch._check(position + tokens.shape[0] <= self._context)
        cache = cache_utils.Cache(layers=[_Layer(store, position) for store in self.kv_cache])
        options = {self._cache_parameter: cache, "use_cache": True, **self._options}
        # transformers repeats grouped keys wherever there is a mask, for the sake of CUDA.
        with patch.object(sdpa_attention, "use_gqa_in_sdpa", lambda *_, **__: True, create=True):
            logits: Tensor = self._run_model(input_ids=tokens[None], **options).logits
        return logits[0, -1]

    def _require_agreement(self, model: PreTrainedModel, tokens: Tensor, expected: Tensor) -> None:
        """Feeds the tokens in uneven runs, after a false start that must leave no trace."""
        count = len(tokens)
        stops = sorted({max(count // 3, 1), count // 3 + 1, count - 1, count})
        try:
            self(tokens.flip(0), 0)
            actual = [self(tokens[a:b], a) for a, b in zip([0, *stops], stops, strict=False)]
        except Exception as error:
            reason = f"it needs more of its cache than keys and values. {summarize(error)}"
            raise UncacheableError(model, reason) from error
        wanted = expected[[stop - 1 for stop in stops]]
        bound = _TOLERANCE * float(wanted.detach().nan_to_num(0, 0, 0).abs().max())
        if not torch.allclose(torch.stack(actual), wanted, rtol=0, atol=bound):
            raise UncacheableError(model, "it gives other logits with a cache than without one.")
        for buffer in self.kv_cache.buffers():
            buffer.zero_()


def _probe_tokens(model: PreTrainedModel, context: int) -> Tensor:
    """They avoid the padding token, to which some models give no position."""
    config = model.config.get_text_config()
    tokens: Tensor = (torch.arange(min(_PROBE_LENGTH, context)) * 7 + 5) % config.vocab_size
    padding = getattr(config, "pad_token_id", None)
    if padding is not None:
        tokens = (tokens + (tokens == padding)) % config.vocab_size
    return tokens


def _run_plainly(model: PreTrainedModel, tokens: Tensor) -> Tensor:
    """The logits at each position, with no cache."""
    try:
        logits: Tensor = model(input_ids=tokens[None], use_cache=False).logits
        return logits[0]
    except Exception as error:
        if model.config._attn_implementation == "eager":
            reason = f"it does not run on tokens alone. {summarize(error)}"
            raise UncacheableError(model, reason) from error
    model.set_attn_implementation("eager")  # some settings, such as capped scores, need it
    if model.config._attn_implementation != "eager":
        raise UncacheableError(model, "it does not run on tokens alone.")
    return _run_plainly(model, tokens)


def _layers(model: PreTrainedModel, tokens: Tensor) -> list[cache_utils.DynamicLayer]:
    """The layers of the cache that the model makes for itself."""
    try:
        output = model(input_ids=tokens[None], use_cache=True)
    except Exception as error:
        raise UncacheableError(model, f"it fails with a cache. {summarize(error)}") from error
    cache = next((part for part in output.values() if isinstance(part, cache_utils.Cache)), None)
    layers = list(getattr(getattr(cache, "self_attention_cache", cache), "layers", ()))
    if not layers:
        raise UncacheableError(model, "it keeps no cache of keys and values.")
    if others := {type(layer).__name__ for layer in layers}.difference(_PLAIN_LAYERS):
        raise UncacheableError(
            model, f"it keeps more than keys and values between tokens ({min(others)})."
        )
    return layers
