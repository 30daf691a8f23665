"""The operator that resizes a photograph, as PyTorch traces and runs it."""

import torch
from torch import Tensor

from rushlight.reference.ops import photographs

RESAMPLINGS = (photographs.NEAREST, *photographs.RADII)


@torch.library.custom_op(photographs.RESIZE_BYTES, mutates_args=())
def resize_bytes(
    pixels: Tensor, resized: Tensor, corner: Tensor, window: list[int], kernel: int, turns: bool
) -> Tensor:
    arrays = pixels.numpy(), resized.numpy(), corner.numpy()
    return torch.from_numpy(photographs.resize_bytes(*arrays, window, kernel, turns))


@resize_bytes.register_fake
def _(pixels: Tensor, _resized: Tensor, _corner: Tensor, window: list[int], *_: object) -> Tensor:
    return pixels.new_empty(*window, pixels.shape[2])
