"""The parts of torchvision that go by the number of boxes, which is often data."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch._library.fake_impl import FakeImplCtx

from rushlight.compiler.frontend.stand_ins.replacing import (
    Function,
    Replacements,
    replaced,
    replaced_method,
)


def replacements(module: nn.Module) -> Replacements:
    yield counting_from_zero()
    if batched_nms := getattr(sys.modules.get("torchvision.ops.boxes"), "batched_nms", None):
        yield replaced(batched_nms, _batched_nms)
    if coder := getattr(sys.modules.get("torchvision.models.detection._utils"), "BoxCoder", None):
        yield replaced_method(coder, "decode", _decode)


def counting_from_zero() -> AbstractContextManager[None]:
    """torchvision's rule for the shape of nms takes a default that promises two boxes or more."""
    return replaced_method(FakeImplCtx, "create_unbacked_symint", _any_count)


def _any_count(
    create: Callable[..., int], context: FakeImplCtx, *, min: int = 0, max: int | None = None
) -> int:
    return create(context, min=min, max=max)


def _batched_nms(
    _: Function, boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float
) -> object:
    return torch.ops.rushlight.nms_by_class(boxes, scores, idxs, iou_threshold)


def _decode(decode: Function, coder: Any, rel_codes: Tensor, boxes: list[Tensor]) -> object:
    """The original asks whether there are any boxes before it reshapes."""
    return coder.decode_single(rel_codes.flatten(1), torch.cat(boxes)).unflatten(1, (-1, 4))
