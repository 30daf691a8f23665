"""A photograph's best labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight.runtime.model import Model
from rushlight.tasks.base import FINISH
from rushlight.tasks.labels import ranked
from rushlight.tasks.options import require_count
from rushlight.tasks.vision.base import ImageTask


@dataclass(frozen=True)
class ImageLabels(ImageTask):
    MAIN_OUTPUT = "logits"

    labels: Sequence[str]

    def answer(self, model: Model, inputs: Sequence[Any], *, top_k: int = 5) -> Iterable[Any]:
        require_count("top_k", top_k)
        for input in inputs:
            scores = model.run(FINISH, *self.look(model, input).pick("logits"))
            yield ranked(self.labels, scores[0], top_k)
