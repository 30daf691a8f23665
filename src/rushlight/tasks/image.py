"""Reads photographs, however they are given, and prepares them for files of earlier releases."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.tasks.assets import Asset, import_extra

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_RESIZED_PIXELS = 100_000_000
_STRIP_PIXELS = 1 << 16
_CHANNEL_COUNTS = (1, 2, 3, 4)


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


def read_image(source: object, mode: str = "RGB") -> Image:
    """The picture as a viewer shows it: upright, 8 bits deep, and over white where transparent.

    `source` is a path, a file's bytes, a binary file, a Pillow image or an array.
    """
    pillow = import_extra("PIL.Image", "Reading an image")
    name = title(source)
    try:
        if isinstance(source, pillow.Image):
            return _as_shown(source, mode)
        if hasattr(source, "__array__"):
            return _as_shown(pillow.fromarray(_interleaved(np.asarray(source))), mode)
        with pillow.open(_as_file(source)) as stored:
            return _as_shown(stored, mode)
    except pillow.UnidentifiedImageError as error:
        raise InputError(
            f"{name} is not an image that Pillow can read. Try PNG or JPEG."
        ) from error
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name} as an image: {reason}.") from error


def read_pixels(source: object, channels: int) -> Array:
    """As uint8 (row, column, channel), in colour or in grey."""
    image = read_image(source, "L" if channels == 1 else "RGB")
    width, height = image.size
    pixels = np.empty((height, width, channels), np.uint8)
    step = max(_STRIP_PIXELS // width, 1)  # Pillow makes two copies on the way: keep them small
    for top in range(0, height, step):
        strip = image.crop((0, top, width, min(top + step, height)))
        pixels[top : top + step] = np.atleast_3d(np.asarray(strip))
    return pixels


def title(source: object) -> str:
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else "the input"


def _as_file(source: object) -> Any:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
        return source
    raise ValueError(
        f"it is a {type(source).__name__}, so give a path, bytes, a Pillow image or an array"
    )


def _interleaved(array: Array) -> Array:
    if array.ndim == 3 and array.shape[2] not in _CHANNEL_COUNTS:
        array = array.transpose(1, 2, 0)
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in _CHANNEL_COUNTS):
        raise ValueError("an array must have rows, columns, and up to 4 channels first or last")
    if array.dtype.kind != "u" or array.itemsize > 2:
        raise ValueError(f"{array.dtype} samples have no fixed range, so give uint8 or uint16")
    array = array if array.itemsize == 1 else _narrowed(array)
    return array[..., 0] if array.shape[2:] == (1,) else array


def _as_shown(stored: Image, mode: str) -> Image:
    """A photograph is large, so it is copied only where it changes."""
    from PIL import ExifTags, ImageOps
    from PIL.Image import alpha_composite, new

    stored.load()
    if 0 in stored.size:
        raise ValueError("it has no pixels")
    is_upright = stored.getexif().get(ExifTags.Base.Orientation, 1) == 1
    image = _to_eight_bits(stored if is_upright else ImageOps.exif_transpose(stored), stored.format)
    if image.has_transparency_data:
        image = alpha_composite(new("RGBA", image.size, "white"), image.convert("RGBA"))
    for each in "RGB", mode:
        image = image if image.mode == each else image.convert(each)
    return image


def _narrowed(samples: Array) -> Array:
    return np.asarray(np.rint(samples / 257), np.uint8)


def _to_eight_bits(image: Image, file_format: str | None) -> Image:
    """Pillow's own conversion clips deeper samples at 255, where they should be scaled."""
    from PIL.Image import fromarray

    if image.mode.startswith("I;16") or (image.mode == "I" and file_format in ("PNG", "PPM")):
        samples = np.asarray(image)
        grey = _narrowed(samples)
        if "transparency" in image.info:
            grey[samples == image.info["transparency"]] = 255
        return fromarray(grey)
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit samples have no fixed range, so save it with 8 or 16 bits")
    return image
