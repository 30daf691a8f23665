"""The tasks that run a model once over a stretch of sound: classification, and speech by CTC."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import forward_of
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.predictions import ask_core
from rushlight.tasks.signatures import SoundFunction
from rushlight.tasks.sound.base import SoundTask
from rushlight.tasks.sound.subtitles import SUBRIP, cues_of, in_lines, subrip


@dataclass(frozen=True)
class Listening(SoundTask):
    rate: int
    shortest: int
    """The fewest samples that the model takes."""
    length: int | None
    """The most that it hears, if its features have a fixed size."""

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        (arguments,) = self.ask(model, "sound/arguments", [input], {})
        return dict(zip(map(str, forward_of(model).arguments.keys), arguments, strict=True))

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        return [{"logits": batch[0]} for batch in self.ask(model, "sound/logits", inputs, {})]


@dataclass(frozen=True)
class SoundClassification(Listening):
    SHOWN: ClassVar = {"top_k": 5}

    labels: list[str]
    function: SoundFunction


@dataclass(frozen=True)
class Ctc(Listening):
    RENDERS = (SUBRIP,)
    RENDER_OPTIONS: ClassVar = {"return_timestamps": "word"}

    frame: int
    """The samples from one frame to the next."""
    pieces: list[str | None]
    """Each token's. The blank has none."""
    delimiter: str | None
    """The piece between words."""
    space: str
    """What is written for it."""
    lowercase: bool
    cleans_spaces: bool
    lowered: list[str | None] | None = None
    """The pieces in lower case. Without them, the core asks Python to lower the whole text."""

    def render(self, suffix: str, input: Any, result: Any) -> bytes:
        return subrip(in_lines(cues_of(result["chunks"])))

    def spell(self, tokens: Sequence[int]) -> str:
        """The text of frames that have these tokens."""
        frames = [{"tensor": np.array(tokens, np.int64)}]
        (result,) = ask_core(
            Session({}), "sound/spelling", frames, {}, asdict(self), lower=str.lower
        )
        return str(result["text"])
