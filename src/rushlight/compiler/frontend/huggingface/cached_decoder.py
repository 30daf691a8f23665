"""The decoder of a model with an encoder, as methods whose caches are state.

attend(states)                           keeps the encoder's keys and values, once for all beams
decode(tokens, position, source_length)  takes one token for each beam, and scores the next
fork(source, target, start, stop)        copies part of one beam's cache to another's
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel, cache_utils
from transformers.modeling_outputs import BaseModelOutput

from rushlight.compiler.frontend.exported.entry import Call, Entry
from rushlight.compiler.frontend.exporting.exporter import export, summarize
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
from rushlight.tasks.generation.recipe import ATTEND, DECODE, FORK

_PROBE_STEPS = 3


@dataclass(frozen=True)
class Room:
    """What the caches can hold."""

    context: int
    beams: int = 1
    longest_source: int | None = None
    """None if the encoder always gives as many states as the example has."""


class CachedDecoder:
    """`states` are an example of what the encoder gives, of shape (1, length, width)."""

    def __init__(self, model: PreTrainedModel, states: Tensor, room: Room) -> None:
        self._states, self._room = states.detach(), room
        self._tokens = probe_tokens(model, room.context)
        caches = _Caches(model, self._tokens[:1], self._states, room)
        self._attend, self._decode = _Attend(model, caches), _Decode(model, caches)
        self._fork = _Fork(caches)
        self._require_agreement(model)
        for buffer in caches.buffers():
            buffer.zero_()

    def export(self) -> list[Entry]:
        room, source_length = self._room, self._states.shape[1]
        beams = {0: Dim("beams", min=1, max=room.beams)} if room.beams > 1 else None
        most = room.longest_source
        source = {1: Dim("source_length", min=1, max=most)} if most else None
        tokens = self._tokens.repeat(room.beams)[: room.beams]
        methods: dict[str, tuple[nn.Module, tuple[object, ...], tuple[object, ...]]] = {
            ATTEND: (self._attend, (self._states,), (source,)),
            DECODE: (
                self._decode,
                (tokens, 3, source_length),
                (beams, Dim.DYNAMIC, source and Dim.DYNAMIC),
            ),
        }
        if beams:
            example = torch.tensor([1]), torch.tensor([0]), 2, 5
            methods[FORK] = self._fork, example, (None, None, Dim.DYNAMIC, Dim.DYNAMIC)
        entries = [
            replace(export(module, Call(args, {}), shapes), name=name)
            for name, (module, args, shapes) in methods.items()
        ]
        _drop_all_but_writes(entries[0].program.graph_module)
        return entries

    def _require_agreement(self, model: PreTrainedModel) -> None:
        """Decodes two sequences side by side if there is room, after a false start."""
        states, first = self._states, self._tokens[:_PROBE_STEPS]
        tokens = torch.stack([first, first.flip(0)])[: self._room.beams]
        plain = _run(model.forward, tokens, states.expand(len(tokens), -1, -1), use_cache=False)
        try:
            self._attend(states.flip(-1))
            self._attend(states)
            cached = [self._decode(step, n, states.shape[1]) for n, step in enumerate(tokens.T)]
        except Exception as error:
            reason = f"it needs more of its cache than keys and values. {summarize(error)}"
            raise UncacheableError(model, reason) from error
        require_same_logits(model, torch.stack(cached, 1), plain.logits)


class _Caches(nn.Module):
    def __init__(self, model: PreTrainedModel, token: Tensor, states: Tensor, room: Room) -> None:
        super().__init__()
        try:
            output = _run(model.forward, token[None], states, use_cache=True)
        except Exception as error:
            raise UncacheableError(model, f"it fails with a cache. {summarize(error)}") from error
        made = next((x for x in output.values() if isinstance(x, cache_utils.Cache)), None)
        own, cross = (
            [x for x in plain_layers(model, getattr(made, kind, None)) if x.keys is not None]
            for kind in ("self_attention_cache", "cross_attention_cache")
        )
        self.room, self.width = room, states.shape[-1]
        self.own = nn.ModuleList(Store(layer, room.context, room.beams) for layer in own)
        longest = room.longest_source or states.shape[1]
        self.cross = nn.ModuleList(Store(layer, longest) for layer in cross)


class _Method(nn.Module):
    def __init__(self, model: PreTrainedModel, caches: _Caches) -> None:
        super().__init__()
        # The model's parts become ours, so that they keep their names in reports and options.
        for name, part in model.named_children():
            self.add_module(name, part)
        self.kv_cache = caches
        self._run_model, self._cache_parameter = model.forward, cache_parameter(model)
        self.eval()

    def _logits(
        self, tokens: Tensor, states: Tensor, own: Sequence[object], cross: Sequence[object]
    ) -> Tensor:
        halves = (cache_utils.Cache(layers=list(layers)) for layers in (own, cross))
        cache = {self._cache_parameter: cache_utils.EncoderDecoderCache(*halves)}
        with keeping_keys_grouped():
            logits: Tensor = _run(self._run_model, tokens, states, use_cache=True, **cache).logits
        return logits


class _Attend(_Method):
    def forward(self, states: Tensor) -> None:
        """Decodes a token for the sake of what that stores. The rest of the work is dead code."""
        own = [cache_utils.DynamicLayer() for _ in self.kv_cache.own]
        cross = [StoredLayer(store, 0) for store in self.kv_cache.cross]
        self._logits(torch.zeros(1, 1, dtype=torch.long), states, own, cross)


class _Decode(_Method):
    def forward(self, tokens: Tensor, position: int, source_length: int) -> Tensor:
        caches, beams = self.kv_cache, tokens.shape[0]
        torch._check(position >= 0)
        torch._check(position < caches.room.context)
        if caches.room.longest_source:
            torch._check(source_length >= 1)
            torch._check(source_length <= caches.room.longest_source)
        own = [StoredLayer(store, position) for store in caches.own]
        cross = [_SharedLayer(store, source_length, beams) for store in caches.cross]
        only_a_shape = torch.zeros(()).expand(beams, source_length, caches.width)
        with _BeamsAsQueries(cross):
            return self._logits(tokens[:, None], only_a_shape, own, cross)[:, 0]


class _Fork(nn.Module):
    def __init__(self, caches: _Caches) -> None:
        super().__init__()
        self.kv_cache = caches
        self.eval()

    def forward(self, source: Tensor, target: Tensor, start: int, stop: int) -> None:
        torch._check(start >= 0)
        torch._check(start < stop)
        torch._check(stop <= self.kv_cache.room.context)
        for buffer in self.kv_cache.own.buffers():
            part = buffer[..., start:stop, :]
            part[target] = part[source]


class _SharedLayer(StoredLayer):
    """The encoder's keys and values, which seem to be there for each beam."""

    def __init__(self, store: nn.Module, length: int, beams: int) -> None:
        super().__init__(store, length)
        self.single = [store.get_buffer(name)[..., :length, :] for name in ("keys", "values")]
        self.keys, self.values = (x.expand(beams, *x.shape[1:]) for x in self.single)


