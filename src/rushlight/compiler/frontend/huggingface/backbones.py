"""Loads a plain ResNet backbone that was saved from timm as transformers' own, which is the same.

So the checkpoint needs neither timm nor torchvision.
"""

import copy
from typing import Any

from transformers import PreTrainedConfig, ResNetConfig

_BASIC = {"layer_type": "basic", "hidden_sizes": [64, 128, 256, 512]}
_RESNETS: dict[str, dict[str, Any]] = {
    "resnet18": {"depths": [2, 2, 2, 2], **_BASIC},
    "resnet34": {"depths": [3, 4, 6, 3], **_BASIC},
    "resnet50": {"depths": [3, 4, 6, 3]},
    "resnet101": {"depths": [3, 4, 23, 3]},
}
_PARTS = {"downsample.0": "shortcut.convolution", "downsample.1": "shortcut.normalization"}
_PARTS |= {f"conv{n + 1}": f"layer.{n}.convolution" for n in range(3)}
_PARTS |= {f"bn{n + 1}": f"layer.{n}.normalization" for n in range(3)}
_RENAMED = {
    r"\.model\.conv1\.": ".model.embedder.embedder.convolution.",
    r"\.model\.bn1\.": ".model.embedder.embedder.normalization.",
} | {
    rf"\.model\.layer{n + 1}\.(\d+)\.{old}\.": rf".model.encoder.stages.{n}.layers.\1.{new}."
    for n in range(4)
    for old, new in _PARTS.items()
}


def without_timm(config: PreTrainedConfig) -> dict[str, object]:
    """The options with which to load such a model. There are none for any other."""
    saved: Any = getattr(config, "backbone_config", None)
    if getattr(saved, "model_type", None) != "timm_backbone" or saved.backbone not in _RESNETS:
        return {}
    if getattr(saved, "output_stride", None) or min(saved.out_indices) < 1:
        return {}  # transformers' has no dilation, and another stem
    config, sizes = copy.deepcopy(config), _RESNETS[saved.backbone]
    config.backbone_config = ResNetConfig(
        num_channels=saved.num_channels, out_indices=list(saved.out_indices), **sizes
    )
    return {"config": config, "key_mapping": _RENAMED}
