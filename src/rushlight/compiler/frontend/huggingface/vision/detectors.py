"""Divides a detector that takes a list of images, as torchvision's do, among a task's methods.

Such a model resizes each image for itself, by arithmetic on sizes that cannot be traced. So
`prepare` does that in its place, and `finish` takes the boxes back to the photograph.
"""

import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn.functional import interpolate, pad

from rushlight.compiler.frontend.decompositions.idioms import require, size_from
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.vision.geometry import (
    Exactly,
    Pair,
    Rule,
    Scaled,
    as_size,
    unchanged,
)
from rushlight.compiler.frontend.huggingface.vision.preparation import Preparation
from rushlight.compiler.frontend.huggingface.vision.processors import PROBE_SIZES, bytes_of, probe
from rushlight.tasks.media import MISSHAPEN

USUAL_SIZE = (600, 800)


class Parts(NamedTuple):
    prepare: nn.Module
    forward: nn.Module
    finish: nn.Module
    inputs: Mapping[str, object]
    """An example for `forward`."""
    shapes: object = None
    only_size: Pair | None = None
    """Of the photographs that it takes, unless the caller makes it dynamic."""


def divide(detector: nn.Module, preparation: Preparation, example: Pair | None) -> Parts:
    """`example` is the size of the caller's, for which `forward` stays the whole detector."""
    transform: Any = getattr(detector, "transform", None)
    own: Any = tuple(getattr(transform, "fixed_size", None) or ())[::-1]
    if own and example in (None, own):
        stretched = _Stretched(preparation, own)
        return Parts(stretched, detector, _Enlargement(Exactly(own)), _list_of_one(own))
    if example is None and hasattr(transform, "size_divisible"):
        return _for_any_size(detector, preparation, transform)
    size = example or USUAL_SIZE
    return Parts(preparation, detector, _Enlargement(unchanged), _list_of_one(size), None, size)


def _list_of_one(size: Pair) -> dict[str, object]:
    return {"images": [bytes_of(probe(size, 3)).permute(2, 0, 1).contiguous() / 255]}


def _for_any_size(detector: nn.Module, preparation: Preparation, transform: Any) -> Parts:
    batched = _Batched(preparation, transform)
    for photograph in (bytes_of(probe(size, 3)) for size in PROBE_SIZES):
        ours, theirs = batched(photograph)[0], transform([preparation(photograph)[0]])[0].tensors
        if ours.shape != theirs.shape or not torch.allclose(ours, theirs, atol=1e-4):
            raise UnfollowedError(
                f"{type(transform).__name__} resizes images in a way of its own. Give an example, "
                "and the file will take photographs of that size."
            )
    network, (pixels, height, width) = _Network(detector), batched(bytes_of(probe(USUAL_SIZE, 3)))
    inputs = {"pixels": pixels, "height": int(height), "width": int(width)}
    network(**inputs)  # its pooling of regions settles its scales in the first call
    # In whole blocks, the size of each layer stays a plain formula.
    most = -(-transform.max_size // batched.block)
    rows, columns = (batched.block * Dim(name, min=1, max=most) for name in ("rows", "columns"))
    shapes = {"pixels": {2: rows, 3: columns}, "height": Dim.DYNAMIC, "width": Dim.DYNAMIC}
    return Parts(batched, network, _Enlargement(batched.rule), inputs, shapes)


class _Stretched(nn.Module):
    """Resizes as a detector with one size does, which then has no more of that to do."""

    def __init__(self, preparation: Preparation, size: Pair) -> None:
        super().__init__()
        self.preparation, self.size = preparation, size

    def forward(self, pixels: Tensor) -> Any:
        return interpolate(self.preparation(pixels), self.size, mode="bilinear")


class _Batched(nn.Module):
    """Normalises, resizes and pads to whole blocks. Also gives the size before the padding."""

    def __init__(self, preparation: Preparation, transform: Any) -> None:
        super().__init__()
        self.preparation, self.normalize = preparation, transform.normalize
        self.rule = Scaled(transform.min_size[-1], transform.max_size)
        self.block: int = transform.size_divisible

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        size = self.rule(as_size((pixels.shape[0], pixels.shape[1]))).long()
        require(size.min() >= 1, f"the image {MISSHAPEN}")
        image = self.normalize(self.preparation(pixels)[0])[None]
        resized = interpolate(image, [size_from(edge, 1) for edge in size], mode="bilinear")
        below, beside = map(size_from, -size % self.block)
        return pad(resized, (0, beside, 0, below)), size[0], size[1]


class _Network(nn.Module):
    """The detector behind its transform. Its boxes are those of the resized image."""

    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector = copy.copy(detector)
        self.detector._modules = detector._modules | {"transform": _Untransformed()}
        self.eval()

    def forward(self, pixels: Tensor, height: int, width: int) -> Any:
        return self.detector([pixels[0], pixels.new_empty(0, height, width)])


class _Untransformed(nn.Module):
    """It is given the padded image, and an empty one that only carries its size."""

    def forward(self, images: list[Tensor], targets: None = None) -> tuple[object, None]:
        padded, sized = images
        return SimpleNamespace(tensors=padded[None], image_sizes=[tuple(sized.shape[1:])]), targets

    def postprocess(self, found: object, *_: object) -> object:
        return found


class _Enlargement(nn.Module):
    def __init__(self, resize: Rule) -> None:
        super().__init__()
        self.resize = resize

    def forward(self, boxes: Tensor, size: Tensor) -> Tensor:
        return boxes * (size / self.resize(size.double()).float()).flip(0).repeat(2)
