"""The labels that best fit a recording."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias, get_args

from rushlight.runtime.model import Model
from rushlight.tasks.base import FINISH
from rushlight.tasks.labels import ranked
from rushlight.tasks.options import require_choice, require_count
from rushlight.tasks.sound.listening import Listening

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
        require_count("top_k", count := len(self.labels) if top_k is None else top_k)
        require_choice("function_to_apply", function_to_apply or self.function, get_args(Function))
        for input in inputs:
            logits = self.logits(model, input, self.whole(model, input))
            scores = model.run(FINISH, logits)[function_to_apply or self.function][0]
            yield ranked(self.labels, scores, count)
