"""The likeliest tokens for each mask in a text. The file's `head` scores the vocabulary."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.tasks.texts.embedding import Embedding

HEAD = "head"


@dataclass(frozen=True)
class FillMask(Embedding):
    mask_id: int
    pad_id: int | None
    embeds_the_rest: bool
    """Whether a text with no mask gives its embedding, as against an error."""

    def describe(self, result: Any) -> Iterable[str]:
        if isinstance(result, np.ndarray):
            return super().describe(result)
        guesses = [x for part in result for x in (part if isinstance(part, list) else [part])]
        return (f"{guess['score']:7.1%}  {guess['sequence']}" for guess in guesses)
