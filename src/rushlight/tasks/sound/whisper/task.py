"""What a Whisper model can be asked, and the form of its answer."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task, forward_of, kept
from rushlight.tasks.generation.recipe import GenerationRecipe
from rushlight.tasks.options import OptionError, require_count
from rushlight.tasks.sound.recording import name_of
from rushlight.tasks.sound.subtitles import SUBRIP, cues_of, subrip
from rushlight.tasks.sound.whisper.chunks import chunks_of
from rushlight.tasks.sound.whisper.markers import Markers
from rushlight.tasks.sound.whisper.spectrogram import Framing, open_spectrogram
from rushlight.tasks.sound.whisper.windows import Listener, Transcript
from rushlight.tasks.tokenizer import Tokenizer

_Spell: TypeAlias = Callable[[Sequence[int]], str]
_UNTIMED = (
    "Times, and recordings longer than one window, need a no_timestamps_token_id in the model's "
    "generation_config.json. Copy that file from the original model, and compile again."
)


@dataclass(frozen=True)
class Whisper(Task):
    TAKES = "sound"
    RENDERS = (SUBRIP,)
    RENDER_OPTIONS: ClassVar = {"return_segments": True}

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

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        language: str | None = None,
        task: str | None = None,
        return_timestamps: bool = False,
        return_language: bool = False,
        return_segments: bool = False,
        num_beams: int | None = None,
        max_new_tokens: int | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Iterator[dict[str, Any]]:
        if return_timestamps not in (True, False, None):
            raise OptionError(
                "Whisper's phrases have times, and its words have none. Give "
                f"return_timestamps=True, not {return_timestamps!r}."
            )
        recipe = self._recipe_with(num_beams, max_new_tokens)
        opening = self.markers.opening(language or self.default_language, task or self.default_task)
        shows_times = return_timestamps or self.return_timestamps
        for input in inputs:
            with open_spectrogram(model, self.framing, input) as sound:
                is_timed = shows_times or return_segments or sound.frames > self.framing.window
                if is_timed and self.markers.no_timestamps is None:
                    raise InputError(f"{name_of(input)} is not transcribed. {_UNTIMED}")
                listener = Listener(model, recipe, self.markers, opening, is_timed)
                transcript = listener.transcribe(sound, progress or (lambda _: None))
            spell = kept(model, _tokenizer).spell
            chunks = [*self._chunks(transcript, spell, shows_times, return_language)]
            result: dict[str, Any] = {"text": "".join(chunk["text"] for chunk in chunks)}
            if shows_times or return_language:
                result["chunks"] = chunks
            if return_segments:
                result["segments"] = [*self._segments(transcript, spell)]
            yield result

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        with open_spectrogram(model, self.framing, input) as sound:
            if sound.frames > self.framing.window:
                seconds = self._seconds(self.framing.positions)
                warnings.warn(
                    f"{name_of(input)} is longer than the {seconds:g} seconds that the encoder "
                    "hears at once. Only a transcript covers the rest.",
                    stacklevel=2,
                )
            return {str(forward_of(model).arguments.keys[0]): sound.features(0)}

    def describe(self, result: Any) -> Iterator[str]:
        chunks = result.get("chunks") or [result]
        if language := chunks[0].get("language"):
            yield f"[{language}]"
        for part in result.get("segments") or chunks:
            times = " - ".join("?" if x is None else f"{x:.2f}" for x in part.get("timestamp", ()))
            yield f"{times}  {part['text'].strip()}".lstrip()

    def render(self, suffix: str, input: Any, result: Any) -> bytes:
        return subrip(cues_of(result["segments"]))

    def _recipe_with(self, num_beams: int | None, max_new_tokens: int | None) -> GenerationRecipe:
        recipe = self.recipe
        limits = {
            "num_beams": (num_beams, recipe.num_beams),
            "max_new_tokens": (max_new_tokens, recipe.context),
        }
        for name, (value, most) in limits.items():
            if value is None:
                continue
            require_count(name, value, most=most)
            recipe = replace(recipe, **{name: value})  # type: ignore[arg-type]
        return recipe

    def _chunks(
        self, transcript: Transcript, spell: _Spell, shows_times: bool, shows_language: bool
    ) -> Iterator[dict[str, Any]]:
        tokens = [token for segment in transcript.segments for token in segment.tokens]
        language = next(filter(None, map(self.markers.language_named, transcript.prompt)), None)
        for words, *times in chunks_of(tokens, self.markers, self.framing.positions):
            chunk: dict[str, Any] = {"language": language} if shows_language else {}
            if shows_times:
                chunk["timestamp"] = tuple(map(self._seconds, times))
            yield chunk | {"text": spell(words)}

    def _segments(self, transcript: Transcript, spell: _Spell) -> Iterator[dict[str, Any]]:
        for tokens, *times in transcript.segments:
            words = [token for token in tokens if self.markers.is_word(token)]
            yield {"timestamp": tuple(map(self._seconds, times)), "text": spell(words)}

    def _seconds(self, positions: float | None) -> float | None:
        return None if positions is None else round(positions * self.framing.position_seconds, 2)


def _tokenizer(model: Model) -> Tokenizer:
    return Tokenizer(model.program.assets)
