"""How a weight's elements are ordered in a file. Every target reads the same layout."""

import math
from dataclasses import dataclass

import numpy as np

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
        groups, panels, *depth, _ = self.stored_shape(weight.shape)
        per_group = weight.shape[0] // groups
        padded = np.zeros((groups, panels * PANEL_WIDTH, *depth), weight.dtype)
        padded[:, :per_group] = np.moveaxis(weight, 1, -1).reshape(groups, per_group, *depth)
        split = padded.reshape(groups, panels, PANEL_WIDTH, *depth)
        return np.ascontiguousarray(np.moveaxis(split, 2, -1))

    def unpack(self, stored: Array, shape: tuple[int, ...]) -> Array:
        groups, panels, *depth, _ = stored.shape
        padded = np.moveaxis(stored, -1, 2).reshape(groups, panels * PANEL_WIDTH, *depth)
        weight = padded[:, : shape[0] // groups].reshape(shape[0], *depth)
        return np.ascontiguousarray(np.moveaxis(weight, -1, 1))
