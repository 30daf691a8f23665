"""Speech to text by Whisper's method: each window starts where the last one's words ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import forward_of
from rushlight.tasks.generation.recipe import GenerationRecipe
from rushlight.tasks.sound.base import SoundTask
from rushlight.tasks.sound.subtitles import SUBRIP, cues_of, subrip


@dataclass(frozen=True)
class Framing:
    rate: int
    hop: int
    width: int
    """Samples in a frame."""
    bands: int
    window: int
    """The frames that the encoder hears at once."""
    positions: int
    """The states that it gives for them."""


@dataclass(frozen=True)
class Markers:
    """The tokens that are not words."""

    start: int
    end: int
    """Every token below this one is text."""
    no_timestamps: int | None
    """None if the model's settings do not provide for timestamps."""
    first_timestamp: int
    """So is every token above it. Each is one of the encoder's positions later than the last."""
    latest_start: int | None
    """In positions, for the first timestamp of a window."""
    silent: list[int]
    """Those that no transcript shows."""
    languages: dict[str, int]
    """By code. A model that knows only English has none."""
    language_codes: dict[str, str]
    """By name. Of several for one language, the first is the usual one."""
    tasks: dict[str, int]
    forced: list[int | None]
    """What follows the start if no language or task is named. None stands for the language."""


@dataclass(frozen=True)
class Whisper(SoundTask):
    RENDERS = (SUBRIP,)
    RENDER_OPTIONS: ClassVar = {"return_segments": True}
    READS_AHEAD = True

    framing: Framing
    markers: Markers
    recipe: GenerationRecipe
    default_language: str | None = None
    default_task: str | None = None
    return_timestamps: bool = False

    def __post_init__(self) -> None:
        parts = {"framing": Framing, "markers": Markers, "recipe": GenerationRecipe}
        for name, kind in parts.items():
            if not isinstance(settings := getattr(self, name), kind):  # as JSON gives them
                object.__setattr__(self, name, kind(**settings))

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        (features,) = self.ask(model, "sound/window", [input], {})
        return {str(forward_of(model).arguments.keys[0]): features}

    def describe(self, result: Any) -> Iterator[str]:
        chunks = result.get("chunks") or [result]
        if language := chunks[0].get("language"):
            yield f"[{language}]"
        for part in result.get("segments") or chunks:
            times = " - ".join("?" if x is None else f"{x:.2f}" for x in part.get("timestamp", ()))
            yield f"{times}  {part['text'].strip()}".lstrip()

    def render(self, suffix: str, input: Any, result: Any) -> bytes:
        return subrip(cues_of(result["segments"]))
