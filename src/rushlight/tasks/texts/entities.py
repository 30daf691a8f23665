"""The names in a text: a label for each token, which may be joined into words and phrases."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.labels import softmax
from rushlight.tasks.options import require_choice, require_count
from rushlight.tasks.text import sentence_name
from rushlight.tasks.texts.reader import Reader, TextTask, as_texts
from rushlight.tasks.tokenizer import Tokenizer, Window

Strategy: TypeAlias = Literal["none", "simple", "first", "average", "max"]

_T = TypeVar("_T")
_Entity: TypeAlias = dict[str, Any]
_SCORES_OF_A_WORD: dict[str, Callable[[Array], Array]] = {
    "first": lambda scores: scores[0],
    "average": lambda scores: scores.mean(axis=0),
    "max": lambda scores: scores[scores.max(axis=1).argmax()],
}


class _Piece(NamedTuple):
    """A token, or the tokens of a word."""

    text: str
    start: int
    end: int
    scores: Array
    place: int
    continues_word: bool


@dataclass(frozen=True)
class Entities(TextTask):
    labels: list[str]
    unknown_id: int | None
    marks_subwords: bool
    """Whether a token within a word has a prefix, such as ##. If not, spaces divide words."""

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        aggregation_strategy: Strategy = "none",
        stride: int | None = None,
        ignore_labels: Sequence[str] = ("O",),
    ) -> Iterable[Any]:
        require_choice("aggregation_strategy", aggregation_strategy, get_args(Strategy))
        if stride is not None:
            require_count("stride", stride, least=0)
        ignored = {ignore_labels} if isinstance(ignore_labels, str) else set(ignore_labels)
        reader, texts = Reader.of(model), as_texts(inputs)
        windows = [_windows(reader, text, place, stride) for place, text in enumerate(texts)]
        rows = [window.tokens for group in windows for window in group]
        outputs = iter(reader.outputs(model, rows, "logits"))
        for text, group in zip(texts, windows, strict=True):
            found = []
            for window, output in zip(group, islice(outputs, len(group)), strict=True):
                scores = softmax(reader.unpadded(output["logits"], window.tokens))
                pieces = self._pieces(reader.tokenizer, text, window, scores)
                found += self._aggregated(reader.tokenizer, pieces, aggregation_strategy)
            found = [entity for entity in found if _label_of(entity) not in ignored]
            yield _without_overlaps(found) if len(group) > 1 else found

    def describe(self, result: Any) -> Iterable[str]:
        width = max((len(_label_of(entity)) for entity in result), default=0)
        lines = [f"{x['score']:7.1%}  {_label_of(x):{width}}  {x['word']}" for x in result]
        return lines or ["No entities."]

    def _pieces(
        self, tokenizer: Tokenizer, text: str, window: Window, scores: Array
    ) -> Iterator[_Piece]:
        for place, (start, end, _) in window.origins.items():
            name = tokenizer.name_of(token := window.tokens.ids[place])
            if token == self.unknown_id:
                name, continues = text[start:end], False
            elif self.marks_subwords:
                continues = len(name) != end - start
            else:
                continues = start > 0 and " " not in text[start - 1 : start + 1]
            yield _Piece(name, start, end, scores[place], place, continues)

    def _aggregated(
        self, tokenizer: Tokenizer, pieces: Iterable[_Piece], strategy: Strategy
    ) -> list[_Entity]:
        if merge := _SCORES_OF_A_WORD.get(strategy):
            pieces = [
                word[0]._replace(
                    text=tokenizer.join([piece.text for piece in word]),
                    end=word[-1].end,
                    scores=merge(np.stack([piece.scores for piece in word])),
                )
                for word in _runs(pieces, lambda _, piece: piece.continues_word)
            ]
        entities = [
            {
                "entity": self.labels[piece.scores.argmax()],
                "score": float(piece.scores.max()),
                "index": piece.place,
                "word": piece.text,
                "start": piece.start,
                "end": piece.end,
            }
            for piece in pieces
        ]
        if strategy == "none":
            return entities
        return [_phrase(tokenizer, run) for run in _runs(entities, _continues_phrase)]


def _windows(reader: Reader, text: str, place: int, stride: int | None) -> list[Window]:
    """With no stride, there is only the first."""
    windows = reader.windows([text], 0, reader.encoder.limit, stride or 0, "stride")
    if stride is None and len(windows) > 1:
        count = len(reader.tokenizer.encode(text).ids)
        advice = " To read all of it, give a `stride` (--stride)."
        reader.encoder.warn_of_cut(sentence_name(place), count, advice)
        return windows[:1]
    return [window for window in windows if window.origins]


def _runs(items: Iterable[_T], continues: Callable[[_T, _T], bool]) -> list[list[_T]]:
    runs: list[list[_T]] = []
    for item in items:
        if runs and continues(runs[-1][-1], item):
            runs[-1].append(item)
        else:
            runs.append([item])
    return runs


def _continues_phrase(previous: _Entity, entity: _Entity) -> bool:
    """B-PER begins a person's name, and I-PER or a plain PER goes on with one."""
    before, label = previous["entity"], entity["entity"]
    return not label.startswith("B-") and _kind(label) == _kind(before)


def _kind(label: str) -> str:
    return label[2:] if label.startswith(("B-", "I-")) else label


def _phrase(tokenizer: Tokenizer, run: list[_Entity]) -> _Entity:
    return {
        "entity_group": run[0]["entity"].split("-", 1)[-1],
        "score": sum(entity["score"] for entity in run) / len(run),
        "word": tokenizer.join([entity["word"] for entity in run]),
        "start": run[0]["start"],
        "end": run[-1]["end"],
    }


def _label_of(entity: _Entity) -> str:
    return str(entity["entity"] if "entity" in entity else entity["entity_group"])


def _without_overlaps(entities: list[_Entity]) -> list[_Entity]:
    """Where two windows found the same words, the longer find stays, or else the surer."""
    kept: list[_Entity] = []
    for entity in sorted(entities, key=lambda x: x["start"]):
        if kept and entity["start"] < kept[-1]["end"]:
            kept[-1] = max(kept[-1], entity, key=lambda x: (x["end"] - x["start"], x["score"]))
        else:
            kept.append(entity)
    return kept
