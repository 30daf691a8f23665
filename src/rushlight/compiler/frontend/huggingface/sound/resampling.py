"""Changes the rate of sound by any ratio, with a windowed sinc."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.export import Dim

from rushlight.compiler.frontend.exported.entry import Call, Entry
from rushlight.compiler.frontend.exporting.exporter import export
from rushlight.tasks.sound.rates import LEAST_PERIOD

_REACH = 32
"""To each side, in samples of the lower rate."""
_CUTOFF = 0.97
"""As a share of the highest frequency that both rates can hold."""
_GROUP = 32


class Resampler(nn.Module):
    """Every period has the same weights, and neighbouring results read nearly the same samples.

    So each group of neighbours is a small matrix product, however long the period is.
    """

    def forward(self, periods: Tensor, up: int) -> Tensor:
        """Gives `up` samples for each row but the first and last, which are only context."""
        down = periods.shape[1]
        # Time is counted in ticks, of which a period has `up * down`.
        slower = torch.sym_max(up, down)
        reach = _REACH * slower
        groups, width = (up + _GROUP - 1) // _GROUP, (_GROUP * down + 2 * reach) // up + 1

        starts = torch.arange(groups)[:, None] * (_GROUP * down)
        taps = (starts + (up * down - reach)) // up + torch.arange(1, width + 1)
        ticks = (taps - down) * up - starts
        distances = ticks.float()[:, None] - (torch.arange(_GROUP) * down).float()[:, None]
        weights = _low_pass(distances / slower) * up / slower

        # With a column for each period, whole rows are gathered.
        columns = periods.T
        in_context = torch.cat([columns[:, :-2], columns[:, 1:-1], columns[:, 2:]])
        heard = in_context[taps.clamp(0, 3 * down - 1)]
        return torch.bmm(weights, heard).flatten(0, 1)[torch.arange(up)].T


def _low_pass(distances: Tensor) -> Tensor:
    cosine = torch.cos(distances.clamp(-_REACH, _REACH) * (math.pi / _REACH))
    blackman = 0.34 + cosine * (0.5 + 0.16 * cosine)
    return _CUTOFF * torch.sinc(_CUTOFF * distances) * blackman


def resample_entry() -> Entry:
    periods = torch.randn(7, 441, generator=torch.Generator().manual_seed(0)) / 10
    sizes = {0: Dim("periods", min=3), 1: Dim("period", min=LEAST_PERIOD)}
    entry = export(Resampler().eval(), Call((periods, 160), {}), (sizes, Dim.DYNAMIC))
    return replace(entry, name="resample", stays_float=True)
