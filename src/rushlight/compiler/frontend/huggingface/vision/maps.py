"""The `finish` of models that answer for each pixel, at the size of the photograph."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from rushlight.compiler.frontend.huggingface.vision.geometry import Pair

_SHARPNESS = -0.75
"""Of PyTorch's bicubic kernel."""


class BestLabels(torch.nn.Module):
    def forward(self, logits: Tensor, height: int, width: int) -> Tensor:
        return _stretched(logits, (height, width))[0].argmax(0).int()


class _OfQueries(torch.nn.Module):
    """The last label is for no object. Some processors bring all masks to one size first."""

    def __init__(self, common_size: Pair | None) -> None:
        super().__init__()
        self.common_size = common_size

    def chances(self, masks: Tensor) -> Tensor:
        return (_stretched(masks, self.common_size) if self.common_size else masks).sigmoid()


class BestLabelsOfQueries(_OfQueries):
    def forward(self, logits: Tensor, masks: Tensor, height: int, width: int) -> Tensor:
        votes = torch.einsum("bqc,bqhw->bchw", logits.softmax(2)[..., :-1], self.chances(masks))
        return _stretched(votes, (height, width))[0].argmax(0).int()


class Segments(_OfQueries):
    """Each pixel goes to the confident query that wants it most.

    Gives each pixel's owner, and for each owner its score, its label and whether it is kept: it
    must have won enough, beside the area that it claimed.
    """

    def forward(
        self, logits: Tensor, masks: Tensor, height: int, width: int, thresholds: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        least_score, least_claim, least_share = thresholds
        scores, labels = logits[0].softmax(1).max(1)
        is_confident = (labels != logits.shape[2] - 1) & (scores > least_score)
        # If none is, the first stands in, so that every pixel has an owner.
        stands_in = (torch.arange(scores.shape[0]) == 0) & ~is_confident.any()
        chosen = (is_confident | stands_in).nonzero()[:, 0]
        torch._check(chosen.shape[0] >= 1)

        scores, chances = scores[chosen], self.chances(masks[:, chosen])
        claims = _stretched(chances, (height, width))[0] * scores[:, None, None]
        owners = claims.argmax(0)
        won = (owners == torch.arange(chosen.shape[0])[:, None, None]).sum((1, 2))
        claimed = (claims >= least_claim).sum((1, 2))
        are_kept = is_confident[chosen] & (claimed > 0) & (won / claimed > least_share)
        return owners.int(), scores, labels[chosen], are_kept


class DepthMaps(torch.nn.Module):
    """The depth, and a picture of it that runs from 0 at its least to 255 at its greatest."""

    def forward(self, depth: Tensor, height: int, width: int) -> dict[str, Tensor]:
        depth = _bicubic(_bicubic(depth[0].T, width).T, height)
        above = depth - depth.min()
        shades = above / above.max().clamp(min=torch.finfo().tiny) * 255
        return {"predicted_depth": depth, "depth": shades.to(torch.uint8)}


def _stretched(maps: Tensor, size: Pair) -> Tensor:
    stretched: Tensor = interpolate(maps, size, mode="bilinear", align_corners=False)
    return stretched


def _bicubic(rows: Tensor, count: int) -> Tensor:
    """Along one axis, which takes 4 taps where `interpolate` would take 16 for both."""
    size, a = rows.shape[0], _SHARPNESS
    places = ((torch.arange(count) + 0.5) * (torch.full((), size) / count) - 0.5)[:, None]
    sources = places.floor() + torch.arange(-1, 3)
    x = (sources - places).abs()
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a
    taps = rows[sources.long().clamp(0, size - 1)]
    return (taps * torch.where(x <= 1, near, far)[..., None]).sum(1)
