"""The labels that best fit a recording."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias, get_args

import numpy as np

from rushlight.runtime.model import Model
from rushlight.tasks.base import OptionError
from rushlight.tasks.sound.listening import FINISH, Listening

Function: TypeAlias = Literal["softmax", "sigmoid", "none"]


@dataclass(frozen=True)
class SoundClassification(Listening):
    SHOWN: ClassVar = {"top_k": 5}

    labels: list[str]
    function: Function

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        top_k: int | None = None,
        function_to_apply: Function | None = None,
    ) -> Iterable[Any]:
        if top_k is not None and not (isinstance(top_k, int) and top_k > 0):
            raise OptionError(f"`top_k` is a number of labels, from 1 up, not {top_k!r}.")
        if function_to_apply not in (None, *get_args(Function)):
            raise OptionError(f"`function_to_apply` is one of {', '.join(get_args(Function))}.")
        for input in inputs:
            logits = self.logits(model, input, self.whole(model, input))
            scores = model.run(FINISH, logits)[function_to_apply or self.function][0]
            best = np.argsort(-scores, kind="stable")[:top_k]
            yield [{"score": float(scores[n]), "label": self.labels[n]} for n in best]