class _BeamsAsQueries(TorchFunctionMode):
    """Turns beams of one query into one beam of queries, so that a step reads shared keys once."""

    def __init__(self, layers: Sequence[_SharedLayer]) -> None:
        super().__init__()
        self._single = {(id(layer.keys), id(layer.values)): layer.single for layer in layers}

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        options = dict(kwargs or {})
        single = self._single.get(tuple(map(id, args[1:])))  # type: ignore[arg-type]
        if function is not scaled_dot_product_attention or single is None:
            return function(*args, **options)
        if (mask := options.get("attn_mask")) is not None:
            options["attn_mask"] = mask.transpose(0, 2)
        return function(args[0].transpose(0, 2), *single, **options).transpose(0, 2)


def _drop_all_but_writes(module: torch.fx.GraphModule) -> None:
    """Decomposing is slow, and torch would keep each dead value whose type it asserts."""
    asserts_type = torch.ops.aten._assert_tensor_metadata.default
    module.graph.eliminate_dead_code(
        lambda node: node.target != asserts_type and node.is_impure(impure_random=False)
    )
    module.recompile()


def _run(forward: Callable[..., Any], tokens: Tensor, states: Tensor, **options: object) -> Any:
    encoded = BaseModelOutput(last_hidden_state=states)
    return forward(encoder_outputs=encoded, decoder_input_ids=tokens, return_dict=True, **options)
