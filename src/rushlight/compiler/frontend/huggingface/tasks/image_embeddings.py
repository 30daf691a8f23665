"""Plans a photograph's embedding, which is the task of any model of images that has no other."""

from collections.abc import Mapping
from typing import Any, cast

import torch
from PIL import Image
from torch import Tensor
from torch.export import Dim

from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Subject
from rushlight.compiler.frontend.huggingface.pooling import Pooler
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.vision.defaults import channels_of
from rushlight.compiler.frontend.huggingface.vision.planning import (
    image_plan,
    sample_photograph,
    sees,
)
from rushlight.compiler.frontend.huggingface.vision.processors import process
from rushlight.tasks.base import FINISH
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.vision.tasks import ImageEmbedding

_POOLED = ("pooler_output", "image_embeds")


@builds("image-feature-extraction", sees())
def embedding(subject: Subject) -> Plan:
    """The pipeline gives one of these outputs as it is, and runs no encoder without its decoder."""
    image = sample_photograph(channels_of(subject.model.config) or 3)
    pixels = process(subject.checkpoint.image_processor, image)[None]
    outputs: Mapping[str, Any] = subject.module(pixel_values=pixels, return_dict=True)
    states = next(name for name in outputs if name not in ("loss", *_POOLED[1:]))
    if subject.folder.embeds:
        return _pooled_by_modules(subject, states, outputs[states])
    pooled = next((name for name in _POOLED if name in outputs), None)

    def oracle(_: Image.Image) -> object:
        return (outputs[pooled].flatten() if pooled else outputs[states][0]).numpy()

    return image_plan(subject, ImageEmbedding(states, pooled), oracle=oracle)


def _pooled_by_modules(subject: Subject, name: str, states: Tensor) -> Plan:
    subject.folder.review("image")
    assets = subject.folder.pooling_assets()
    pooling = cast(Pooling, Pooling.find(assets))
    finish = _OfAllPatches(Pooler(pooling, assets, states.shape[2]))
    method = AddedMethod(FINISH, finish, (states,), ({1: Dim.AUTO},))
    task = ImageEmbedding(name, has_pooling=True)
    return image_plan(subject, task, method, oracle=lambda _: finish(states)[0].numpy())


class _OfAllPatches(torch.nn.Module):
    def __init__(self, pooler: Pooler) -> None:
        super().__init__()
        self.pooler = pooler

    def forward(self, states: Tensor) -> Any:
        return self.pooler(states, torch.ones(states.shape[:2]))
