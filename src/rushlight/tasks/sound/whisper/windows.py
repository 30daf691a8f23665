"""Decodes a recording's windows in turn. Each starts where the last one's finished words ended."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import named_outputs
from rushlight.tasks.generation.adjustments import Adjustments
from rushlight.tasks.generation.beams import search
from rushlight.tasks.generation.decoder import Decoder
from rushlight.tasks.generation.recipe import GenerationRecipe
from rushlight.tasks.sound.whisper.markers import Markers
from rushlight.tasks.sound.whisper.spectrogram import Spectrogram
from rushlight.tasks.sound.whisper.timestamps import Segment, constrain, cut


class Transcript(NamedTuple):
    prompt: list[int]
    segments: list[Segment]


@dataclass(frozen=True)
class Listener:
    model: Model
    recipe: GenerationRecipe
    markers: Markers
    opening: list[int | None]
    has_timestamps: bool

    def transcribe(self, sound: Spectrogram, progress: Callable[[float], None]) -> Transcript:
        window, stride = sound.framing.window, sound.framing.stride
        decoder = self._hear(sound.features(0))
        detect = partial(self._detect_language, decoder)
        prompt = self.markers.prompt(self.opening, self.has_timestamps, detect)
        segments: list[Segment] = []
        frame = 0
        for number in count(1):
            tokens = self._decode(decoder, prompt, self._most_tokens(len(prompt), number))
            length = min(sound.frames - frame, window) / stride
            finished, heard = cut(tokens, self.markers, length)
            segments += [segment.delayed(frame / stride) for segment in finished]
            frame += round(heard * stride)
            progress(min(frame / sound.frames, 1))
            if frame >= sound.frames:
                break
            decoder = self._hear(sound.features(frame))
        return Transcript(prompt, segments)

    def _hear(self, features: Array) -> Decoder:
        states, *_ = named_outputs(self.model(features)).values()
        return Decoder(self.model, states)

    def _detect_language(self, decoder: Decoder) -> int:
        (logits,) = decoder.logits_after([[self.markers.start]])
        return max(sorted(self.markers.languages.values()), key=logits.__getitem__)

    def _most_tokens(self, prompt_length: int, window_number: int) -> int:
        """transformers adds the prompt's length to `max_length` once more for each window."""
        recipe = self.recipe
        most = recipe.max_new_tokens
        if most is None:
            most = (recipe.max_length or recipe.context) + (window_number - 1) * prompt_length
        return min(most, recipe.context - prompt_length)

    def _decode(self, decoder: Decoder, prompt: list[int], most: int) -> list[int]:
        """The tokens that follow the prompt, less the one that ends them."""
        adjustments, ends = Adjustments(self.recipe, prompt, most), self.recipe.end_tokens

        def adjust(scores: Array, sequence: list[int]) -> Array:
            scores = adjustments.apply(scores, sequence)
            if self.has_timestamps:
                constrain(scores, sequence[len(prompt) :], self.markers)
            return scores

        if (beams := self.recipe.beams).count > 1:
            tokens = search(decoder.logits_after, adjust, prompt, beams, ends, most).tokens
        else:
            tokens = []
            while len(tokens) < most and not (tokens and tokens[-1] in ends):
                (logits,) = decoder.logits_after([sequence := prompt + tokens])
                tokens.append(int(np.argmax(adjust(logits, sequence))))
        return tokens[:-1] if tokens[-1] in ends else tokens
