"""The things in a photograph, each with a label, a score and a box."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import FINISH
from rushlight.tasks.vision import drawing
from rushlight.tasks.vision.base import Sight, share

CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class Detection(drawing.DrawnTask):
    labels: Sequence[str]

    def answer(
        self, model: Model, inputs: Sequence[Any], *, threshold: float = 0.5
    ) -> Iterable[Any]:
        least = share("threshold", threshold)
        for input in inputs:
            found = zip(*self._candidates(model, self.look(model, input)), strict=True)
            yield [
                {
                    "score": float(score),
                    "label": self._name(label),
                    "box": dict(zip(CORNERS, map(int, box), strict=True)),
                }
                for score, label, box in found
                if score > least
            ]

    def _name(self, label: int) -> str:
        return self.labels[label] if label < len(self.labels) else f"LABEL_{label}"

    def _candidates(self, model: Model, sight: Sight) -> Sequence[Array]:
        """Their scores, the numbers of their labels, and their corners in pixels."""
        outputs = sight.pick("logits", "pred_boxes")
        return tuple(model.run(FINISH, *outputs, np.array(sight.size, np.float32)))

    def describe(self, result: Any) -> Iterable[str]:
        for found in result:
            where = "({xmin}, {ymin}) to ({xmax}, {ymax})".format_map(found["box"])
            yield f"{found['score']:7.1%}  {found['label']}  {where}"
        if not result:
            yield "Nothing scores above the threshold."

    draw = staticmethod(drawing.with_boxes)


class SuppressedDetection(Detection):
    """The model takes a list of photographs, and chooses and places its own boxes."""

    def _candidates(self, model: Model, sight: Sight) -> Sequence[Array]:
        scores, labels, boxes = (sight.outputs[0][name] for name in ("scores", "labels", "boxes"))
        size = np.array(sight.size, np.float32)
        return scores, labels, model.run(FINISH, boxes, size) if len(boxes) else boxes
