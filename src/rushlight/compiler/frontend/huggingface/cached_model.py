"""A causal language model whose keys and values persist in buffers."""

import inspect

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, cache_utils

from rushlight.compiler.frontend.exporting.exporter import summarize
from rushlight.compiler.frontend.huggingface.kv_cache import (
    Store,
    StoredLayer,
    UncacheableError,
    cache_parameter,
    keeping_keys_grouped,
    plain_layers,
    probe_tokens,
    require_same_logits,
)


class CachedModel(nn.Module):
    def __init__(self, model: PreTrainedModel, context: int) -> None:
        super().__init__()
        # The model's parts become ours, so that they keep their names in reports and options.
        for name, part in model.named_children():
            self.add_module(name, part)
        self._run_model, self._context = model.forward, context
        parameters = inspect.signature(model.forward).parameters
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._cache_parameter = cache_parameter(model)
        probe = probe_tokens(model, context)
        expected = _run_plainly(model, probe)
        self.kv_cache = nn.ModuleList(Store(layer, context) for layer in _layers(model, probe))
        self._require_agreement(model, probe, expected)
        self.eval()

    def forward(self, tokens: Tensor, position: int) -> Tensor:
        """Puts the tokens in the cache from `position` on, and scores the one that comes next."""
        torch._check(position >= 0)
        torch._check(position + tokens.shape[0] <= self._context)
        cache = cache_utils.Cache(layers=[StoredLayer(store, position) for store in self.kv_cache])
        options = {self._cache_parameter: cache, "use_cache": True, **self._options}
        with keeping_keys_grouped():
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
        require_same_logits(model, torch.stack(actual), expected[[stop - 1 for stop in stops]])
        for buffer in self.kv_cache.buffers():
            buffer.zero_()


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
    return plain_layers(model, getattr(cache, "self_attention_cache", cache))
