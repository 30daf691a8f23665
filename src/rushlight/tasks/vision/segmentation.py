"""The regions of a photograph, each with a label and a mask."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import FINISH
from rushlight.tasks.options import require_choice
from rushlight.tasks.vision import drawing
from rushlight.tasks.vision.base import share

FINISH_SEMANTIC = "finish_semantic"


@dataclass(frozen=True)
class _Regions(drawing.DrawnTask):
    labels: Sequence[str]

    def _by_label(self, classes: Array) -> list[dict[str, Any]]:
        present = np.flatnonzero(np.bincount(classes.ravel()))
        return [self._region(None, label, classes == label) for label in present]

    def _region(self, score: float | None, label: Any, is_inside: Array) -> dict[str, Any]:
        return {"score": score, "label": self.labels[label], "mask": is_inside * np.uint8(255)}

    def describe(self, result: Any) -> Iterable[str]:
        for region in result:
            score = "" if region["score"] is None else f"{region['score']:7.1%}  "
            area = np.count_nonzero(region["mask"]) / region["mask"].size
            yield f"{score}{region['label']}  ({area:.1%} of the image)"
        if not result:
            yield "Nothing scores above the threshold."

    draw = staticmethod(drawing.with_masks)


class Segmentation(_Regions):
    """The model scores each label at each place."""

    def answer(
        self, model: Model, inputs: Sequence[Any], *, subtask: Literal["semantic"] | None = None
    ) -> Iterable[Any]:
        require_choice("subtask", subtask, ["semantic", None])
        for input in inputs:
            sight = self.look(model, input)
            yield self._by_label(model.run(FINISH, *sight.pick("logits"), *sight.size))


@dataclass(frozen=True)
class QuerySegmentation(_Regions):
    """Each of the model's queries has scores for the labels, and a mask."""

    outputs: Sequence[str]
    subtasks: Sequence[str]

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        subtask: Literal["panoptic", "instance", "semantic"] | None = None,
        threshold: float = 0.9,
        mask_threshold: float = 0.5,
        overlap_mask_area_threshold: float = 0.5,
    ) -> Iterable[Any]:
        require_choice("subtask", subtask, [*self.subtasks, None])
        thresholds = (
            share("threshold", threshold),
            share("mask_threshold", mask_threshold),
            share("overlap_mask_area_threshold", overlap_mask_area_threshold),
        )
        for input in inputs:
            sight = self.look(model, input)
            arguments = *sight.pick(*self.outputs), *sight.size
            if subtask == "semantic":
                yield self._by_label(model.run(FINISH_SEMANTIC, *arguments))
                continue
            owners, scores, labels, are_kept = model.run(FINISH, *arguments, np.stack(thresholds))
            kept = np.flatnonzero(are_kept)
            yield [self._region(round(float(scores[n]), 6), labels[n], owners == n) for n in kept]
