"""Rounds a row a block at a time, and lets the later blocks make up for the earlier ones.

A layer's inputs have much in common, such as their mean and a few large channels. So errors that
cancel on some samples mostly cancel on other inputs too.
"""

import numpy as np

from rushlight.format.dtypes import FLOAT32, FLOAT64, Array
from rushlight.reference.ops.quantization import in_blocks

_MOST_SAMPLES = 64
_SAMPLE_WEIGHT = 3
"""What the squared error on one sample counts for, where that of one weight counts for 1.

With much more, the rounding would fit the samples at the cost of all other inputs.
"""


def samples_of(inputs: Array) -> Array:
    """Some of its rows, each with the same say."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    rows = rows[:: len(rows) // _MOST_SAMPLES + 1].astype(FLOAT64)
    norms = np.linalg.norm(rows, axis=1)
    counts = np.isfinite(norms) & (norms > 0)
    return np.asarray(rows[counts] / norms[counts, None] * _SAMPLE_WEIGHT**0.5, FLOAT32)


class Carrier:
    def __init__(self, samples: Array) -> None:
        self._blocks = blocks = in_blocks(samples).swapaxes(0, 1)
        from_here_on = np.cumsum((blocks @ blocks.mT)[::-1], 0)[::-1]
        self._shares = np.linalg.solve(from_here_on + np.eye(len(samples), dtype=FLOAT32), blocks)
        """Each block's part in the least-squares remedy that it and those after it have."""

    def round(self, exact: Array) -> Array:
        """Takes and gives steps, as (row, block, element)."""
        steps, errors = np.empty_like(exact), np.zeros((len(exact), self._blocks.shape[1]), FLOAT32)
        for n, (samples, share) in enumerate(zip(self._blocks, self._shares, strict=True)):
            steps[:, n] = np.rint(exact[:, n] - errors @ share).clip(-127, 127)
            errors += (steps[:, n] - exact[:, n]) @ samples.T
        return steps
