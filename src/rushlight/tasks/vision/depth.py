"""How near each pixel of a photograph is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight.runtime.model import Model
from rushlight.tasks.base import FINISH
from rushlight.tasks.vision import drawing


@dataclass(frozen=True)
class Depth(drawing.DrawnTask):
    def answer(self, model: Model, inputs: Sequence[Any]) -> Iterable[Any]:
        for input in inputs:
            sight = self.look(model, input)
            yield model.run(FINISH, *sight.pick("predicted_depth"), *sight.size)

    def describe(self, result: Any) -> Iterable[str]:
        return super().describe({"predicted_depth": result["predicted_depth"]})

    draw = staticmethod(drawing.with_depth)
