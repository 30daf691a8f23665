"""Finds the preparation that gives a processor's pixels.

Processors give the same settings different meanings. So each reading of them is tried against the
real processor, and only one that gives the same pixels is kept.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import BaseImageProcessor

from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.vision.geometry import (
    BothEdges,
    Exactly,
    Frame,
    LeastChange,
    Multiple,
    Pair,
    Rule,
    ShorterEdge,
    Within,
    unchanged,
)
from rushlight.compiler.frontend.huggingface.vision.preparation import Geometry, Preparation
from rushlight.compiler.frontend.libraries.photographs import RESAMPLINGS

PROBE_SIZES = ((333, 500), (641, 427), (97, 60), (300, 300), (150, 1203))

_USUAL_CROP_SHARE = 224 / 256
_USUAL_PATCH = 16


@cache
def probe(size: Pair, channels: int = 3) -> Image.Image:
    """Noise over gradients, so that a wrong filter, offset or channel order shows."""
    rows, columns = np.mgrid[: size[0], : size[1]]
    ramps = np.stack([rows / size[0], columns / size[1], 1 - rows / size[0]], axis=-1)
    noise = np.random.default_rng(0).random(ramps.shape)
    return Image.fromarray((160 * ramps + 95 * noise).astype(np.uint8)).convert(_mode(channels))


def bytes_of(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.atleast_3d(np.array(image)))


def process(processor: Any, image: Image.Image) -> Tensor:
    """By one of transformers' processors, or by a transform of torchvision's or timm's."""
    try:
        if isinstance(processor, BaseImageProcessor):
            pixels = processor(image, return_tensors="pt")["pixel_values"][0]
        else:
            pixels = processor(image)
        return torch.as_tensor(pixels, dtype=torch.float32).contiguous()
    except Exception as error:  # its settings may suit no image of the model's channels
        raise UnfollowedError(f"{type(processor).__name__} fails on an image: {error}.") from error


def find_preparation(processor: Any, channels: int = 3) -> Preparation:
    probes = [probe(size, channels) for size in PROBE_SIZES]
    expected = [process(processor, image) for image in probes]
    if expected[0].ndim == 3 and len(expected[0]) != channels:
        raise UnfollowedError(
            f"{type(processor).__name__} gives {len(expected[0])} channels, and the model takes "
            f"{channels}."
        )
    sizes = [list(pixels.shape[1:]) for pixels in expected]
    source = getattr(processor, "val_transforms", processor)  # transformers' wrapper for timm
    read = _of_processor if isinstance(source, BaseImageProcessor) else _of_transform
    for geometry in read(source):
        if geometry.resampling not in RESAMPLINGS:
            continue
        if list(map(geometry.size_for, PROBE_SIZES)) != sizes:
            continue
        black, white = (_flat(processor, channels, colour) for colour in ("black", "white"))
        is_bgr = bool(getattr(processor, "do_flip_channel_order", False))
        preparation = Preparation(geometry, black, white, is_bgr)
        if all(map(_same_pixels, map(preparation, map(bytes_of, probes)), expected)):
            return preparation
    raise UnfollowedError(
        f"Rushlight does not reproduce {type(processor).__name__} with these settings."
    )


def _mode(channels: int) -> str:
    return "L" if channels == 1 else "RGB"


def _same_pixels(ours: Tensor, theirs: Tensor) -> bool:
    return bool((ours[0] - theirs).abs().max() <= 1e-5 * theirs.abs().max())


