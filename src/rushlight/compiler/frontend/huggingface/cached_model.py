"""A causal language model whose keys and values persist in buffers."""

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, cache_utils

from rushlight.compiler.frontend.exporting.exporter import summarize
from rushlight.compiler.frontend.huggingface.conv_cache import (
    History,
    StoredConvolutions,
    is_convolutional,
)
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
from rushlight.compiler.ir.graph import CacheRole, Window

REWIND = 256
"""The rows that a window keeps beyond its reach, so that a chat can go back to a shared prefix."""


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
        self._seen = _layers(model, probe)
        self.kv_cache = nn.ModuleList(self.spare_stores(context))
        self._require_agreement(model, probe, expected)
        self.cache_roles = self._find_roles(model, probe[:1])
        self.eval()

    def forward(self, tokens: Tensor, position: int) -> Tensor:
        """Puts the tokens in the cache from `position` on, and scores the one that comes next."""
        torch._check(position >= 0)
        torch._check(position + tokens.shape[0] <= self._context)
        return self.logits(tokens, layers_on(self.kv_cache, position), **self._options)[-1]

    def logits(self, tokens: Tensor, layers: list[Any], **options: object) -> Tensor:
        options |= {self._cache_parameter: cache_utils.Cache(layers=layers), "use_cache": True}
        with keeping_keys_grouped():
            logits: Tensor = self._run_model(input_ids=tokens[None], **options).logits
        return logits[0]

    def spare_stores(self, length: int) -> list[Store | History]:
        return [(History if is_convolutional(x) else Store)(x, length) for x in self._seen]

    def _find_roles(self, model: PreTrainedModel, token: Tensor) -> dict[str, CacheRole]:
        """By the path of each buffer."""
        sliding, roles = self._sliding_reaches(model, token), {}
        for number, store in enumerate(self.kv_cache):
            for name, _ in store.named_buffers():
                reach = store.reaches[name] if isinstance(store, History) else sliding.get(number)
                roles[f"kv_cache.{number}.{name}"] = CacheRole(number, self._window(reach))
        return roles

    def _window(self, reach: int | None) -> Window | None:
        """None unless it is shorter than the context."""
        return Window(reach + REWIND, reach) if reach and reach + REWIND < self._context else None

    def _sliding_reaches(self, model: PreTrainedModel, token: Tensor) -> dict[int, int]:
        """By layer. Attention that a model spells out is left with all its rows."""
        named = {n: getattr(layer, "sliding_window", 0) for n, layer in enumerate(self._seen)}
        reaches = {number: reach for number, reach in named.items() if self._window(reach)}
        is_one_operator = model.config.get_text_config()._attn_implementation == "sdpa"
        holds = reaches and is_one_operator and self._is_masked_beyond(reaches, token)
        return reaches if holds else {}

    def _is_masked_beyond(self, reaches: dict[int, int], token: Tensor) -> bool:
        """A configuration may name a window that the model never applies."""
        position = max(reaches.values())
        stores = self.spare_stores(position + 1)
        before = self.logits(token, layers_on(stores, position))
        for number, reach in reaches.items():
            stores[number].get_buffer("values")[..., : position + 1 - reach, :].fill_(1e4)
        return torch.equal(before, self.logits(token, layers_on(stores, position)))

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


def layers_on(stores: Iterable[nn.Module], position: int) -> list[Any]:
    """The layers of transformers' cache, for one call."""
    return [
        StoredConvolutions(x, position) if isinstance(x, History) else StoredLayer(x, position)
        for x in stores
    ]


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


def _layers(model: PreTrainedModel, tokens: Tensor) -> list[Any]:
    """The layers of the cache that the model makes for itself."""
    try:
        output = model(input_ids=tokens[None], use_cache=True)
    except Exception as error:
        raise UncacheableError(model, f"it fails with a cache. {summarize(error)}") from error
    cache = next((part for part in output.values() if isinstance(part, cache_utils.Cache)), None)
    return plain_layers(model, getattr(cache, "self_attention_cache", cache), also=is_convolutional)
