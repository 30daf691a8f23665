"""What the tasks share that run a model once over a stretch of sound."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import PREPARE, Task, forward_of
from rushlight.tasks.batches import run_rows
from rushlight.tasks.sound.recording import name_of
from rushlight.tasks.sound.samples import Spans, read_blocks

MASKED = "masked"
"""The model with a mask, which `forward` lacks. It is there only if `prepare` gives one."""


@dataclass(frozen=True)
class Listening(Task):
    TAKES = "sound"

    rate: int
    shortest: int
    """The fewest samples that the model takes."""
    length: int | None
    """The most that it hears, if its features have a fixed size."""

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        return _as_arguments(model, self._features(model, input, self.whole(model, input))[0])

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        for input in inputs:
            yield {"logits": self.logits(model, input, self.whole(model, input))[0]}

    def whole(self, model: Model, input: object) -> Array:
        blocks = read_blocks(model, input, self.rate)
        if self.length is None:
            return np.concatenate(list(blocks))
        samples = Spans(blocks).read(0, self.length + 1)
        if len(samples) > self.length:
            warnings.warn(
                f"{name_of(input)} is longer than the {self.length / self.rate:.3g} seconds that "
                "this model hears, and the rest is left out.",
                stacklevel=2,
            )
        return samples[: self.length]

    def logits(self, model: Model, input: object, samples: Array) -> Array:
        """As a batch of one. The samples are the input's, or some of them."""
        features = self._features(model, input, samples)
        try:
            if len(features) > 1:
                return np.asarray(model.run(MASKED, *features))
            arguments = _as_arguments(model, features[0])
            return run_rows(model, forward_of(model), arguments, "logits")["logits"]
        except InputError as error:
            raise InputError(
                f"{name_of(input)} does not fit the sizes that this file was compiled for. {error}"
            ) from error

    def _features(self, model: Model, input: object, samples: Array) -> Sequence[Array]:
        if len(samples) < self.shortest:
            raise InputError(
                f"{name_of(input)} is too short. This model needs at least "
                f"{1000 * self.shortest / self.rate:.3g} milliseconds of sound."
            )
        features = model.run(PREPARE, samples)
        return [features] if isinstance(features, np.ndarray) else list(features)


def _as_arguments(model: Model, features: Array) -> dict[str, Array]:
    """A caller's own examples may have added a mask."""
    method = forward_of(model)
    main, *masks = map(str, method.arguments.keys)
    specs = zip(masks, method.signature.inputs[1:], strict=True)
    return {main: features} | {name: np.ones(features.shape[:2], x.dtype) for name, x in specs}