def _flat(processor: Any, channels: int, colour: str) -> list[float]:
    """What a colour becomes. Scaling and normalising are linear, so two colours give them all."""
    pixels = process(processor, Image.new(_mode(channels), (300, 300), colour))
    rows, columns = pixels.shape[1:]
    centre, corner = pixels[:, rows // 2, columns // 2], pixels[:, 0, 0]
    return (centre if centre.any() else corner).tolist()  # either may be padding


def _of_processor(processor: BaseImageProcessor) -> Iterator[Geometry]:
    def setting(name: str, switch: str | None = None) -> Any:
        is_on = switch is None or getattr(processor, switch, False)
        return getattr(processor, name, None) if is_on else None

    resampling = Image.Resampling.BILINEAR if setting("resample") is None else setting("resample")
    size, crop = setting("size", "do_resize") or {}, setting("crop_size", "do_center_crop") or {}
    crop, padded = _pair(crop) or _square(crop), _pair(setting("pad_size", "do_pad") or {})
    divisor = setting("size_divisor") or setting("size_divisibility")

    frames = [_centred(crop) if crop else Frame()]
    if padded:
        frames.append(Frame(Exactly(padded), pads=True))
    if divisor and setting("do_pad"):
        frames.append(Frame(Multiple(unchanged, divisor, torch.ceil), torch.ceil, pads=True))
    rules = list(_rules(size, divisor, setting("ensure_multiple_of") or 1))
    yield from (Geometry(rule, resampling, frame) for rule in rules for frame in frames)

    # `size` may be that of a crop, which keeps a share of what was resized.
    share = setting("crop_pct") or _USUAL_CROP_SHARE
    if pair := _pair(size) or _square(size):
        larger = int(pair[0] / share), int(pair[1] / share)
        for rule in ShorterEdge(larger[0]), Exactly(larger):
            yield Geometry(rule, resampling, _centred(crop or pair))


def _rules(size: Mapping[str, int], divisor: int | None, multiple: int) -> Iterator[Rule]:
    shorter, longer = size.get("shortest_edge"), size.get("longest_edge")
    rule: Rule = unchanged
    if pair := _pair(size):
        rule = Exactly(pair)
    elif shorter:
        rule = BothEdges(shorter, longer) if longer else ShorterEdge(shorter)
    elif size.get("max_height") and size.get("max_width"):
        rule = Within((size["max_height"], size["max_width"]))
    yield rule
    if divisor:
        yield from (Multiple(rule, divisor, rounding) for rounding in (torch.ceil, torch.floor))
    if shorter and longer:
        yield Multiple(BothEdges(shorter, longer, spares_upright=False), _USUAL_PATCH, torch.floor)
    elif shorter:
        yield Exactly((shorter, shorter))
    elif pair:
        yield from (Multiple(each, multiple, torch.round) for each in (rule, LeastChange(pair)))


def _of_transform(transform: object) -> Iterator[Geometry]:
    """A preset has the settings of a resize and a crop, and a Compose has a step for each."""
    steps = [transform, *getattr(transform, "transforms", ())]
    names = ("resize_size", "crop_size", "size")
    sizes = [np.ravel(vars(step)[x]).tolist() for step in steps for x in names if _has(step, x)]
    filters = [vars(step)["interpolation"] for step in steps if _has(step, "interpolation")]
    name = str(getattr(filters[0], "name", filters[0])).upper() if filters else "BILINEAR"
    resampling = Image.Resampling.__members__.get(name, Image.Resampling.BILINEAR)
    rule: Rule = unchanged
    if filters and sizes:
        size = sizes.pop(0)
        rule = ShorterEdge(*size) if len(size) == 1 else Exactly((size[0], size[1]))
    frame = Frame(Exactly((sizes[0][0], sizes[0][-1])), torch.round) if sizes else Frame()
    yield Geometry(rule, resampling, frame)


def _has(step: object, name: str) -> bool:
    return getattr(step, "__dict__", {}).get(name) is not None


def _centred(pair: Pair) -> Frame:
    return Frame(Exactly(pair), torch.floor)


def _pair(size: Mapping[str, int]) -> Pair | None:
    return (size["height"], size["width"]) if size.get("height") and size.get("width") else None


def _square(size: Mapping[str, int]) -> Pair | None:
    return (edge, edge) if (edge := size.get("shortest_edge")) else None
