"""Merges a LoRA adapter, as PEFT saves one, into a model's weights."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from rushlight.compiler.frontend.exported.deferred_tensor import DeferredTensor, rows_of
from rushlight.compiler.frontend.huggingface.checkpoint import (
    ADAPTER_SETTINGS,
    ADAPTER_WEIGHTS,
    Repository,
)
from rushlight.errors import CompileError

_FACTOR = re.compile(r"(.+)\.lora_(?:embedding_)?([AB])(?:\.(weight|bias))?")
_FOLLOWED = frozenset(
    """
    alpha_pattern bias init_lora_weights lora_alpha lora_bias modules_to_save peft_type r
    rank_pattern use_rslora
    """.split()
)
_OF_NO_EFFECT = frozenset(
    """
    auto_mapping base_model_name_or_path eva_config exclude_modules fan_in_fan_out inference_mode
    layers_pattern layers_to_transform lora_dropout megatron_core peft_version qalora_group_size
    runtime_config target_modules task_type
    """.split()
)
"""The file's own tensors say which layers it changes, and a layer's class which way round it is."""
_PLAIN_BEGINNINGS = (True, False, "gaussian", "eva", "orthogonal")
"""The other ways to begin training change the base model's weights too."""


def merge_adapter(model: PreTrainedModel, source: Repository) -> None:
    """A weight that stays in its file gains the adapter's product as its rows are read."""
    adapter = _Adapter(model, source)
    factors: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in adapter.tensors().items():
        name = key.removeprefix("base_model.model.")
        if found := _FACTOR.fullmatch(name):
            factors[found[1]]["bias" if found[3] == "bias" else found[2]] = tensor.float()
        else:
            adapter.replace_tensor(name, tensor)
    for path, own in factors.items():
        adapter.add_product(path, own)


