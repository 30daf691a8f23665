"""Draws a result on its photograph, which may itself be changed."""

from __future__ import annotations

import colorsys
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

_Colour: TypeAlias = tuple[int, ...]
_Entries: TypeAlias = Sequence[Mapping[str, Any]]

_GOLDEN_RATIO = 0.618034
_MASK_OPACITY, _DEPTH_OPACITY = 0.5, 0.85
_LOW, _MIDDLE, _HIGH = "#140b34", "#cf4446", "#fcffa4"


def encoded(picture: Image, suffix: str) -> bytes:
    from PIL.Image import registered_extensions

    picture.save(file := io.BytesIO(), registered_extensions()[suffix.lower()])
    return file.getvalue()


def with_boxes(image: Image, found: _Entries) -> Image:
    from PIL.ImageDraw import Draw

    labels, line = sorted({each["label"] for each in found}), max(max(image.size) // 300, 1)
    for each in sorted(found, key=lambda each: each["score"]):
        colour, box = _colour(labels.index(each["label"])), each["box"]
        (left, right), (top, bottom) = (sorted((box[f"{x}min"], box[f"{x}max"])) for x in "xy")
        Draw(image).rectangle((left, top, right, bottom), outline=colour, width=line)
        _caption(image, (left, top), f"{each['label']} {each['score']:.0%}", colour)
    return image


def with_masks(image: Image, regions: _Entries) -> Image:
    from PIL.Image import fromarray

    for number, region in enumerate(regions):
        opacity = np.uint8(255 * _MASK_OPACITY)
        image.paste(_colour(number), mask=fromarray(np.minimum(region["mask"], opacity)))
    for number, region in enumerate(regions):
        row = int(np.count_nonzero(region["mask"], axis=1).argmax())
        column = int(np.median(np.flatnonzero(region["mask"][row])))
        _caption(image, (column, row), region["label"], _colour(number))
    return image


def with_depth(image: Image, result: Mapping[str, Any]) -> Image:
    from PIL.Image import blend, fromarray
    from PIL.ImageOps import colorize

    return blend(image, colorize(fromarray(result["depth"]), _LOW, _HIGH, _MIDDLE), _DEPTH_OPACITY)


def _caption(image: Image, corner: tuple[int, int], text: str, colour: _Colour) -> None:
    """It moves as far as it must to stay in the picture."""
    from PIL.ImageDraw import Draw
    from PIL.ImageFont import load_default

    font, text = load_default(max(max(image.size) // 50, 10)), f" {' '.join(text.split())} "
    width, height = font.getbbox(text)[2], font.getbbox("Ag")[3] + 2
    left = max(min(corner[0], image.width - width), 0)
    top = max(min(corner[1], image.height - height), 0)
    pen = Draw(image)
    pen.rectangle((left, top, left + width, top + height), fill=colour)
    pen.text((left, top), text, "black", font)


def _colour(number: int) -> _Colour:
    """Bright, and far in hue from those before it."""
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.7, 1))
