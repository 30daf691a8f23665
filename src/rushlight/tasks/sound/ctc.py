"""Speech to text with a model that gives a piece of text, or a blank, for each frame."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any, ClassVar, Literal, NamedTuple

from rushlight.runtime.model import Model
from rushlight.tasks.base import FINISH
from rushlight.tasks.options import OptionError, require_choice, require_number
from rushlight.tasks.sound.listening import Listening
from rushlight.tasks.sound.samples import Spans, read_blocks
from rushlight.tasks.sound.subtitles import SUBRIP, cues_of, in_lines, subrip
from rushlight.tasks.tokenizer import without_loose_spaces

_USUAL_CHUNK_SECONDS = 30


class Piece(NamedTuple):
    text: str
    start: int
    stop: int
    """In frames."""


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

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        return_timestamps: bool | Literal["word", "char"] | None = None,
        chunk_length_s: float = _USUAL_CHUNK_SECONDS,
        stride_length_s: float | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Iterable[Any]:
        require_choice(
            "return_timestamps", return_timestamps or False, (False, True, "word", "char")
        )
        chunk, margin = self._chunk_and_margin(chunk_length_s, stride_length_s)
        for input in inputs:
            spans = Spans(read_blocks(model, input, self.rate, progress))
            yield self.written(self._tokens(model, input, spans, chunk, margin), return_timestamps)

    def render(self, suffix: str, input: Any, result: Any) -> bytes:
        return subrip(in_lines(cues_of(result["chunks"])))

    def written(self, tokens: Iterable[int], timestamps: object = None) -> dict[str, Any]:
        pieces = list(self._collapsed(tokens))
        text = "".join(piece.text for piece in pieces).strip()
        text = text.lower() if self.lowercase else text
        result: dict[str, Any] = {
            "text": without_loose_spaces(text) if self.cleans_spaces else text
        }
        if timestamps:
            result["chunks"] = [
                {"text": text, "timestamp": (self._seconds(start), self._seconds(stop))}
                for text, start, stop in (pieces if timestamps == "char" else self._words(pieces))
            ]
        return result

    def _chunk_and_margin(self, chunk_seconds: Any, margin_seconds: Any) -> tuple[int, int]:
        """In samples, and each a whole number of frames."""
        for name, seconds in (
            ("chunk_length_s", chunk_seconds),
            ("stride_length_s", margin_seconds or 0),
        ):
            require_number(name, seconds, "of seconds", lambda x: x >= 0)
        if chunk_seconds == 0:
            return sys.maxsize, 0
        chunk, margin = (
            round(seconds * self.rate / self.frame) * self.frame
            for seconds in (
                chunk_seconds,
                chunk_seconds / 6 if margin_seconds is None else margin_seconds,
            )
        )
        if chunk <= 2 * margin or chunk < self.shortest:
            raise OptionError(
                "`chunk_length_s` must be more than twice `stride_length_s`, and at least "
                f"{self.shortest / self.rate:.3g} seconds."
            )
        return chunk, margin

    def _tokens(
        self, model: Model, input: object, spans: Spans, chunk: int, margin: int
    ) -> Iterator[int]:
        """Chunks overlap, and the frames in their margins, which lack context, are dropped."""
        for start in count(0, chunk - 2 * margin):
            samples = spans.read(start, start + chunk + 1)
            samples, is_last = samples[:chunk], len(samples) <= chunk
            if start and len(samples) < self.shortest:
                return
            frames = round(len(samples) / self.frame)
            dropped = round(margin / len(samples) * frames)
            tokens = model.run(FINISH, self.logits(model, input, samples))[0].tolist()
            yield from tokens[dropped if start else 0 : None if is_last else frames - dropped]
            if is_last:
                return

    def _collapsed(self, tokens: Iterable[int]) -> Iterator[Piece]:
        stop = 0
        for text, repeats in groupby(self.pieces[token] for token in tokens):
            start, stop = stop, stop + len(list(repeats))
            if text is not None:
                yield Piece(self.space if text == self.delimiter else text, start, stop)

    def _words(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        for is_space, group in groupby(pieces, lambda piece: piece.text == self.space):
            if not is_space:
                word = list(group)
                yield Piece("".join(piece.text for piece in word), word[0].start, word[-1].stop)

    def _seconds(self, frames: int) -> float:
        return frames * self.frame / self.rate
