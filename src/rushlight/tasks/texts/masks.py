"""The likeliest tokens for each mask in a text. The file's `head` scores the vocabulary."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.labels import softmax
from rushlight.tasks.options import OptionError, require_count
from rushlight.tasks.texts.embedding import STATES, Embedding, embed, refuse_query
from rushlight.tasks.texts.reader import Reader, as_texts
from rushlight.tasks.tokenizer import Tokenizer, Tokens

HEAD = "head"


@dataclass(frozen=True)
class FillMask(Embedding):
    mask_id: int
    pad_id: int | None
    embeds_the_rest: bool
    """Whether a text with no mask gives its embedding, as against an error."""

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        query: str | None = None,
        top_k: int = 5,
        targets: str | Sequence[str] | None = None,
    ) -> Iterable[Any]:
        refuse_query(query)
        require_count("top_k", top_k)
        reader = Reader.of(model)
        allowed = None if targets is None else _tokens_for(targets, reader.tokenizer)
        rows = reader.encoder.encode(as_texts(inputs), remedy=self._remedy)
        masked = [row for row in rows if self.mask_id in row.ids]
        plain = [row for row in rows if self.mask_id not in row.ids]
        if plain and not self.embeds_the_rest:
            mask = reader.tokenizer.name_of(self.mask_id)
            raise InputError(f"The text has no {mask}. Put one where a word is to be guessed.")
        guesses = {
            place: self._guesses(reader.tokenizer, masked[place], shares, top_k, allowed)
            for place, shares in self._shares(model, masked)
        }
        filled, embedded = map(guesses.get, range(len(masked))), iter(embed(model, plain))
        return [next(filled if self.mask_id in row.ids else embedded) for row in rows]

    def describe(self, result: Any) -> Iterable[str]:
        if isinstance(result, np.ndarray):
            return super().describe(result)
        guesses = [x for part in result for x in (part if isinstance(part, list) else [part])]
        return (f"{guess['score']:7.1%}  {guess['sequence']}" for guess in guesses)

    def _remedy(self, row: Tokens) -> str | None:
        return "Shorten it round its mask." if self.mask_id in row.ids else None

    def _shares(self, model: Model, rows: Sequence[Tokens]) -> Iterator[tuple[int, Array]]:
        """The place of each row, and the probability of every token at each of its masks."""
        reader = Reader.of(model)
        for batch in reader.batches(model, rows, STATES):
            for place, states in zip(batch.places, batch.outputs[STATES], strict=True):
                is_mask = np.equal(rows[place].ids, self.mask_id)
                logits = model.run(HEAD, reader.unpadded(states, rows[place])[is_mask])
                yield place, softmax(logits)

    def _guesses(
        self, tokenizer: Tokenizer, row: Tokens, shares: Array, count: int, allowed: Array | None
    ) -> list[Any]:
        """A list of them, or with several masks a list for each, in which the others show."""
        places = [place for place, token in enumerate(row.ids) if token == self.mask_id]
        tokens = np.arange(shares.shape[1]) if allowed is None else allowed

        def guess(place: int, token: int, score: float) -> dict[str, object]:
            filled = (*row.ids[:place], token, *row.ids[place + 1 :])
            kept = [each for each in filled if each != self.pad_id]
            return {
                "score": score,
                "token": token,
                "token_str": tokenizer.spell([token], shows_special_tokens=True),
                "sequence": tokenizer.spell(kept, shows_special_tokens=len(places) > 1),
            }

        lists = []
        for place, scores in zip(places, shares, strict=True):
            best = tokens[np.argsort(-scores[tokens], kind="stable")[:count]]
            lists.append([guess(place, int(token), float(scores[token])) for token in best])
        return lists if len(lists) > 1 else lists[0]


def _tokens_for(targets: str | Sequence[str], tokenizer: Tokenizer) -> Array:
    words = list(targets) if isinstance(targets, list | tuple) else [targets]
    if not words or not all(isinstance(word, str) for word in words):
        raise OptionError(f"`targets` must be one or more words, not {targets!r:.80}.")
    return np.unique([_token_for(str(word), tokenizer) for word in words])


def _token_for(word: str, tokenizer: Tokenizer) -> int:
    if (token := tokenizer.token_named(word)) is not None:
        return token
    if not (tokens := tokenizer.encode(word, adds_special_tokens=False).ids):
        raise OptionError(f"The target {word!r} has no tokens. Give a word.")
    if len(tokens) > 1:
        warnings.warn(
            f"The target {word!r} is not one token of this model's, so only its first, "
            f"{tokenizer.name_of(tokens[0])!r}, is scored.",
            stacklevel=2,
        )
    return tokens[0]
