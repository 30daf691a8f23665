"""Example inputs for models of images."""

from contextlib import suppress

import torch
from transformers import PreTrainedConfig, PreTrainedModel

from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint, Defaults
from rushlight.compiler.frontend.huggingface.vision.processors import PROBE_SIZES, probe, process
from rushlight.errors import CompileError

_USUAL_EDGE = 224


def image_defaults(checkpoint: Checkpoint, model: PreTrainedModel, _folder: object) -> Defaults:
    """The processor's pixels, or else noise. The model's task says what is wrong with the first."""
    channels = channels_of(model.config)
    with suppress(CompileError):
        if checkpoint.has_image_processor:
            pixels = process(checkpoint.image_processor, probe(PROBE_SIZES[0], channels or 3))
            if pixels.ndim != 3 or channels in (None, len(pixels)):
                return Defaults({"pixel_values": pixels[None]}, prepared=("pixel_values",))
    return Defaults({"pixel_values": _noise(model.config)}, prepared=("pixel_values",))


def channels_of(config: PreTrainedConfig) -> int | None:
    """As the model says, or the part of it that reads the image."""
    parts = (getattr(config, name, None) for name in config.sub_configs)
    counts = (getattr(part, "num_channels", None) for part in (config, *parts))
    return next(filter(None, counts), None)


def _noise(config: PreTrainedConfig) -> torch.Tensor:
    size = getattr(config, "image_size", _USUAL_EDGE)
    height, width = (size, size) if isinstance(size, int) else size
    shape = (1, channels_of(config) or 3, height, width)
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))
