"""Decodes photographs, however they are given, and prepares them for files of earlier releases."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import CODE_OF_DTYPE, Array
from rushlight.tasks.assets import Asset, import_extra
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.predictions import RawInput, ask_core

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_RESIZED_PIXELS = 100_000_000
_STRIP_PIXELS = 1 << 16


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
    pillow = import_extra("PIL.Image", "Reading an image")
    pixels = read_pixels(source, len(mode))
    return cast("Image", pillow.fromarray(pixels[..., 0] if mode == "L" else pixels))


def read_pixels(source: object, channels: int) -> Array:
    """As a viewer shows it: upright, over white, and uint8 (row, column, channel)."""
    (pixels,) = ask_core(Session({}), "image/pixels", [raw_image(source)], {"grey": channels == 1})
    return cast(Array, pixels)


def raw_image(source: object) -> RawInput:
    """`source` is a path, a file's bytes, a binary file, a Pillow image or an array."""
    name = title(source)
    try:
        samples = _of_array(source) if hasattr(source, "__array__") else _decoded(source)
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name} as an image: {reason}.") from error
    return {"name": name.encode(errors="replace"), "tensor": samples}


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


def _of_array(source: object) -> Array:
    array = np.asarray(source)
    if (dtype := array.dtype.newbyteorder("=")) not in CODE_OF_DTYPE:
        raise ValueError(f"it holds {dtype}, so give uint8 or uint16")
    return array.astype(dtype, copy=False)


def _decoded(source: object) -> Array:
    pillow = import_extra("PIL.Image", "Reading an image")
    if isinstance(source, pillow.Image):
        return _upright_samples(source)
    try:
        with pillow.open(_as_file(source)) as stored:
            return _upright_samples(stored)
    except pillow.UnidentifiedImageError as error:
        raise InputError(
            f"{title(source)} is not an image that Pillow can read. Try PNG or JPEG."
        ) from error
    except pillow.DecompressionBombError as error:
        raise ValueError(error) from error


def _upright_samples(stored: Image) -> Array:
    """A photograph is large, so it is copied only where it changes."""
    from PIL import ExifTags, ImageOps

    stored.load()
    is_upright = stored.getexif().get(ExifTags.Base.Orientation, 1) == 1
    image = stored if is_upright else ImageOps.exif_transpose(stored)
    if image.mode.startswith("I;16") or (image.mode == "I" and stored.format in ("PNG", "PPM")):
        return _deep_samples(image)
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit samples have no fixed range, so save it with 8 or 16 bits")
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
    width, height = image.size
    samples = np.empty((height, width, len(mode)), np.uint8)
    step = max(_STRIP_PIXELS // max(width, 1), 1)  # Pillow makes copies on the way: keep them small
    for top in range(0, height if width else 0, step):
        strip = image.crop((0, top, width, min(top + step, height)))
        samples[top : top + step] = np.atleast_3d(np.asarray(strip.convert(mode)))
    return samples


def _deep_samples(image: Image) -> Array:
    """Pillow's own conversion clips them at 255, where they should be scaled."""
    grey = np.asarray(image).astype(np.uint16)
    if "transparency" in image.info:
        grey[grey == image.info["transparency"]] = np.iinfo(grey.dtype).max
    return grey
