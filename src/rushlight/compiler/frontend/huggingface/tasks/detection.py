"""Plans a detector's boxes. Each way of decoding them is tried against its processor."""

from types import SimpleNamespace
from typing import Any

import torch
from torch.export import Dim
from transformers.models.auto import modeling_auto as kinds

from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.vision.boxes import Decoding, decodings
from rushlight.compiler.frontend.huggingface.vision.planning import (
    image_plan,
    labels_of,
    noise,
    sees,
)
from rushlight.tasks.base import FINISH
from rushlight.tasks.vision.tasks import Detection

_QUERIES, _CLASSES, _SIZE = 120, 3, (30, 50)


@builds("object-detection", sees(kinds.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES))
def detection(subject: Subject) -> Plan:
    logits, boxes = noise(1, _QUERIES, _CLASSES), noise(1, _QUERIES, 4).sigmoid()
    example = logits, boxes, torch.tensor(_SIZE, dtype=torch.float32)
    decoding = _find_decoding(subject.checkpoint.image_processor, *example)
    shapes = {1: Dim.AUTO, 2: Dim.AUTO}, {1: Dim.AUTO}, None
    finish = AddedMethod(FINISH, decoding, example, shapes)
    return image_plan(subject, Detection(labels_of(subject)), finish, options={"threshold": 0})


def _find_decoding(processor: Any, *example: torch.Tensor) -> Decoding:
    outputs = SimpleNamespace(logits=example[0], pred_boxes=example[1])
    (found,) = processor.post_process_object_detection(outputs, 0, [_SIZE])
    expected = found["scores"], found["labels"], found["boxes"]
    for decoding in decodings():
        pairs = zip(decoding(*example), expected, strict=True)
        if all(a.shape == b.shape and torch.allclose(a, b, atol=1e-4) for a, b in pairs):
            return decoding
    raise UnfollowedError(f"{type(processor).__name__} decodes boxes in a way of its own.")
