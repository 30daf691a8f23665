"""Speech to text by CTC, and classification of sound."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim
from transformers.models.auto import modeling_auto

from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Sample, Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.sound.features import probe
from rushlight.compiler.frontend.huggingface.sound.hearing import Hearing
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.tasks.base import FINISH
from rushlight.tasks.signatures import SoundFunction
from rushlight.tasks.sound.listening import Ctc, SoundClassification

_SAMPLE_SECONDS = 0.7368
_FUNCTION_BY_PROBLEM: dict[str | None, SoundFunction] = {
    "regression": "none",
    "multi_label_classification": "sigmoid",
}


class Likeliest(nn.Module):
    def forward(self, logits: Tensor) -> Tensor:
        return logits.argmax(-1)


class Scores(nn.Module):
    def forward(self, logits: Tensor) -> dict[SoundFunction, Tensor]:
        return {"softmax": logits.softmax(-1), "sigmoid": logits.sigmoid(), "none": logits.clone()}


@builds(
    "audio-classification",
    suits=lambda x: x.is_saved_as(modeling_auto.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES),
)
def plan_classification(subject: Subject) -> Plan:
    hearing, config = Hearing(subject), subject.model.config
    labels = [str(config.id2label[index]) for index in range(config.num_labels)]
    function = _FUNCTION_BY_PROBLEM.get(getattr(config, "problem_type", None), "softmax")
    task = SoundClassification(hearing.rate, hearing.shortest, hearing.length, labels, function)
    finish = AddedMethod(FINISH, Scores(), (torch.randn(1, len(labels)),))
    sound = probe(hearing.rate, _SAMPLE_SECONDS).numpy()[: hearing.length]

    def oracle() -> object:
        return subject.pipeline(task.name, feature_extractor=hearing.extractor)(sound)

    return hearing.plan(task, finish, [Sample(sound, oracle)])


@builds(
    "automatic-speech-recognition/ctc",
    suits=lambda x: x.is_saved_as(modeling_auto.MODEL_FOR_CTC_MAPPING_NAMES),
)
def plan_ctc(subject: Subject) -> Plan:
    hearing, tokenizer = Hearing(subject), subject.checkpoint.tokenizer
    if tokenizer is None:
        raise UnfollowedError("This model was saved with no tokenizer.")
    logits = hearing.logits(hearing.rate)
    pieces = tokenizer.convert_ids_to_tokens(list(range(logits.shape[-1])))
    task = Ctc(
        hearing.rate,
        hearing.shortest,
        hearing.length,
        frame=_frame(subject, hearing, logits.shape[1]),
        pieces=[None if piece == tokenizer.pad_token else piece for piece in pieces],
        delimiter=getattr(tokenizer, "word_delimiter_token", None),
        space=getattr(tokenizer, "replace_word_delimiter_char", " "),
        lowercase=bool(getattr(tokenizer, "do_lower_case", False)),
        cleans_spaces=bool(tokenizer.clean_up_tokenization_spaces),
    )
    if task.lowercase:
        task = replace(task, lowered=lowered_pieces(task.pieces))
    _require_same_spelling(task, tokenizer)
    finish = AddedMethod(FINISH, Likeliest(), (logits,), ({1: Dim("frames", min=1)},))
    sound = probe(hearing.rate, _SAMPLE_SECONDS).numpy()

    def oracle() -> object:
        parts = {"feature_extractor": hearing.extractor, "tokenizer": tokenizer}
        return subject.pipeline(task.name, **parts)(sound)

    return hearing.plan(task, finish, [Sample(sound, oracle)])


def _frame(subject: Subject, hearing: Hearing, frames_in_a_second: int) -> int:
    """It is measured, since a configuration's own ratio may leave out an adapter's strides."""
    unit = 16 * getattr(subject.model.config, "inputs_to_logits_ratio", hearing.rate // 50)
    more = math.ceil(hearing.rate / 4 / unit) * unit
    gained = hearing.logits(hearing.rate + more).shape[1] - frames_in_a_second
    if gained <= 0 or more % gained:
        raise UnfollowedError("This model's frames do not come at a steady rate.")
    return int(more // gained)


def lowered_pieces(pieces: list[str | None]) -> list[str | None] | None:
    """Only one letter's lower case depends on its neighbours."""
    if any("\N{GREEK CAPITAL LETTER SIGMA}" in piece for piece in pieces if piece):
        return None
    return [piece and piece.lower() for piece in pieces]


def _require_same_spelling(task: Ctc, tokenizer: Any) -> None:
    """A model finds no words in a made-up sound, so every token is tried here."""
    blank = tokenizer.pad_token_id
    space = task.pieces.index(task.delimiter) if task.delimiter in task.pieces else blank
    tokens = [x for n in range(len(task.pieces)) for x in (n, n, blank, n, space, n)]
    if task.spell(tokens) != tokenizer.decode(tokens, skip_special_tokens=False):
        raise UnfollowedError(
            f"Rushlight does not spell as this model's {type(tokenizer).__name__} does."
        )
