"""Takes texts through a model's `forward`, in batches that change no text's answer."""

from abc import ABC
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rushlight.errors import FileError, InputError
from rushlight.format.dtypes import Array
from rushlight.format.program import Method
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task, forward_of, kept
from rushlight.tasks.batches import axis_range, batches_of_one_length, run_rows
from rushlight.tasks.options import OptionError, UnfitError
from rushlight.tasks.text import TOKEN_INPUTS, SentenceEncoder, TextRecipe, pad
from rushlight.tasks.tokenizer import Tokens, Window


class Batch(NamedTuple):
    places: Sequence[int]
    outputs: dict[str, Array]
    mask: Array


class Reader:
    def __init__(self, assets: Mapping[str, bytes], method: Method) -> None:
        if (recipe := TextRecipe.find(assets)) is None:
            raise FileError(f"The file lacks its {TextRecipe.NAME}. Compile the model again.")
        self.recipe, self._method = recipe, method
        self._shortest, self.longest = axis_range(method, 1)
        self.encoder = SentenceEncoder(recipe, assets, self.longest)
        self.tokenizer = self.encoder.tokenizer
        # A module of the user's own may have other names for them, in the usual order.
        names = list(map(str, method.arguments.keys))
        spare = (name for name in TOKEN_INPUTS if name not in names)
        self._roles = {name: name if name in TOKEN_INPUTS else next(spare) for name in names}

    @staticmethod
    def of(model: Model) -> "Reader":
        return kept(model, _new_reader)

    def windows(
        self, texts: Sequence[str], passage: int, length: int | None, overlap: int, option: str
    ) -> list[Window]:
        """Of the text with this index. The overlap is the option of this name."""
        whole = self.tokenizer.whole(texts, passage)
        if length is None or len(whole.tokens.ids) <= length:
            return [whole]
        room = length - (len(whole.tokens.ids) - len(whole.origins))
        if room <= overlap:
            raise OptionError(
                f"A window of {length} tokens has room for {max(room, 0)} of the passage's, and "
                f"`{option}` repeats {overlap} of them. Give a smaller one"
                f"{', or a shorter query' if len(texts) > 1 else ''}."
            )
        return self.tokenizer.windows(texts, passage, length, overlap, self.recipe.truncation_side)

    def arguments(self, rows: Sequence[Tokens]) -> dict[str, Array]:
        """Those of the method, for all the rows as one batch."""
        return self._as_arguments(pad(rows, self.recipe, self._shortest))

    def batches(self, model: Model, rows: Sequence[Tokens], main: str) -> Iterator[Batch]:
        """Only rows of one length share one, so none is padded for its neighbour's sake.

        The first output is called `main`, if the model does not name it.
        """
        for places in batches_of_one_length([max(len(row.ids), self._shortest) for row in rows]):
            tokens = pad([rows[place] for place in places], self.recipe, self._shortest)
            if not (mask := tokens["attention_mask"]).all():
                self._require_harmless_padding()
            outputs = run_rows(model, self._method, self._as_arguments(tokens), main)
            yield Batch(places, outputs, mask)

    def outputs(self, model: Model, rows: Sequence[Tokens], main: str) -> list[dict[str, Array]]:
        """Each row's, in order."""
        found = {
            place: {name: array[number] for name, array in batch.outputs.items()}
            for batch in self.batches(model, rows, main)
            for number, place in enumerate(batch.places)
        }
        return [found[place] for place in range(len(rows))]

    def unpadded(self, values: Array, row: Tokens) -> Array:
        """From an output that has a value for each of the row's tokens."""
        count = len(row.ids)
        return values[:count] if self.recipe.pad_side == "right" else values[-count:]

    def _as_arguments(self, tokens: Mapping[str, Array]) -> dict[str, Array]:
        types = tokens["token_type_ids"] * tokens["attention_mask"]
        if "token_type_ids" not in self._roles.values() and types.any():
            raise UnfitError(
                "These texts need token_type_ids, which this file does not take. Compile the model "
                "with its default inputs."
            )
        specs = zip(self._roles.items(), self._method.signature.inputs, strict=True)
        return {name: tokens[role].astype(spec.dtype) for (name, role), spec in specs}

    def _require_harmless_padding(self) -> None:
        if "attention_mask" not in self._roles.values():
            problem = "the model takes no attention mask"
        elif self.recipe.pad_id is None:
            problem = "padding changes this model's answers"
        else:
            return
        raise UnfitError(
            f"These sentences must be padded to {self._shortest} tokens, but {problem}. "
            "Compile it with its default inputs, which take any length."
        )


def _new_reader(model: Model) -> Reader:
    return Reader(model.program.assets, forward_of(model))


class TextTask(Task, ABC):
    TAKES, TOGETHER = "text", 512

    MAIN_OUTPUT = "logits"

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        reader, (least, _) = Reader.of(model), axis_range(forward_of(model), 0)
        return reader.arguments(reader.encoder.encode(as_texts([input]), query) * least)

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        reader = Reader.of(model)
        rows = reader.encoder.encode(as_texts(inputs), query)
        return reader.outputs(model, rows, self.MAIN_OUTPUT)


def as_texts(inputs: Sequence[object]) -> list[str]:
    for input in inputs:
        if not isinstance(input, str):
            raise InputError(f"This model takes text, as a str, not a {type(input).__name__}.")
    return list(map(str, inputs))
