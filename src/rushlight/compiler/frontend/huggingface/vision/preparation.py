"""The method `prepare`: from a photograph's bytes to the pixels that a model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from PIL import Image
from torch import Tensor

from rushlight.compiler.frontend.decompositions.idioms import size_from
from rushlight.compiler.frontend.huggingface.vision.geometry import (
    Exactly,
    Frame,
    Pair,
    Rule,
    as_size,
    unchanged,
)
from rushlight.compiler.frontend.libraries.photographs import resize_bytes
from rushlight.tasks.media import MISSHAPEN

_MOST_PIXELS = 100_000_000


@dataclass(frozen=True)
class Geometry:
    resize: Rule
    resampling: int
    frame: Frame

    @property
    def fixed_size(self) -> Pair | None:
        """Of the result, if it is the same for every photograph."""
        last = self.resize if self.frame.rule is unchanged else self.frame.rule
        return last.pair if isinstance(last, Exactly) else None

    def size_for(self, pair: Pair) -> list[int]:
        return self.frame.rule(self.resize(as_size(pair))).long().tolist()


class Preparation(torch.nn.Module):
    """Takes uint8 (row, column, channel), and gives float32 (1, channel, row, column)."""

    black: Tensor
    gain: Tensor

    def __init__(
        self, geometry: Geometry, black: Sequence[float], white: Sequence[float], is_bgr: bool
    ) -> None:
        """`black` and `white` are what those colours become, in each channel of the result."""
        super().__init__()
        self.geometry, self.is_bgr, self.turns = geometry, is_bgr, _pillow_turns()
        low, high = torch.tensor([black, white], dtype=torch.float64)[..., None, None]
        self.register_buffer("black", low.float())
        self.register_buffer("gain", ((high - low) / 255).float())

    def forward(self, pixels: Tensor) -> Tensor:
        geometry, frame = self.geometry, self.geometry.frame
        if geometry.resize is unchanged and frame.rule is unchanged:
            return self._normalized(pixels)
        size = as_size((pixels.shape[0], pixels.shape[1]))
        resized = geometry.resize(size)
        seen = frame.rule(resized)
        fits = (resized.min() >= 1) & (seen.prod() <= _MOST_PIXELS)
        torch._assert_async(fits, f"the image {MISSHAPEN}")
        corner = frame.centring((resized - seen) / 2) if frame.centring else seen * 0
        window = [*(geometry.fixed_size or map(size_from, seen.long()))]
        kernel = int(geometry.resampling)
        result = self._normalized(resize_bytes(pixels, resized, corner, window, kernel, self.turns))
        if not frame.pads:
            return result
        places = (corner[axis] + torch.arange(count) for axis, count in enumerate(window))
        rows, columns = ((at >= 0) & (at < resized[axis]) for axis, at in enumerate(places))
        return torch.where(rows[:, None] & columns, result, 0)

    def _normalized(self, pixels: Tensor) -> Tensor:
        planes = (pixels.flip(2) if self.is_bgr else pixels).permute(2, 0, 1)
        return (planes * self.gain + self.black)[None]


@cache
def _pillow_turns() -> bool:
    """Whether it may begin with the vertical pass, which its older releases never do."""
    image = Image.frombytes("L", (8, 32), bytes(n * n % 251 for n in range(256)))
    return image.resize((7, 9)) != image.resize((7, 32)).resize((7, 9))
