"""The parts of torchvision that go by the number of boxes, which is often data."""

import sys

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
    yield replaced_method(FakeImplCtx, "create_unbacked_symint", _any_count)
    if batched_nms := getattr(sys.modules.get("torchvision.ops.boxes"), "batched_nms", None):
        yield replaced(batched_nms, _batched_nms)


def _any_count(
    create: Function, context: FakeImplCtx, *, min: int = 0, max: int | None = None
) -> int:
    """By default the count is taken to be 2 or more, and nms leaves it at that."""
    return create(context, min=min, max=max)  # type: ignore[no-any-return]


def _batched_nms(
    _: Function, boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float
) -> Tensor:
    return torch.ops.rushlight.nms_by_class(boxes, scores, idxs, iou_threshold)
