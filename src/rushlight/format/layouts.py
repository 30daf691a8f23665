"""How a weight's elements are ordered in a file. Every target reads the same layout."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rushlight.format.deferred import Deferred
from rushlight.format.dtypes import Array

PANEL_WIDTH = 16


@dataclass(frozen=True)
class Panels:
    """A weight of shape (outputs, inputs, *window), stored for a matrix product to stream.

    The order is (group, panel, *window, input, lane). A panel holds PANEL_WIDTH outputs of one
    group, and each group's last panel is padded with zeros.
    """

    groups: int = 1

    def stored_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        outputs, inputs, *window = shape
        panels = math.ceil(outputs // self.groups / PANEL_WIDTH)
        return (self.groups, panels, *window, inputs, PANEL_WIDTH)

    def stored_count(self, shape: tuple[int, ...]) -> int:
        return math.prod(self.stored_shape(shape))

    def pack(self, weight: Array) -> Array:
        groups, panels, *_ = self.stored_shape(weight.shape)
        outputs, *rest = weight.shape
        grouped = weight.reshape(groups, outputs // groups, *rest)
        if spare := -grouped.shape[1] % PANEL_WIDTH:
            grouped = np.concatenate([grouped, np.zeros((groups, spare, *rest), weight.dtype)], 1)
        split = grouped.reshape(groups, panels, PANEL_WIDTH, *rest)
        return np.ascontiguousarray(np.moveaxis(split, (3, 2), (-2, -1)))

    def pack_later(self, weight: Deferred) -> Deferred:
        """Its rows are the panels of all the groups."""
        groups, panels, *rest = self.stored_shape(weight.shape)
        per_group = len(weight) // groups

        def read(wanted: slice) -> Array:
            found = []
            for group in range(wanted.start // panels, -(-wanted.stop // panels)):
                own = (max(n - group * panels, 0) for n in (wanted.start, wanted.stop))
                start, stop = (group * per_group + min(n * PANEL_WIDTH, per_group) for n in own)
                found.append(Panels().pack(weight[start:stop])[0])
            return np.concatenate(found) if len(found) > 1 else found[0]

        grain = -(-weight.grain // PANEL_WIDTH)
        return replace(weight, shape=(groups * panels, *rest), read=read, grain=grain)

    def unpack(self, stored: Array, shape: tuple[int, ...]) -> Array:
        groups, panels, *depth, _ = self.stored_shape(shape)
        stored = stored.reshape(groups, panels, *depth, PANEL_WIDTH)
        padded = np.moveaxis(stored, -1, 2).reshape(groups, panels * PANEL_WIDTH, *depth)
        weight = padded[:, : shape[0] // groups].reshape(shape[0], *depth)
        return np.ascontiguousarray(np.moveaxis(weight, -1, 1))
