"""Runs any number of rows through a model that accepts only some batch sizes."""

from collections.abc import Mapping

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.format.program import Method
from rushlight.runtime.model import Model
from rushlight.tasks.base import named_outputs

_LARGEST_BATCH = 32


def axis_range(method: Method, axis: int) -> tuple[int, int | None]:
    """The least and the greatest size that the first input may have on an axis."""
    size = method.signature.inputs[0].shape[axis]
    if isinstance(size, int):
        return size, size
    for symbol in method.signature.symbols:
        if symbol.name == size:
            return max(symbol.low or 1, 1), symbol.high
    return 1, None


def run_rows(
    model: Model, method: Method, inputs: Mapping[str, Array], first_name: str
) -> dict[str, Array]:
    """Splits the rows into batches, fills up the last with repeats, and joins the results.

    If the model gives a tuple, its first result is called `first_name`.
    """
    least, most = axis_range(method, 0)
    step = max(least, min(most or _LARGEST_BATCH, _LARGEST_BATCH))
    total = len(next(iter(inputs.values())))
    parts = []
    for start in range(0, total, step):
        count = min(step, total - start)
        rows = start + np.arange(max(count, least)) % count
        result = model.run(method.name, **{name: array[rows] for name, array in inputs.items()})
        outputs = named_outputs(result, first_name).items()
        parts.append({name: x[:count] for name, x in outputs if x.shape[:1] == rows.shape})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
