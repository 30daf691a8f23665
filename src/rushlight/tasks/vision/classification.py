"""A photograph's best labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from rushlight.runtime.model import Model
from rushlight.tasks.base import OptionError
from rushlight.tasks.vision.base import FINISH, ImageTask, ranked


@dataclass(frozen=True)
class ImageLabels(ImageTask):
    labels: Sequence[str]

    def answer(self, model: Model, inputs: Sequence[Any], *, top_k: int = 5) -> Iterable[Any]:
        if not (isinstance(top_k, Integral) and top_k > 0):
            raise OptionError(f"`top_k` is a number of labels, from 1 up, and not {top_k!r}.")
        for input in inputs:
            scores = model.run(FINISH, *self.look(model, input).pick("logits"))
            yield ranked(self.labels, scores[0], top_k)