class _Adapter:
    def __init__(self, model: PreTrainedModel, source: Repository) -> None:
        self._model, self._source = model, source
        self._settings: dict[str, Any] = source.read_json(ADAPTER_SETTINGS) or {}
        if not self._settings:
            raise CompileError(
                f"The adapter {source.name} has no {ADAPTER_SETTINGS}. Give a folder that PEFT's "
                "save_pretrained wrote, or its name on the hub."
            )
        if (kind := self._settings.get("peft_type")) != "LORA":
            raise self._refusal(f"its peft_type is {kind}, and not LORA")
        for name, value in self._settings.items():
            is_unknown = value and name not in _FOLLOWED | _OF_NO_EFFECT
            if is_unknown or (name == "init_lora_weights" and value not in _PLAIN_BEGINNINGS):
                raise self._refusal(f"it sets {name} to {value!r}")

    def tensors(self) -> dict[str, Tensor]:
        if (path := self._source.find(ADAPTER_WEIGHTS)) is None:
            raise self._refusal(f"it has no {ADAPTER_WEIGHTS}")
        try:
            tensors: dict[str, Tensor] = load_file(path)
        except (OSError, SafetensorError) as error:
            raise CompileError(
                f"Cannot read {ADAPTER_WEIGHTS} of {self._source.name}: {error}"
            ) from error
        if not tensors:
            raise self._refusal(f"its {ADAPTER_WEIGHTS} is empty")
        return tensors

    def replace_tensor(self, name: str, new: Tensor) -> None:
        """A module that was trained whole was a copy. Any other tensor stays tied as it was."""
        path, _, attribute = name.rpartition(".")
        owner = self._module(path.removesuffix(".base_layer"), name)
        if not isinstance(old := getattr(owner, attribute, None), Tensor):
            raise self._refusal(f"the model has no place for its {name}")
        self._require_shape(name, new.shape, old.shape)
        value = new.to(old.dtype)
        value = nn.Parameter(value) if isinstance(old, nn.Parameter) else value
        copied = self._settings.get("modules_to_save") or ()
        is_copy = any(f"{each}." in name for each in copied) and ".base_layer." not in name
        for holder in [owner] if is_copy else self._model.modules():
            for alias in [n for n, x in (holder._parameters | holder._buffers).items() if x is old]:
                setattr(holder, alias, value)

    def add_product(self, path: str, factors: dict[str, Tensor]) -> None:
        """The layer gets a weight of its own, so that one which was tied to it stays as it was."""
        layer: Any = self._module(path, path)
        is_convolution = isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d) and layer.groups == 1
        if not (is_convolution or isinstance(layer, nn.Linear | nn.Embedding | Conv1D)):
            raise self._refusal(f"it adapts {path}, which is a {type(layer).__name__}")
        if not all(name in factors and factors[name].ndim >= 2 for name in "AB"):
            raise self._refusal(f"it lacks one of the two matrices of {path}")
        left, right = factors["B"].flatten(1), factors["A"].flatten(1)
        scale = self._scale(path, {left.shape[1], len(right)})
        if isinstance(layer, nn.Embedding | Conv1D):
            left, right = right.T, left.T
        shape = layer.weight.shape
        self._require_shape(path, (len(left), right.shape[1]), (shape[0], shape[1:].numel()))
        layer.weight = nn.Parameter(_plus_product(layer.weight.detach(), left * scale, right))
        if "bias" in factors:
            self._require_shape(f"bias of {path}", factors["bias"].shape, (len(factors["B"]),))
            base = getattr(layer, "bias", None)
            layer.bias = nn.Parameter(factors["bias"] * scale + (0 if base is None else base))

    def _scale(self, path: str, ranks: set[int]) -> float:
        rank = self._setting(path, "r", "rank_pattern")
        if ranks != {rank}:
            raise self._refusal(f"its settings give {path} the rank {rank}, unlike its matrices")
        alpha = self._setting(path, "lora_alpha", "alpha_pattern")
        return alpha / (math.sqrt(rank) if self._settings.get("use_rslora") else rank)

    def _setting(self, path: str, name: str, exceptions: str) -> float:
        """The first pattern that the path ends with takes the place of the general value."""
        try:
            patterns = (self._settings.get(exceptions) or {}).items()
            own = (value for key, value in patterns if re.fullmatch(rf"(.*\.)?({key})", path))
            value = next(own, self._settings.get(name))
        except (AttributeError, re.error) as error:
            raise self._refusal(f"its {exceptions} is not a table of patterns") from error
        if not isinstance(value, int | float):
            raise self._refusal(f"its {name} for {path} is {value!r}, and not a number")
        return value

    def _module(self, path: str, name: str) -> nn.Module:
        """It may have been trained with a head that this model lacks, or the other way round."""
        prefix = self._model.base_model_prefix
        for candidate in (path, f"{prefix}.{path}", path.removeprefix(f"{prefix}.")):
            with suppress(AttributeError):
                found: nn.Module = self._model.get_submodule(candidate)
                return found
        raise self._refusal(f"{type(self._model).__name__} has no place for its {name}")

    def _require_shape(self, name: str, given: tuple[int, ...], wanted: tuple[int, ...]) -> None:
        if tuple(given) != tuple(wanted):
            raise self._refusal(f"its {name} is {list(given)}, where the model's is {list(wanted)}")

    def _refusal(self, reason: str) -> CompileError:
        return CompileError(
            f"Rushlight cannot merge the adapter {self._source.name}, because {reason}. Check that "
            "it was made for this model. If so, merge it with PEFT's merge_and_unload, save the "
            "result, and compile that folder."
        )


def _plus_product(weight: Tensor, left: Tensor, right: Tensor) -> Tensor:
    if (base := rows_of(weight)) is None or weight.ndim != 2:
        return weight + (left @ right).view(weight.shape)

    def read(rows: slice) -> Any:
        return torch.from_numpy(base[rows]).addmm(left[rows], right).numpy()

    return DeferredTensor.of(replace(base, read=read))
