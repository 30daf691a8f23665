"""Which of the caller's own labels fit a photograph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import FINISH, kept
from rushlight.tasks.labels import ranked
from rushlight.tasks.options import OptionError
from rushlight.tasks.tokenizer import Tokenizer
from rushlight.tasks.vision.base import ImageTask

EMBED_TEXT = "embed_text"


class _Reader:
    """Keeps the embeddings of the last texts, which most likely come with the next image too."""

    def __init__(self, model: Model) -> None:
        self.tokenizer = Tokenizer(model.program.assets)
        self.known: dict[str, Array] = {}


@dataclass(frozen=True)
class ZeroShotLabels(ImageTask):
    most_tokens: int
    pad_id: int | None
    """If the model was trained on texts that are all padded to the most."""

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        candidate_labels: Sequence[str],
        hypothesis_template: str = "This is a photo of {}.",
    ) -> Iterable[Any]:
        texts = self._embeddings(model, _hypotheses(hypothesis_template, candidate_labels))
        for input in inputs:
            scores = model.run(FINISH, *self.look(model, input).pick("image_embeds"), texts)
            yield ranked(candidate_labels, scores)

    def _embeddings(self, model: Model, texts: Sequence[str]) -> Array:
        reader = kept(model, _Reader)
        known = reader.known
        reader.known = found = {
            text: known[text] if text in known else self._embed(model, reader.tokenizer, text)
            for text in texts
        }
        return np.concatenate([found[text] for text in texts])

    def _embed(self, model: Model, tokenizer: Tokenizer, text: str) -> Array:
        try:
            ids = tokenizer.encode(text).ids
        except InputError as error:
            raise OptionError(str(error)) from error
        if (room := self.most_tokens - len(ids)) < 0:
            raise OptionError(
                f"{text[:40]!r} has {len(ids)} tokens, and this model reads {self.most_tokens}. "
                "Shorten the label."
            )
        padding = [] if self.pad_id is None else [self.pad_id] * room
        mask = [1] * len(ids) + [0] * len(padding)
        return np.asarray(model.run(EMBED_TEXT, [ids + padding], [mask]))


def _hypotheses(template: str, labels: Sequence[str]) -> list[str]:
    is_list = isinstance(labels, list | tuple) and all(isinstance(x, str) for x in labels)
    if not (is_list and labels):
        raise OptionError(f"`candidate_labels` must be a list of texts, not {labels!r:.80}.")
    try:
        if template.format("a") != template.format("b"):
            return [template.format(label) for label in labels]
    except (AttributeError, LookupError, ValueError):
        pass
    raise OptionError(f"`hypothesis_template` needs one {{}} for the label, unlike {template!r}.")
