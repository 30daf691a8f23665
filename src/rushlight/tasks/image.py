"""Reads photographs, and prepares them as the model's transformers processor does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.tasks.assets import Asset, import_extra

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_RESIZED_PIXELS = 100_000_000


@dataclass(frozen=True)
class ImageRecipe(Asset):
    """Resize, crop the centre, rescale and normalise. Sizes are (height, width)."""

    NAME = "image.json"

    resize: int | Sequence[int] | None
    """A number is the length of the shorter edge, and keeps the aspect ratio."""
    resample: int
    """One of Pillow's filters."""
    crop: Sequence[int] | None
    scale: float
    mean: Sequence[float]
    std: Sequence[float]
    bgr: bool = False

    def apply(self, image: Image) -> Array:
        """An RGB or a grey image as float32 (channel, height, width)."""
        if self.resize is not None:
            image = image.resize(_resized(image.size, self.resize), self.resample)
        if self.crop is not None:
            height, width = self.crop
            left, top = (image.width - width) // 2, (image.height - height) // 2
            image = image.crop((left, top, left + width, top + height))
        samples = np.atleast_3d(np.asarray(image, np.float64))
        pixels: Array = (samples * self.scale).astype(np.float32)
        pixels = (pixels - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        planes = pixels.transpose(2, 0, 1)
        return np.ascontiguousarray(planes[::-1] if self.bgr else planes)


def _resized(size: tuple[int, int], target: int | Sequence[int]) -> tuple[int, int]:
    """Takes and gives Pillow's (width, height)."""
    if not isinstance(target, int):
        return target[1], target[0]
    width, height = size
    longer = int(target * max(size) / min(size))
    if target * longer > _MOST_RESIZED_PIXELS:
        raise InputError(f"An image of {width} by {height} pixels is too narrow. Crop it first.")
    return (target, longer) if width <= height else (longer, target)


def read_image(path: Path, mode: str = "RGB") -> Image:
    """The picture as a viewer shows it: upright, 8 bits deep, and over white where transparent."""
    pillow = import_extra("PIL.Image", "Reading an image")
    from PIL import ImageOps

    try:
        with pillow.open(path) as stored:
            image = _to_eight_bits(ImageOps.exif_transpose(stored), stored.format)
            if image.has_transparency_data:
                white = pillow.new("RGBA", image.size, "white")
                image = pillow.alpha_composite(white, image.convert("RGBA"))
            return image.convert("RGB").convert(mode)
    except pillow.UnidentifiedImageError as error:
        raise InputError(
            f"{path} is not an image that Pillow can read. Try PNG or JPEG."
        ) from error
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the image {path}: {reason}.") from error


def _to_eight_bits(image: Image, file_format: str | None) -> Image:
    """Pillow's own conversion clips deeper samples at 255, where they should be scaled."""
    from PIL.Image import fromarray

    if image.mode.startswith("I;16") or (image.mode == "I" and file_format in ("PNG", "PPM")):
        samples = np.asarray(image)
        grey = np.rint(samples / 257).astype(np.uint8)
        if "transparency" in image.info:
            grey[samples == image.info["transparency"]] = 255
        return fromarray(grey)
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit samples have no fixed range, so save it with 8 or 16 bits")
    return image
