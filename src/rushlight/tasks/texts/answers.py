"""The words of a passage that answer a question, however long the passage is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.labels import softmax
from rushlight.tasks.options import UnfitError, require_count, require_query
from rushlight.tasks.texts.reader import Reader, TextTask, as_texts
from rushlight.tasks.tokenizer import Origin, Window

_USUAL_LENGTH, _USUAL_OVERLAP = 384, 128


class _Span(NamedTuple):
    score: float
    start: int
    end: int


@dataclass(frozen=True)
class Answers(TextTask):
    MAIN_OUTPUT = "start_logits"

    no_answer_id: int | None
    """The token, such as [CLS], at which the model points if the passage has no answer."""
    puts_question_first: bool

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        query: str,
        top_k: int = 1,
        max_answer_len: int = 15,
        max_seq_len: int | None = None,
        doc_stride: int | None = None,
        handle_impossible_answer: bool = False,
        align_to_words: bool = True,
    ) -> Iterable[Any]:
        require_query(query)
        require_count("top_k", top_k)
        require_count("max_answer_len", max_answer_len)
        reader, passages = Reader.of(model), as_texts(inputs)
        length, overlap = _window_sizes(reader, max_seq_len, doc_stride)
        windows = [self._windows(reader, query, text, length, overlap) for text in passages]
        rows = [window.tokens for group in windows for window in group]
        outputs = iter(reader.outputs(model, rows, self.MAIN_OUTPUT))
        for passage, group in zip(passages, windows, strict=True):
            spans, doubts = [], []
            for window, output in zip(group, islice(outputs, len(group)), strict=True):
                logits = (reader.unpadded(x, window.tokens) for x in islice(output.values(), 2))
                starts, ends, doubt = self._probabilities(window, *logits)
                origins = _whole_words(window) if align_to_words else [*window.origins.values()]
                spans += _best_distinct(_spans(origins, starts, ends, max_answer_len), top_k)
                doubts.append(doubt)
            if handle_impossible_answer:
                spans.append(_Span(min(doubts), 0, 0))
            best = _best_distinct(sorted(spans, key=lambda span: -span.score), top_k)
            answers = [{**x._asdict(), "answer": passage[x.start : x.end]} for x in best]
            yield answers if len(answers) > 1 else answers[0]

    def describe(self, result: Any) -> Iterable[str]:
        answers = result if isinstance(result, list) else [result]
        return (f"{x['score']:7.1%}  {x['answer'] or 'No answer.'}" for x in answers)

    def _windows(
        self, reader: Reader, question: str, passage: str, length: int, overlap: int
    ) -> list[Window]:
        texts = (question, passage) if self.puts_question_first else (passage, question)
        windows = reader.windows(
            texts, int(self.puts_question_first), length, overlap, "doc_stride"
        )
        if not windows[0].origins:
            raise InputError("The passage has no tokens. Give it some words.")
        return windows

    def _probabilities(
        self, window: Window, start_logits: Array, end_logits: Array
    ) -> tuple[Array, Array, float]:
        """That the answer starts at each token of the passage, that it ends there, and of none."""
        ids, count = window.tokens.ids, len(window.origins)
        nowhere = [
            n for n, x in enumerate(ids) if x == self.no_answer_id and n not in window.origins
        ]
        places = [*window.origins, *nowhere[:1]]
        starts, ends = softmax(start_logits[places]), softmax(end_logits[places])
        return starts[:count], ends[:count], float(starts[count:] @ ends[count:])


def _window_sizes(reader: Reader, length: int | None, overlap: int | None) -> tuple[int, int]:
    if length is None:
        length = min(_USUAL_LENGTH, reader.encoder.limit or _USUAL_LENGTH)
    require_count("max_seq_len", length)
    if length > (reader.longest or length):
        raise UnfitError(f"`max_seq_len` is {length}, and this model takes {reader.longest}.")
    if overlap is None:
        overlap = min(_USUAL_OVERLAP, length // 2)
    require_count("doc_stride", overlap, least=0)
    return length, overlap


def _whole_words(window: Window) -> list[Origin]:
    """Each token's origin, widened to its word."""
    origins = list(window.origins.values())
    starts = {origin.word: origin.start for origin in reversed(origins)}
    ends = {origin.word: origin.end for origin in origins}
    return [Origin(starts[x.word], ends[x.word], x.word) for x in origins]


def _spans(origins: list[Origin], starts: Array, ends: Array, longest: int) -> Iterator[_Span]:
    """Every span of at most this many tokens, the best first."""
    firsts, lasts = np.triu_indices(len(origins))
    is_short = lasts - firsts < longest
    firsts, lasts = firsts[is_short], lasts[is_short]
    scores = starts[firsts] * ends[lasts]
    for n in np.argsort(-scores, kind="stable"):
        yield _Span(float(scores[n]), origins[firsts[n]].start, origins[lasts[n]].end)


def _best_distinct(ranked: Iterable[_Span], count: int) -> list[_Span]:
    """The same characters may be reached from several tokens of a word, or several windows."""
    best: dict[tuple[int, int], _Span] = {}
    for span in ranked:
        best.setdefault((span.start, span.end), span)
        if len(best) == count:
            break
    return list(best.values())
