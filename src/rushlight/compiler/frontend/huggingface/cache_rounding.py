"""Measures, in eager PyTorch, what a narrower cache would cost a language model."""

from collections.abc import Collection, Mapping
from functools import cached_property

import torch
from torch import Tensor

from rushlight.compiler.frontend.huggingface.cached_model import CachedModel, layers_on
from rushlight.compiler.frontend.huggingface.kv_cache import Store, StoredLayer


def _in_bytes(x: Tensor) -> Tensor:
    step = x.abs().amax(-1, keepdim=True).clamp(min=1e-30) / 127
    return (x / step).round() * step


_ROUNDINGS = {"float16": lambda x: x.half().to(x.dtype), "int8": _in_bytes}


class _RoundingLayer(StoredLayer):
    def __init__(self, store: Store, form: str | None) -> None:
        super().__init__(store, 0)
        self._form = form

    def update(
        self, keys: Tensor, values: Tensor, *_: object, **__: object
    ) -> tuple[Tensor, Tensor]:
        if self._form:
            keys, values = map(_ROUNDINGS[self._form], (keys, values))
        return super().update(keys, values)


class CacheRounding:
    """A `CacheOracle`. It runs nothing until it is asked."""

    def __init__(self, module: CachedModel, tokens: Tensor) -> None:
        self._module, self.tokens = module, tokens.tolist()

    @property
    def peaks(self) -> Mapping[int, float]:
        return self._exact[1]

    def loss(self, form: str, layers: Collection[int]) -> float:
        exact, (rounded, _) = self._exact[0], self._run(dict.fromkeys(layers, form))
        return float((rounded - exact).norm() / exact.norm().clamp(min=1e-30))

    @cached_property
    def _exact(self) -> tuple[Tensor, dict[int, float]]:
        return self._run({})

    def _run(self, forms: Mapping[int, str]) -> tuple[Tensor, dict[int, float]]:
        """Each token's logits, less their mean, which no draw depends on; and each layer's peak."""
        stores = self._module.spare_stores(len(self.tokens))
        layers = layers_on(stores, 0)
        attended = {n: x for n, x in enumerate(stores) if isinstance(x, Store) and [*x.buffers()]}
        for number, store in attended.items():
            layers[number] = _RoundingLayer(store, forms.get(number))
        with torch.inference_mode(False), torch.no_grad():
            logits = self._module.logits(torch.tensor(self.tokens), layers)
        logits = logits[:, logits.isfinite().all(0)]
        peaks = {n: max(float(x.abs().max()) for x in own.buffers()) for n, own in attended.items()}
        return logits - logits.mean(-1, keepdim=True), peaks
