"""A detector's `finish`: scores, labels and corners in pixels, for every box that may be shown."""

from collections.abc import Iterator

import torch
from torch import Tensor

_USUAL_COUNT = 100


class Decoding(torch.nn.Module):
    def forward(self, logits: Tensor, boxes: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each box is its centre and its extent, as shares of the photograph's (height, width)."""
        scores, labels, boxes = self.choose(logits[0], boxes[0])
        centres, extents = boxes[:, :2], boxes[:, 2:]
        corners = torch.cat([centres - 0.5 * extents, centres + 0.5 * extents], 1)
        return scores, labels, corners * size.flip(0).repeat(2)

    def choose(self, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        raise NotImplementedError


class BestOfEach(Decoding):
    """A box's labels exclude each other, and the last one is for no object."""

    def choose(self, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores, labels = logits.softmax(1)[:, :-1].max(1)
        return scores, labels, boxes


class BestPairs(Decoding):
    """Each pair of a box and a label is scored alone. By default, as many are kept as boxes."""

    def __init__(self, count: int | None) -> None:
        super().__init__()
        self.count = count

    def choose(self, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, classes = logits.shape
        count = torch.sym_min(self.count, queries * classes) if self.count else queries
        best, pairs = logits.flatten().topk(count)
        return best.sigmoid(), pairs % classes, boxes[pairs // classes]


def decodings() -> Iterator[Decoding]:
    yield from (BestOfEach(), BestPairs(_USUAL_COUNT), BestPairs(None))
