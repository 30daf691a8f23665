"""Plans a photograph's labels: the model's own, or those that the caller gives."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim
from torch.nn.functional import normalize
from transformers.models.auto import modeling_auto as kinds

from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.tokenizing import SENTENCES, tokenizer_assets
from rushlight.compiler.frontend.huggingface.vision.defaults import image_defaults
from rushlight.compiler.frontend.huggingface.vision.planning import image_plan, noise, sees
from rushlight.tasks.base import FINISH
from rushlight.tasks.labels import Labels, Scoring
from rushlight.tasks.vision.tasks import EMBED_TEXT, ImageLabels, ZeroShotLabels

_SCORES: dict[Scoring, Callable[[Tensor], Tensor]] = {
    "softmax": lambda logits: logits.softmax(-1),
    "sigmoid": torch.sigmoid,
    "raw": torch.clone,
}
_PADDED_LENGTH = 64
_CANDIDATES = ["a cat", "Zoë's small, WARM light!"]


class Scores(torch.nn.Module):
    def __init__(self, scoring: Scoring) -> None:
        super().__init__()
        self.scoring = scoring

    def forward(self, logits: Tensor) -> Tensor:
        return _SCORES[self.scoring](logits)


@builds("image-classification", sees(kinds.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES))
def classification(subject: Subject) -> Plan:
    if (labels := Labels.find(subject.label_assets)) is None:
        raise UnfollowedError("It is loaded without its classifier.")
    count = len(labels.names)
    finish = AddedMethod(FINISH, Scores(labels.scoring), (noise(1, count),))
    return image_plan(subject, ImageLabels(labels.names), finish)


class _ImageTower(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        return {"image_embeds": _unit(self.model.get_image_features(pixel_values=pixel_values))}


class _TextTower(torch.nn.Module):
    def __init__(self, model: Any, takes_mask: bool) -> None:
        super().__init__()
        self.model, self.takes_mask = model, takes_mask

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        mask = attention_mask if self.takes_mask else None
        return _unit(self.model.get_text_features(input_ids=input_ids, attention_mask=mask))


def _unit(features: Any) -> Tensor:
    return normalize(getattr(features, "pooler_output", features), dim=-1)


class _Likeness(torch.nn.Module):
    """A model with a bias scores each text alone. Any other shares one score among them."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        scale = model.logit_scale.exp() if hasattr(model, "logit_scale") else 1 / model.temperature
        self.scale = float(scale)
        self.bias = float(model.logit_bias) if hasattr(model, "logit_bias") else None

    def forward(self, image: Tensor, texts: Tensor) -> Tensor:
        logits = (image * texts).sum(1) * self.scale
        return logits.softmax(0) if self.bias is None else (logits + self.bias).sigmoid()


def _pairs_images_with_texts(subject: Subject) -> bool:
    is_of_kind = subject.is_saved_as(kinds.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING_NAMES)
    wants_whole = bool(subject.given.keys() - {"pixel_values"})
    return is_of_kind and not wants_whole and subject.checkpoint.has_image_processor


@builds("zero-shot-image-classification", _pairs_images_with_texts)
def zero_shot(subject: Subject) -> Plan:
    """`forward` embeds an image, so that the texts are embedded only once for any number."""
    checkpoint, model = subject.checkpoint, subject.model
    if (tokenizer := checkpoint.tokenizer) is None:
        raise UnfollowedError("It has no tokenizer.")
    assets, likeness = tokenizer_assets(checkpoint, tokenizer), _Likeness(model)
    is_padded = likeness.bias is not None
    most = _PADDED_LENGTH if is_padded else model.config.text_config.max_position_embeddings
    task = ZeroShotLabels(most, tokenizer.pad_token_id if is_padded else None)

    padding = "max_length" if is_padded else False
    tokens = tokenizer(SENTENCES[0], padding=padding, max_length=most, truncation=True)
    ids = torch.tensor([tokens["input_ids"]])
    example = ids, torch.tensor([tokens.get("attention_mask", [1] * ids.shape[1])])
    reader = _TextTower(model, takes_mask=is_padded and "attention_mask" in tokens)
    length = None if is_padded else {1: Dim("length", min=2, max=most)}
    embed = AddedMethod(EMBED_TEXT, reader, example, (length, length), is_models_own=True)
    vectors = normalize(noise(4, reader(*example).shape[1]))
    counts = None, {0: Dim("labels", min=1)}
    finish = AddedMethod(FINISH, likeness, (vectors[:1], vectors[1:]), counts)

    def oracle(image: object) -> object:
        parts = {"tokenizer": tokenizer, "image_processor": checkpoint.image_processor}
        return subject.pipeline(task.name, **parts)(image, _CANDIDATES)

    seer = _ImageTower(model).eval()
    subject = replace(subject, module=seer, defaults=image_defaults(checkpoint, model, None))
    options = {"candidate_labels": _CANDIDATES}
    plan = image_plan(subject, task, embed, finish, options=options, oracle=oracle)
    return replace(plan, assets=assets, module=seer)
