"""Architectures as unlike one another as can be, made small and given random weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import transformers

_VOCABULARY = 512


@dataclass(frozen=True)
class Input:
    """In `shape`, a name stands for one of the architecture's sizes."""

    shape: tuple[int | str, ...]
    draw: Callable[[list[int]], torch.Tensor] = torch.randn


@dataclass(frozen=True)
class Architecture:
    class_name: str
    config: Mapping[str, Any]
    inputs: Mapping[str, Input]
    sizes: tuple[Mapping[str, int], ...] = ({},)
    """The sizes of the example, then others that the same file must serve."""

    def build(self) -> Any:
        model_class = getattr(transformers, self.class_name)
        module = model_class(model_class.config_class(**self.config)).eval()
        with torch.no_grad():
            _randomise(module)
        return module

    def draw_inputs(self, sizes: Mapping[str, int]) -> dict[str, torch.Tensor]:
        return {
            name: each.draw([sizes[n] if isinstance(n, str) else n for n in each.shape])
            for name, each in self.inputs.items()
        }

    @property
    def dynamic_shapes(self) -> dict[str, Any]:
        dynamic = torch.export.Dim.DYNAMIC
        return {
            name: [dynamic if isinstance(size, str) else None for size in each.shape]
            for name, each in self.inputs.items()
        }


def _randomise(module: torch.nn.Module) -> None:
    """The library's own first values are tiny, zero or one, which would hide most mistakes."""
    for parameter in module.parameters():
        fan_in = parameter[0].numel() if parameter.dim() > 1 else 1
        if fan_in > 1:
            parameter.normal_(0, fan_in**-0.5)
        else:
            parameter.add_(0.1 * torch.randn_like(parameter))
    for name, buffer in module.named_buffers():
        if name.endswith("running_mean"):
            buffer.normal_(0, 0.1)
        elif name.endswith("running_var"):
            buffer.uniform_(0.5, 1.5)


def _tokens(shape: list[int]) -> torch.Tensor:
    return torch.randint(3, _VOCABULARY, shape)


def _padded_mask(shape: list[int]) -> torch.Tensor:
    mask = torch.ones(shape, dtype=torch.int64)
    mask[1:, shape[1] - shape[1] // 4 :] = 0
    return mask


def _text(batch: int | str, length: int | str) -> dict[str, Input]:
    shape = (batch, length)
    return {"input_ids": Input(shape, _tokens), "attention_mask": Input(shape, _padded_mask)}


def _image(batch: int | str, height: int | str, width: int | str) -> dict[str, Input]:
    return {"pixel_values": Input((batch, 3, height, width))}


_ENCODER = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_hidden_layers": 1,
}
_LANGUAGE = {"vocab_size": _VOCABULARY, "use_cache": False}
_BACKBONE = {
    "model_type": "resnet",
    "layer_type": "basic",
    "embedding_size": 16,
    "hidden_sizes": [32, 64],
    "depths": [1, 1],
    "out_indices": [1, 2],
}
_LENGTHS = ({"batch": 2, "length": 24}, {"batch": 3, "length": 77}, {"batch": 1, "length": 5})

ARCHITECTURES = {
    "convnext-v2": Architecture(
        "ConvNextV2ForImageClassification",
        {"num_stages": 2, "hidden_sizes": [24, 48], "depths": [1, 1]},
        _image("batch", "height", "width"),
        ({"batch": 2, "height": 64, "width": 48}, {"batch": 1, "height": 75, "width": 101}),
    ),
    "swin": Architecture(
        "SwinForImageClassification",
        {"image_size": 56, "embed_dim": 32, "depths": [2], "num_heads": [2]},
        _image(2, 56, 56),
    ),
    "deformable-detr": Architecture(
        "DeformableDetrForObjectDetection",
        {
            "backbone_config": _BACKBONE,
            "num_feature_levels": 2,
            "num_queries": 10,
            "d_model": 64,
            "encoder_layers": 1,
            "decoder_layers": 2,
            "encoder_ffn_dim": 128,
            "decoder_ffn_dim": 128,
        },
        _image(1, 64, 80),
    ),
    "upernet": Architecture(
        "UperNetForSemanticSegmentation",
        {"backbone_config": _BACKBONE, "hidden_size": 32, "use_auxiliary_head": False},
        _image(1, 64, 80),
    ),
    "videomae": Architecture(
        "VideoMAEModel",
        {**_ENCODER, "image_size": 32, "patch_size": 8, "num_frames": 4},
        {"pixel_values": Input((2, 4, 3, 32, 32))},
    ),
    "wav2vec2": Architecture(
        "Wav2Vec2ForCTC",
        {
            **_ENCODER,
            "conv_dim": (32, 32),
            "conv_stride": (5, 4),
            "conv_kernel": (10, 3),
            "num_conv_pos_embeddings": 32,
            "num_conv_pos_embedding_groups": 4,
        },
        {"input_values": Input((1, "samples"))},
        ({"samples": 2000}, {"samples": 3777}),
    ),
    "hifi-gan": Architecture(
        "SpeechT5HifiGan",
        {
            "upsample_initial_channel": 64,
            "upsample_rates": [4, 4],
            "upsample_kernel_sizes": [8, 8],
            "resblock_kernel_sizes": [7],
            "resblock_dilation_sizes": [[1, 5]],
        },
        {"spectrogram": Input(("frames", 80))},
        ({"frames": 40}, {"frames": 7}),
    ),
    "t5": Architecture(
        "T5ForConditionalGeneration",
        {**_LANGUAGE, "d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 1, "num_heads": 4},
        {**_text(2, 24), "decoder_input_ids": Input((2, 9), _tokens)},
    ),
    "deberta-v2": Architecture(
        "DebertaV2Model",
        {
            **_ENCODER,
            "vocab_size": _VOCABULARY,
            "relative_attention": True,
            "position_buckets": 16,
            "pos_att_type": ["p2c", "c2p"],
        },
        _text("batch", "length"),
        _LENGTHS,
    ),
    "mixtral": Architecture(
        "MixtralForCausalLM",
        {**_ENCODER, **_LANGUAGE, "num_key_value_heads": 2, "num_local_experts": 6},
        _text("batch", "length"),
        _LENGTHS,
    ),
    "mamba-2": Architecture(
        "Mamba2ForCausalLM",
        {
            **_LANGUAGE,
            "hidden_size": 64,
            "num_hidden_layers": 1,
            "num_heads": 8,
            "head_dim": 16,
            "n_groups": 1,
            "state_size": 16,
            "chunk_size": 16,
        },
        _text(2, 40),
    ),
    "clip": Architecture(
        "CLIPModel",
        {
            "text_config": {**_ENCODER, "vocab_size": _VOCABULARY, "eos_token_id": 2},
            "vision_config": {**_ENCODER, "image_size": 32, "patch_size": 8},
        },
        {**_text(3, 12), **_image(2, 32, 32)},
    ),
    "patchtst": Architecture(
        "PatchTSTForPrediction",
        {
            "num_input_channels": 3,
            "context_length": 96,
            "patch_length": 8,
            "patch_stride": 4,
            "num_hidden_layers": 1,
        },
        {"past_values": Input(("batch", 96, 3))},
        ({"batch": 2}, {"batch": 1}, {"batch": 5}),
    ),
}
