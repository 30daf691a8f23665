"""Non-maximum suppression, as a loop with one trip for each box that is kept.

A trip compares that box with all the others, so memory is linear in their number.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._higher_order_ops.while_loop import while_loop_op

from rushlight.compiler.frontend.decompositions.idioms import segment_numbers, size_from, widened
from rushlight.compiler.frontend.libraries.registry import implements

_MOST_BOXES_MOVED_APART = 1000


@implements("torchvision", "nms")
def nms(boxes: Tensor, scores: Tensor, threshold: float, classes: Tensor | None = None) -> Tensor:
    """A box suppresses only those of its own class, if there are `classes`."""
    order = scores.sort(dim=0, descending=True, stable=True).indices
    # A spare box at the end is where the loop stops, even if there are no others.
    ranked = torch.constant_pad_nd(widened(boxes).index_select(0, order), [0, 0, 0, 1])
    columns = [column.clone() for column in ranked.unbind(1)]
    if classes is not None:
        columns.append(torch.constant_pad_nd(classes.index_select(0, order), [0, 1]))
    limit = threshold if ranked.dtype == torch.float64 else _float32_at_most(threshold)

    def goes_on(best: Tensor, is_kept: Tensor, *columns: Tensor) -> Tensor:
        return best < is_kept.shape[0] - 1

    def suppress(best: Tensor, is_kept: Tensor, *columns: Tensor) -> tuple[Tensor, Tensor]:
        own = [column.index_select(0, best.unsqueeze(0)) for column in columns]
        is_close = _overlap(own[:4], list(columns[:4])) > limit
        if classes is not None:
            is_close = is_close & (own[4] == columns[4])
        rank = torch.arange(is_kept.shape[0], dtype=best.dtype)
        is_kept = is_kept & ~(is_close & (rank > best))
        return torch.where(is_kept & (rank > best), rank, is_kept.shape[0] - 1).amin(), is_kept

    # Torch's annotation allows a loop just one carried value.
    first: Any = torch.zeros((), dtype=torch.int32), torch.ones(ranked.shape[0], dtype=torch.bool)
    _, is_kept = while_loop_op(goes_on, suppress, first, tuple(columns))
    # Torch cannot give nonzero's count another's name where there is only one box.
    is_kept = is_kept.narrow(0, 0, order.shape[0])
    count = size_from(is_kept.sum())
    return order.index_select(0, segment_numbers(is_kept.cumsum(0), count))


def _overlap(a: list[Tensor], b: list[Tensor]) -> Tensor:
    """Intersection over union, of boxes given as their left, top, right and bottom edges."""
    width = (torch.minimum(a[2], b[2]) - torch.maximum(a[0], b[0])).clamp(min=0)
    height = (torch.minimum(a[3], b[3]) - torch.maximum(a[1], b[1])).clamp(min=0)
    areas = [(right - left) * (bottom - top) for left, top, right, bottom in (a, b)]
    return width * height / (areas[0] + areas[1] - width * height)


def _float32_at_most(number: float) -> float:
    """torchvision compares in float64, where an overlap of 2/5 in float32 exceeds 0.4."""
    nearest = np.float32(number)
    return float(nearest if float(nearest) <= number else np.nextafter(nearest, -np.inf))


@implements("rushlight", "nms_by_class")
def nms_by_class(boxes: Tensor, scores: Tensor, classes: Tensor, threshold: float) -> Tensor:
    """torchvision's batched_nms. It moves a few boxes apart by class, which rounds them."""
    are_few = torch.full((), boxes.shape[0]) <= _MOST_BOXES_MOVED_APART
    largest = torch.constant_pad_nd(boxes, [0, 0, 0, 1], -torch.inf).amax()
    moved = boxes + (classes.to(boxes.dtype) * (largest + 1)).unsqueeze(1)
    return nms(torch.where(are_few, moved, boxes), scores, threshold, classes * ~are_few)


_by_class = torch.library.custom_op("rushlight::nms_by_class", nms_by_class, mutates_args=())


@_by_class.register_fake
def _(boxes: Tensor, *_: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)
