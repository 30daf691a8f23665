"""The tasks of images: their settings, and how results are shown. The core answers them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task, forward_of
from rushlight.tasks.binding.ports import arguments_of
from rushlight.tasks.binding.predictions import RawInput
from rushlight.tasks.image import raw_image, read_image
from rushlight.tasks.vision import drawing

EMBED_TEXT, FINISH_SEMANTIC = "embed_text", "finish_semantic"
CORNERS = ("xmin", "ymin", "xmax", "ymax")

_NOTHING_FOUND = "Nothing scores above the threshold."


@dataclass(frozen=True)
class ImageTask(Task):
    """A photograph goes through `prepare`, `forward` and `finish`."""

    TAKES = "image"

    def raw(self, model: Any, input: Any, progress: Any) -> AbstractContextManager[RawInput]:
        return nullcontext(raw_image(input))

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Any]:
        (flat,) = self.ask(model, "image/arguments", [input], {})
        return arguments_of(forward_of(model), iter(flat))


@dataclass(frozen=True)
class ImageLabels(ImageTask):
    MAIN_OUTPUT = "logits"

    labels: Sequence[str]


@dataclass(frozen=True)
class ZeroShotLabels(ImageTask):
    most_tokens: int
    pad_id: int | None
    """If the model was trained on texts that are all padded to the most."""


@dataclass(frozen=True)
class ImageEmbedding(ImageTask):
    states: str
    """The model's first output."""
    pooled: str | None = None
    """The output in which the model pools its states, if it does."""
    has_pooling: bool = False
    """Whether `finish` pools them instead, as the modules of sentence-transformers say."""

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        if self.has_pooling:
            return ({"embedding": row} for row in self.answer(model, inputs))
        return super().arrays(model, inputs, query)


class _Drawn(ImageTask):
    RENDERS = (".png", ".jpg", ".jpeg", ".webp")

    draw: ClassVar[Callable[[Any, Any], Any]]

    def render(self, suffix: str, input: Any, result: Any) -> bytes:
        return drawing.encoded(type(self).draw(read_image(input), result), suffix)


@dataclass(frozen=True)
class Depth(_Drawn):
    draw = drawing.with_depth

    def describe(self, result: Any) -> Iterable[str]:
        return super().describe({"predicted_depth": result["predicted_depth"]})


@dataclass(frozen=True)
class Detection(_Drawn):
    draw = drawing.with_boxes

    labels: Sequence[str]

    def describe(self, result: Any) -> Iterable[str]:
        for found in result:
            where = "({xmin}, {ymin}) to ({xmax}, {ymax})".format_map(found["box"])
            yield f"{found['score']:7.1%}  {found['label']}  {where}"
        if not result:
            yield _NOTHING_FOUND


class SuppressedDetection(Detection):
    """The model chooses and places its own boxes."""


@dataclass(frozen=True)
class Segmentation(_Drawn):
    """The model scores each label at each place."""

    draw = drawing.with_masks

    labels: Sequence[str]

    def describe(self, result: Any) -> Iterable[str]:
        for region in result:
            score = "" if region["score"] is None else f"{region['score']:7.1%}  "
            area = np.count_nonzero(region["mask"]) / region["mask"].size
            yield f"{score}{region['label']}  ({area:.1%} of the image)"
        if not result:
            yield _NOTHING_FOUND


@dataclass(frozen=True)
class QuerySegmentation(Segmentation):
    """Each of the model's queries has scores for the labels, and a mask."""

    outputs: Sequence[str]
    subtasks: Sequence[str]
