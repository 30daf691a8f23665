"""The inverse short-time Fourier transform, for any number of frames and samples."""

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.registry import decomposes

aten = torch.ops.aten

_LEAST_ENVELOPE = 1e-11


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
    """Also traced in place of torch.istft, whose `length` export would fix."""
    hop = n_fft // 4 if hop_length is None else hop_length
    width = n_fft if win_length is None else win_length
    if not input.is_complex() or input.dim() not in (2, 3):
        raise ValueError("istft takes a complex tensor of 2 or 3 dimensions")
    bins, count = input.shape[-2:]
    onesided = bins != n_fft if onesided is None else onesided
    if bins != (n_fft // 2 + 1 if onesided else n_fft) or (onesided and return_complex):
        raise ValueError(f"istft cannot invert {bins} frequencies with {n_fft=} and {onesided=}")
    if not 0 < hop <= width <= n_fft or (window is not None and window.shape != (width,)):
        raise ValueError("istft needs 0 < hop_length <= win_length <= n_fft, and such a window")

    if window is None:
        window = torch.ones(width, dtype=input.dtype.to_real())
    window = aten.constant_pad_nd(window, [(n_fft - width) // 2, (n_fft - width + 1) // 2])
    invert = torch.fft.ifft if return_complex else torch.fft.irfft
    frames = invert(input.transpose(-1, -2), n_fft, norm="ortho" if normalized else None)

    start, covered = n_fft // 2 if center else 0, n_fft + hop * (count - 1)
    time = torch.arange(covered - 2 * start if length is None else length) + start
    # Each sample gathers from the frames that overlap it, latest first.
    frame = time // hop - torch.arange((n_fft + hop - 1) // hop).unsqueeze(1)
    place = time - frame * hop
    is_inside = (frame >= 0) & (frame < count) & (place < n_fft)
    frame, place = torch.where(is_inside, frame, 0), torch.where(is_inside, place, 0)
    weight = aten.index(window, [place])
    samples = aten.index(frames, [*[None] * (input.dim() - 2), frame, place])

    envelope = torch.where(time < covered, torch.where(is_inside, weight * weight, 0).sum(0), 1)
    message = "istft's windows leave a sample uncovered, so it has no inverse there"
    aten._assert_async.msg((envelope.abs() >= _LEAST_ENVELOPE).all(), message)
    return torch.where(is_inside, samples * weight, 0).sum(-2) / envelope
