"""What the plan of every task of images has: `prepare`, and a photograph to check it with."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from torch.export import Dim

from rushlight.compiler.frontend.huggingface import agreement
from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Sample, Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.tables import IMAGE_PROCESSOR
from rushlight.compiler.frontend.huggingface.vision.defaults import channels_of
from rushlight.compiler.frontend.huggingface.vision.preparation import Preparation
from rushlight.compiler.frontend.huggingface.vision.processors import (
    PROBE_SIZES,
    bytes_of,
    find_preparation,
    probe,
)
from rushlight.tasks.base import PREPARE, Task
from rushlight.tasks.vision.tasks import ImageEmbedding

_EXAMPLE_SIZE = (37, 50)
_SAMPLE_SIZE = (151, 113)
"""Upright, as the example of `forward` is not."""
_ROWS_AND_COLUMNS = (2, 3)


def sees(*tables: Mapping[str, Any]) -> Callable[[Subject], bool]:
    """Whether a model takes images, has a processor, and is of one of these kinds, if any."""

    def suits(subject: Subject) -> bool:
        takes_images = "pixel_values" in subject.defaults.prepared
        is_of_kind = not tables or subject.is_saved_as(*tables)
        return takes_images and is_of_kind and subject.checkpoint.has_image_processor

    return suits


def labels_of(subject: Subject) -> list[str]:
    config = subject.model.config
    return [str(config.id2label.get(index, index)) for index in range(config.num_labels)]


def prepare_method(preparation: Preparation) -> AddedMethod:
    example = bytes_of(probe(_EXAMPLE_SIZE, len(preparation.black)))
    # Not every size is promised, since some rules round an edge of one pixel down to none.
    return AddedMethod(PREPARE, preparation, (example,), ({0: Dim.AUTO, 1: Dim.AUTO},))


def sample_photograph(channels: int = 3) -> Image.Image:
    return probe(_SAMPLE_SIZE, channels)


def image_plan(
    subject: Subject,
    task: Task,
    *methods: AddedMethod,
    options: Mapping[str, object] | None = None,
    oracle: Callable[[Image.Image], object] | None = None,
    difference: Callable[[Any, Any], str | None] = agreement.difference,
) -> Plan:
    """The oracle is the task's pipeline, with the options, unless another is given."""
    processor, options = subject.checkpoint.image_processor, options or {}
    _review(subject, processor)
    channels = channels_of(subject.model.config) or 3
    preparation, image = find_preparation(processor, channels), sample_photograph(channels)

    def by_pipeline(image: Image.Image) -> object:
        # The pipeline makes every image RGB, which a model of grey ones then fails on.
        pipeline = subject.pipeline(task.name, image_processor=processor)
        if channels == 1:
            pipeline.image_processor = _Grey(processor)
        return pipeline(image, **options)

    sample = Sample(image, lambda: (oracle or by_pipeline)(image), options, difference)
    free = () if preparation.geometry.fixed_size else _ROWS_AND_COLUMNS
    defaults = replace(subject.defaults, free=free)
    return Plan(task, [prepare_method(preparation), *methods], [sample], defaults=defaults)


def preparation_alone(subject: Subject) -> Plan | None:
    """Where its task is refused, a model can still give its own outputs for a photograph."""
    with suppress(Exception):  # the refusal already says what is wrong
        if sees()(subject):
            plan = image_plan(subject, ImageEmbedding(states=""))
            return replace(plan, samples=(), defaults=None)
    return None


class _Grey:
    def __init__(self, processor: Any) -> None:
        self._processor = processor

    def __call__(self, images: Any, **options: object) -> Any:
        image = images[0] if isinstance(images, list) else images
        return self._processor(image.convert("L"), **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._processor, name)


def _review(subject: Subject, processor: Any) -> None:
    checkpoint = subject.checkpoint
    nested = (checkpoint.read_json("processor_config.json") or {}).get("image_processor")
    arguments = getattr(getattr(processor, "valid_kwargs", None), "__annotations__", ())
    saved = nested or checkpoint.read_json(IMAGE_PROCESSOR.file) or {}
    IMAGE_PROCESSOR.review(saved, {*arguments, *dir(type(processor))})
    subject.folder.review("image")

    # Besides the pixels, it may give the model only a mask that hides none of them.
    others = inspect.signature(subject.module.forward).parameters.keys() - {"pixel_values"}
    narrow = probe(PROBE_SIZES[-1], channels_of(subject.model.config) or 3)
    given = processor(narrow, return_tensors="pt")
    for name in sorted(others & given.keys()):
        if not torch.all(given[name] == 1):
            raise UnfollowedError(f"{type(processor).__name__} gives the model {name} too.")


def noise(*shape: int) -> torch.Tensor:
    """Stands for a model's output, as an example or a probe."""
    return 3 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
