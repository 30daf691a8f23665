"""Example inputs and preprocessing for models of images.

Processors give the same settings different meanings. So each reading of them is tried against the
real processor, and only one that gives the same pixels is stored.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, BaseImageProcessor, PreTrainedConfig, PreTrainedModel

from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint, Defaults
from rushlight.compiler.frontend.huggingface.sentence_folder import SentenceFolder
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError, refusing
from rushlight.compiler.frontend.huggingface.tables import IMAGE_PROCESSOR
from rushlight.errors import CompileError
from rushlight.format.dtypes import Array
from rushlight.tasks.image import ImageRecipe
from rushlight.tasks.refusals import NoMedia

_Pair: TypeAlias = tuple[int, int]

_PROBE_SIZES = ((333, 500), (641, 427), (97, 60), (300, 300), (150, 1203))
_USUAL_EDGE = 224
_USUAL_CROP_SHARE = 224 / 256


def image_defaults(
    checkpoint: Checkpoint, model: PreTrainedModel, folder: SentenceFolder
) -> Defaults:
    channels, pixels = _channels(model.config), None
    if not checkpoint.find(IMAGE_PROCESSOR.file, "processor_config.json"):
        return Defaults({"pixel_values": _noise(model.config)})
    try:
        processor = checkpoint.load(AutoImageProcessor, "image processor", backend="pil")
        mode = "L" if channels == 1 else "RGB"
        probes = [_probe(*size).convert(mode) for size in _PROBE_SIZES]
        pixels = _example(processor, probes[0], channels)
        _review(checkpoint, processor)
        folder.review("image")
        recipe = find_recipe(processor, probes)
        if recipe is None or _gives_more_inputs(processor, model, probes[-1]):
            raise UnfollowedError(
                f"Rushlight does not reproduce {type(processor).__name__} with these settings."
            )
        assets = recipe.as_assets() | (folder.pooling_assets() if folder.embeds else {})
    except CompileError as error:
        assets = refusing(NoMedia, error)
    pixels = _noise(model.config) if pixels is None else pixels
    return Defaults({"pixel_values": pixels}, assets, prepared=("pixel_values",))


def _channels(config: PreTrainedConfig) -> int | None:
    """As the model says, or the part of it that reads the image."""
    parts = (getattr(config, name, None) for name in config.sub_configs)
    counts = (getattr(part, "num_channels", None) for part in (config, *parts))
    return next(filter(None, counts), None)


def _example(
    processor: BaseImageProcessor, image: Image.Image, channels: int | None
) -> torch.Tensor:
    pixels = _process(processor, image)
    if pixels.ndim == 3 and channels not in (None, len(pixels)):
        raise UnfollowedError(
            f"{type(processor).__name__} gives {len(pixels)} channels, and the model takes "
            f"{channels}."
        )
    return torch.from_numpy(pixels[None])


def _review(checkpoint: Checkpoint, processor: BaseImageProcessor) -> None:
    nested = (checkpoint.read_json("processor_config.json") or {}).get("image_processor")
    arguments = getattr(getattr(processor, "valid_kwargs", None), "__annotations__", ())
    saved = nested or checkpoint.read_json(IMAGE_PROCESSOR.file) or {}
    IMAGE_PROCESSOR.review(saved, {*arguments, *dir(type(processor))})


def _gives_more_inputs(
    processor: BaseImageProcessor, model: PreTrainedModel, image: Image.Image
) -> bool:
    """Besides the pixels, and a mask that hides none of them."""
    others = inspect.signature(model.forward).parameters.keys() - {"pixel_values"}
    given = processor(image, return_tensors="np")
    return any(not np.all(given[name] == 1) for name in others & given.keys())


def find_recipe(processor: BaseImageProcessor, probes: Sequence[Image.Image]) -> ImageRecipe | None:
    expected = [_process(processor, probe) for probe in probes]
    if len({pixels.shape for pixels in expected}) > 1:
        return None
    for recipe in _candidates(processor):
        if all(map(_same_pixels, map(recipe.apply, probes), expected)):
            return recipe
    return None


def _same_pixels(ours: Array, theirs: Array) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def _process(processor: BaseImageProcessor, image: Image.Image) -> Array:
    try:
        pixels = processor(image, return_tensors="np")["pixel_values"][0]
    except Exception as error:  # its settings may suit no image of the model's channels
        raise UnfollowedError(f"{type(processor).__name__} fails on an image: {error}.") from error
    return np.ascontiguousarray(pixels, "float32")


def _candidates(processor: BaseImageProcessor) -> Iterator[ImageRecipe]:
    def setting(switch: str, name: str, otherwise: float | None) -> Any:
        is_on = getattr(processor, switch, False)
        return getattr(processor, name, otherwise) if is_on else otherwise

    def channels(name: str, otherwise: float) -> list[float]:
        return [float(value) for value in np.ravel(setting("do_normalize", name, otherwise))]

    resample = getattr(processor, "resample", None)
    size = _read_size(setting("do_resize", "size", None))
    crop = _pair(_read_size(setting("do_center_crop", "crop_size", None)))
    share = getattr(processor, "crop_pct", None) or _USUAL_CROP_SHARE
    for resize, cropped in _geometries(size, crop, share):
        yield ImageRecipe(
            resize=resize,
            resample=int(Image.Resampling.BILINEAR if resample is None else resample),
            crop=cropped,
            scale=float(setting("do_rescale", "rescale_factor", 1.0)),
            mean=channels("image_mean", 0.0),
            std=channels("image_std", 1.0),
            bgr=bool(getattr(processor, "do_flip_channel_order", False)),
        )


def _geometries(
    size: int | _Pair | None, crop: _Pair | None, share: float
) -> Iterator[tuple[int | _Pair | None, _Pair | None]]:
    """What to resize to, and what to crop to."""
    yield size, crop
    if isinstance(size, int):
        yield _pair(size), crop
        yield int(size / share), crop or _pair(size)
    elif size is not None:
        yield (int(size[0] / share), int(size[1] / share)), crop or size


def _read_size(size: Mapping[str, int] | None) -> int | _Pair | None:
    if size is None:
        return None
    if size.get("height") and size.get("width"):
        return int(size["height"]), int(size["width"])
    return int(size["shortest_edge"]) if size.get("shortest_edge") else None


def _pair(size: int | _Pair | None) -> _Pair | None:
    return (size, size) if isinstance(size, int) else size


def _probe(height: int, width: int) -> Image.Image:
    """Noise over gradients, so that a wrong filter, offset or channel order shows."""
    rows, columns = np.mgrid[:height, :width]
    ramps = np.stack([rows / height, columns / width, 1 - rows / height], axis=-1)
    noise = np.random.default_rng(0).random(ramps.shape)
    return Image.fromarray((160 * ramps + 95 * noise).astype(np.uint8))


def _noise(config: PreTrainedConfig) -> torch.Tensor:
    size = getattr(config, "image_size", _USUAL_EDGE)
    height, width = (size, size) if isinstance(size, int) else size
    shape = (1, _channels(config) or 3, height, width)
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))
