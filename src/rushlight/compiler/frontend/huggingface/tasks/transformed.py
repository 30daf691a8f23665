"""Plans the tasks of timm's and torchvision's models, whose processor is a transform."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.export import Dim
from torch.nn.functional import interpolate
from transformers import PreTrainedModel

from rushlight.compiler.frontend.huggingface.checkpoint import Defaults
from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Sample, Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError, caution
from rushlight.compiler.frontend.huggingface.tasks.image_labels import Scores
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.vision.geometry import (
    Exactly,
    Frame,
    Pair,
    Rule,
    Within,
    as_size,
)
from rushlight.compiler.frontend.huggingface.vision.planning import (
    noise,
    prepare_method,
    sample_photograph,
)
from rushlight.compiler.frontend.huggingface.vision.preparation import Geometry, Preparation
from rushlight.compiler.frontend.huggingface.vision.processors import find_preparation, process
from rushlight.tasks.base import FINISH
from rushlight.tasks.vision.classification import ImageLabels
from rushlight.tasks.vision.detection import CORNERS, SuppressedDetection

_USUAL_SIZE = (600, 800)


def _is_asked_for(task: str) -> Callable[[Subject], bool]:
    return lambda x: x.wish.name == task and not isinstance(x.model, PreTrainedModel)


@builds("image-classification/transformed", _is_asked_for("image-classification"))
def classification(subject: Subject) -> Plan:
    example = next(iter(subject.given.values()), None)
    channels = example.shape[1] if isinstance(example, Tensor) else 3
    transform, image = _transform(subject), sample_photograph(channels)
    preparation, pixels = find_preparation(transform, channels), process(transform, image)[None]
    logits = subject.module(pixels)
    labels = _labels(subject) or [f"LABEL_{index}" for index in range(logits.shape[1])]
    if len(labels) != logits.shape[1]:
        raise UnfollowedError(f"It has {logits.shape[1]} classes, and `labels` {len(labels)}.")

    def oracle() -> object:
        best = zip(*logits[0].softmax(0).topk(1), strict=True)
        return [{"label": labels[index], "score": float(score)} for score, index in best]

    methods = prepare_method(preparation), AddedMethod(FINISH, Scores("softmax"), (logits,))
    samples, defaults = [Sample(image, oracle, {"top_k": 1})], Defaults({"pixel_values": pixels})
    return Plan(ImageLabels(labels), methods, samples, defaults=defaults)


class _Enlargement(torch.nn.Module):
    """Takes boxes back to the photograph, from the canvas that it was fitted into."""

    def __init__(self, fit: Rule) -> None:
        super().__init__()
        self.fit = fit

    def forward(self, boxes: Tensor, size: Tensor) -> Tensor:
        scale, limit = (x.flip(0).repeat(2) for x in (size / self.fit(size.double()), size))
        return (boxes * scale.float()).minimum(limit)


class _Stretched(torch.nn.Module):
    """Resizes as torchvision's detectors do, which then have no more of that to do."""

    def __init__(self, preparation: Preparation, size: Pair) -> None:
        super().__init__()
        self.preparation, self.size = preparation, size

    def forward(self, pixels: Tensor) -> Any:
        return interpolate(self.preparation(pixels), self.size, mode="bilinear")


@builds("object-detection/suppressed", _is_asked_for("object-detection"))
def detection(subject: Subject) -> Plan:
    """Such a model is compiled for one size: its own if it has one, or else the example's."""
    transform, image = _transform(subject), sample_photograph()
    if not (labels := _labels(subject)):
        raise UnfollowedError("Name its classes with `labels`, the background included.")
    preparation = find_preparation(transform)
    if preparation.geometry.size_for(_USUAL_SIZE) != list(_USUAL_SIZE):
        raise UnfollowedError("Its transform must leave the resizing to the model.")
    images: Any = next(iter(subject.given.values()), None)
    own = (getattr(getattr(subject.module, "transform", None), "fixed_size", None) or ())[::-1]
    height, width = (own or _USUAL_SIZE) if images is None else images[0].shape[-2:]

    prepare, size = prepare_method(preparation), (height, width)
    if size == tuple(own):
        fit: Rule = Exactly(size)
        prepare = replace(prepare, module=_Stretched(preparation, size))
        fitted = shown = image
    else:
        caution(
            f"Each photograph will be fitted into {width} by {height} pixels, so it gets the boxes "
            "and scores of that picture. Only one of that size gets exactly its own."
        )
        fit = Within(size)
        preparation.geometry = Geometry(fit, Image.Resampling.BILINEAR, Frame(Exactly(size)))
        rows, columns = fit(as_size((image.height, image.width))).long().tolist()
        fitted = image.resize((columns, rows), Image.Resampling.BILINEAR)
        shown = fitted.crop((0, 0, width, height))

    def oracle() -> object:
        (found,), limit = subject.module([process(transform, shown)]), torch.tensor(image.size * 2)
        boxes = (found["boxes"] * limit / torch.tensor(fitted.size * 2)).minimum(limit).int()
        rest = zip(found["scores"].tolist(), found["labels"], boxes.tolist(), strict=True)
        return [
            {"score": score, "label": labels[label], "box": dict(zip(CORNERS, box, strict=True))}
            for score, label, box in rest
            if score > 0.5
        ]

    example = noise(3, 4).abs(), torch.tensor([30.0, 50.0])
    finish = AddedMethod(FINISH, _Enlargement(fit), example, ({0: Dim("boxes", min=1)}, None))
    methods = prepare, finish
    defaults = Defaults({"images": [process(transform, image.resize((width, height)))]})
    return Plan(SuppressedDetection(labels), methods, [Sample(image, oracle)], defaults=defaults)


def _transform(subject: Subject) -> Any:
    """From the transform itself, torchvision's weights, or timm's settings."""
    given = subject.wish.processor
    if given is None and hasattr(subject.module, "pretrained_cfg"):
        given = import_module("timm.data").resolve_model_data_config(subject.module)
    if given is None:
        raise UnfollowedError("Give its transform as `processor`.")
    if isinstance(given, Mapping):
        return import_module("timm.data").create_transform(**given)
    return given if callable(given) else given.transforms()  # type: ignore[attr-defined]


def _labels(subject: Subject) -> list[str]:
    known = getattr(subject.wish.processor, "meta", {}).get("categories", ())
    return list(subject.wish.labels or known)
