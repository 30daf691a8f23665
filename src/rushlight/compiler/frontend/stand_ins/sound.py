"""Spectra. PyTorch's own functions fix the number of samples or of frames."""

from typing import Any

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.sound import istft, stft
from rushlight.compiler.frontend.stand_ins.replacing import stands_in_for

stands_in_for(torch.stft, Tensor.stft)(stft)
stands_in_for(torch.istft, Tensor.istft)(istft)


@stands_in_for(torch.mean, Tensor.mean)
def _complex_mean(input: Tensor, *args: Any, **kwargs: Any) -> Tensor | None:
    if not input.is_complex() or kwargs.keys() - {"dim", "keepdim"}:
        return None
    return torch.complex(*(part.mean(*args, **kwargs) for part in (input.real, input.imag)))
