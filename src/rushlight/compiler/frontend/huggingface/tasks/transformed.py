"""Plans the tasks of timm's and torchvision's models, whose processor is a transform."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

from torch import Tensor
from torch.export import Dim
from transformers import PreTrainedModel

from rushlight.compiler.frontend.huggingface.checkpoint import Defaults
from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Sample, Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.tasks.image_labels import Scores
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.vision import detectors
from rushlight.compiler.frontend.huggingface.vision.geometry import as_size
from rushlight.compiler.frontend.huggingface.vision.planning import (
    noise,
    prepare_method,
    sample_photograph,
)
from rushlight.compiler.frontend.huggingface.vision.processors import (
    find_preparation,
    probe,
    process,
)
from rushlight.tasks.base import FINISH
from rushlight.tasks.vision.tasks import CORNERS, ImageLabels, SuppressedDetection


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


@builds("object-detection/suppressed", _is_asked_for("object-detection"))
def detection(subject: Subject) -> Plan:
    transform, detector = _transform(subject), subject.module
    if not (labels := _labels(subject)):
        raise UnfollowedError("Name its classes with `labels`, the background included.")
    preparation = find_preparation(transform)
    if preparation.geometry.size_for(detectors.USUAL_SIZE) != list(detectors.USUAL_SIZE):
        raise UnfollowedError("Its transform must leave the resizing to the model.")
    images: Any = next(iter(subject.given.values()), None)
    parts = detectors.divide(detector, preparation, images and tuple(images[0].shape[-2:]))
    image = probe(parts.only_size, 3) if parts.only_size else sample_photograph()

    def oracle() -> object:
        (found,) = detector([process(transform, image)])
        rest = found["scores"].tolist(), found["labels"], found["boxes"].int().tolist()
        return [
            {"score": score, "label": labels[label], "box": dict(zip(CORNERS, box, strict=True))}
            for score, label, box in zip(*rest, strict=True)
            if score > 0.5
        ]

    example, counts = (noise(3, 4).abs(), as_size((30, 50)).float()), {0: Dim("boxes", min=1)}
    prepare = replace(prepare_method(preparation), module=parts.prepare)
    methods = prepare, AddedMethod(FINISH, parts.finish, example, (counts, None))
    plan = Plan(SuppressedDetection(labels), methods, [Sample(image, oracle)])
    defaults = Defaults(parts.inputs)
    return replace(plan, defaults=defaults, module=parts.forward, dynamic_shapes=parts.shapes)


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
