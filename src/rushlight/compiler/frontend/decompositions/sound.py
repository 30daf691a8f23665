"""Short-time Fourier transforms for any number of frames and samples."""

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.idioms import aten, indexed, require
from rushlight.compiler.frontend.decompositions.registry import decomposes

_LEAST_ENVELOPE = 1e-11


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor | None:
    """PyTorch's own takes its frames as a view, which holds only if they leave a remainder."""
    is_real = input.is_floating_point() and not (window is not None and window.is_complex())
    if not is_real or input.dim() not in (1, 2) or return_complex is None or align_to_window:
        return None
    hop = n_fft // 4 if hop_length is None else hop_length
    window = _centred(window, n_fft if win_length is None else win_length, n_fft, input.dtype)
    if center:
        input = aten.pad(input.unsqueeze(0), [n_fft // 2] * 2, pad_mode).select(0, 0)
    torch._check(input.shape[-1] >= n_fft, lambda: f"stft needs at least {n_fft} samples")
    starts = torch.arange((input.shape[-1] - n_fft) // hop + 1).unsqueeze(1) * hop
    frames = indexed(input, [*[None] * (input.dim() - 1), starts + torch.arange(n_fft)])
    transform = torch.fft.fft if onesided is False else torch.fft.rfft
    result = transform(frames * window, norm="ortho" if normalized else None).transpose(-1, -2)
    return result if return_complex else torch.view_as_real(result)


@decomposes("istft")
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    hop = n_fft // 4 if hop_length is None else hop_length
    width = n_fft if win_length is None else win_length
    if not input.is_complex() or input.dim() not in (2, 3):
        raise ValueError("istft takes a complex tensor of 2 or 3 dimensions")
    bins, count = input.shape[-2:]
    onesided = bins != n_fft if onesided is None else onesided
    if bins != (n_fft // 2 + 1 if onesided else n_fft) or (onesided and return_complex):
        raise ValueError(f"istft cannot invert {bins} frequencies with {n_fft=} and {onesided=}")
    if not 0 < hop <= width:
        raise ValueError(f"istft needs a hop_length from 1 to {width}, not {hop}")

    window = _centred(window, width, n_fft, input.dtype)
    invert = torch.fft.ifft if return_complex else torch.fft.irfft
    frames = invert(input.transpose(-1, -2), n_fft, norm="ortho" if normalized else None)

    start, covered = n_fft // 2 if center else 0, n_fft + hop * (count - 1)
    time = torch.arange(covered - 2 * start if length is None else length) + start
    # Each sample gathers from the frames that overlap it, latest first.
    frame = time // hop - torch.arange((n_fft + hop - 1) // hop).unsqueeze(1)
    place = time - frame * hop
    is_inside = (frame >= 0) & (frame < count) & (place < n_fft)
    frame, place = torch.where(is_inside, frame, 0), torch.where(is_inside, place, 0)
    weight = indexed(window, [place])
    samples = indexed(frames, [*[None] * (input.dim() - 2), frame, place])

    envelope = torch.where(time < covered, torch.where(is_inside, weight * weight, 0).sum(0), 1)
    message = "istft's windows leave a sample uncovered, so it has no inverse there"
    require((envelope.abs() >= _LEAST_ENVELOPE).all(), message)
    return torch.where(is_inside, samples * weight, 0).sum(-2) / envelope


def _centred(window: Tensor | None, width: int, n_fft: int, dtype: torch.dtype) -> Tensor:
    window = torch.ones(width, dtype=dtype.to_real()) if window is None else window
    if not 0 < width <= n_fft or window.shape != (width,):
        raise ValueError(f"The window must have win_length ({width}) samples, and at most {n_fft=}")
    return torch.constant_pad_nd(window, [(n_fft - width) // 2, (n_fft - width + 1) // 2])
