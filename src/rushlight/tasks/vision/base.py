"""What all tasks of images share: a photograph goes through `prepare`, `forward` and `finish`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from rushlight.errors import ExecutionError, InputError
from rushlight.format.dtypes import Array
from rushlight.format.program import Method, TreeKind
from rushlight.runtime.model import Model
from rushlight.tasks.base import PREPARE, Task, forward_of
from rushlight.tasks.batches import axis_range
from rushlight.tasks.image import read_pixels, title
from rushlight.tasks.options import OptionError, require_number

MISSHAPEN = "is too narrow or too small for this model"


class Sight(NamedTuple):
    """What `forward` made of a photograph."""

    outputs: Any
    size: tuple[int, int]
    """The photograph's height and width."""

    def pick(self, *names: str) -> list[Array]:
        """Outputs, each a batch of one. Those that have no names are taken in order."""
        if isinstance(outputs := self.outputs, Mapping):
            if missing := [name for name in names if name not in outputs]:
                raise OptionError(f"The model gives no {missing[0]}, only {', '.join(outputs)}.")
            return [outputs[name][:1] for name in names]
        parts = outputs if isinstance(outputs, tuple | list) else [outputs]
        return [part[:1] for part in parts[: len(names)]]


@dataclass(frozen=True)
class ImageTask(Task):
    TAKES = "image"

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        return _arguments(model, _pixels(model, input), input)

    def look(self, model: Model, input: Any) -> Sight:
        pixels = _pixels(model, input)
        return Sight(model(**_arguments(model, pixels, input)), pixels.shape[:2])


def _pixels(model: Model, input: Any) -> Array:
    channels, _ = axis_range(cast(Method, model.program.find_method(PREPARE)), 2)
    return read_pixels(input, channels)


def _arguments(model: Model, pixels: Array, input: object) -> dict[str, Any]:
    """A batch of the least size that `forward` takes, or a list of images if it takes that."""
    try:
        forward, prepared = forward_of(model), model.run(PREPARE, pixels)
    except (ExecutionError, InputError) as error:
        if isinstance(error, ExecutionError) and MISSHAPEN not in str(error):
            raise
        height, width, _ = pixels.shape
        raise InputError(f"At {width} by {height} pixels, {title(input)} {MISSHAPEN}.") from error
    name, tree = str(forward.arguments.keys[0]), forward.arguments.children[0]
    if tree.kind is not TreeKind.TENSOR:
        return {name: [prepared[0]] * len(tree.children)}
    return {name: np.repeat(prepared, axis_range(forward, 0)[0], axis=0)}


def share(name: str, value: object) -> Array:
    """An option from 0 to 1, as a method takes it."""
    require_number(name, value, "from 0 to 1", lambda x: 0 <= x <= 1)
    return np.array(value, np.float32)
