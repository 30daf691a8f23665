"""Feature extractors as modules, from one recording's samples to a batch of one.

Each is built from an extractor's settings, and is used only if it gives that extractor's features.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.audio_utils import mel_filter_bank, window_function

from rushlight.compiler.frontend.exporting.exporter import quietly
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError

_LEAST_VARIANCE = 1e-7
_PROBE_SECONDS = 0.32, 1.2468
_TOLERANCE = 1e-3


class Features(nn.Module):
    """Where some frames are only padding, `forward` also gives the mask of the others."""

    length: int | None = None
    """The number of samples that the features stand for, if the extractor pads and cuts to one."""


class Waveform(Features):
    """The samples themselves, as wav2vec2 takes them."""

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.normalizes = bool(extractor.do_normalize)

    def forward(self, samples: Tensor) -> Tensor:
        return (_standardized(samples, correction=0) if self.normalizes else samples)[None]


class MelPower(nn.Module):
    """The power in each band of each frame. All that is linear is folded into one product."""

    def __init__(self, shaping: Tensor, size: int, hop: int, filters: Any) -> None:
        """`shaping` is the matrix that a frame is multiplied by, before a transform of `size`."""
        super().__init__()
        self.width, self.hop = len(shaping), hop
        waves = torch.fft.rfft(shaping, size)
        self.waves = nn.Buffer(torch.cat([waves.real.T, waves.imag.T]).float())
        self.filters = nn.Buffer(torch.tensor(filters).T.contiguous().float())

    def forward(self, samples: Tensor) -> Tensor:
        starts = torch.arange((samples.shape[0] - self.width) // self.hop + 1) * self.hop
        frames = samples[starts[:, None] + torch.arange(self.width)]
        real, imaginary = F.linear(frames, self.waves).chunk(2, dim=-1)
        return F.linear(real * real + imaginary * imaginary, self.filters)


class LogMel(Features):
    """Whisper's spectrogram, which has a fixed length."""

    length: int

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.width, self.hop = int(extractor.n_fft), int(extractor.hop_length)
        self.length, self.padding = int(extractor.n_samples), float(extractor.padding_value)
        window = torch.hann_window(self.width, dtype=torch.float64)
        self.power = MelPower(window.diag(), self.width, self.hop, extractor.mel_filters)

    def forward(self, samples: Tensor) -> Tensor:
        samples = _with_length(samples, self.length, self.padding)
        levels = self.levels(F.pad(samples[None], [self.width // 2] * 2, "reflect")[0])[:-1]
        return self.scaled(levels, levels.max())

    def levels(self, padded: Tensor) -> Tensor:
        """A row for each whole frame, in bels."""
        return torch.log10(self.power(padded).clamp(min=1e-10))

    def scaled(self, levels: Tensor, peak: Tensor) -> Tensor:
        return (torch.maximum(levels, peak - 8).T[None] + 4) / 4


class FilterBank(Features):
    """Kaldi's, with its defaults: frames of 25 ms every 10 ms at 16 kHz, with pre-emphasis."""

    WIDTH, HOP, SIZE, EMPHASIS, LOWEST_HERTZ = 400, 160, 512, 0.97, 20

    def __init__(self, extractor: Any, window: str, gain: float) -> None:
        super().__init__()
        rate, same = extractor.sampling_rate, torch.eye(self.WIDTH, dtype=torch.float64)
        previous = same[:, (torch.arange(self.WIDTH) - 1).clamp(min=0)]
        taper = torch.tensor(window_function(self.WIDTH, window, periodic=False))
        shaping = (same - 1 / self.WIDTH) @ (same - self.EMPHASIS * previous) * taper * gain
        filters = mel_filter_bank(
            self.SIZE // 2 + 1,
            extractor.num_mel_bins,
            self.LOWEST_HERTZ,
            rate // 2,
            rate,
            mel_scale="kaldi",
            triangularize_in_mel_space=True,
        )
        self.power = MelPower(shaping, self.SIZE, self.HOP, filters)

    def levels(self, samples: Tensor) -> Tensor:
        return torch.log(self.power(samples).clamp(min=torch.finfo(torch.float32).eps))


class FixedFilterBank(FilterBank):
    """A fixed number of frames, scaled by the training set's statistics, as AST takes them."""

    length: int

    def __init__(self, extractor: Any) -> None:
        super().__init__(extractor, "hann", gain=1)
        self.frames = int(extractor.max_length)
        self.length = self.WIDTH + (self.frames - 1) * self.HOP
        statistics = extractor.mean, 2 * extractor.std
        self.mean, self.spread = map(float, statistics if extractor.do_normalize else (0, 1))

    def forward(self, samples: Tensor) -> Tensor:
        levels = self.levels(_with_length(samples, self.length, 0))
        is_heard = torch.arange(self.frames) * self.HOP + self.WIDTH <= samples.shape[0]
        return (torch.where(is_heard[:, None], levels, 0)[None] - self.mean) / self.spread


class StackedFilterBank(FilterBank):
    """Each band is normalised, and each two frames are joined, as w2v-BERT takes them."""

    def __init__(self, extractor: Any) -> None:
        super().__init__(extractor, "povey", gain=2**15)
        self.stack, self.padding = int(extractor.stride), float(extractor.padding_value)

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        levels = _standardized(self.levels(samples), correction=1)
        count = levels.shape[0]
        starts = torch.arange((count + self.stack - 1) // self.stack) * self.stack
        frames = starts[:, None] + torch.arange(self.stack)
        is_heard = frames < count
        stacks = torch.where(is_heard[..., None], levels[frames.clamp(max=count - 1)], self.padding)
        return stacks.flatten(1)[None], is_heard[None, :, -1].long()


def features_of(extractor: Any) -> Features:
    for kind in (LogMel, FixedFilterBank, StackedFilterBank, Waveform):
        try:
            with quietly():
                features = kind(extractor).eval()
        except AttributeError:
            continue
        if all(_agrees(features, extractor, seconds) for seconds in _PROBE_SECONDS):
            return features
    raise UnfollowedError(
        f"Rushlight does not reproduce the features of this model's {type(extractor).__name__}."
    )


def probe(rate: int, seconds: float) -> Tensor:
    """A tone that rises and swells, over faint noise."""
    time = torch.arange(round(rate * seconds), dtype=torch.float64) / rate
    tone = torch.sin(2 * torch.pi * (200 + 1500 * time) * time) * torch.sin(5 * time)
    noise = torch.randn(len(time), generator=torch.Generator().manual_seed(0))
    return 0.4 * tone.float() + 0.02 * noise + 0.01


def _agrees(features: Features, extractor: Any, seconds: float) -> bool:
    samples = probe(extractor.sampling_rate, seconds)
    given = extractor(samples.numpy().copy(), sampling_rate=extractor.sampling_rate)
    main, mask = np.asarray(given[extractor.model_input_names[0]]), given.get("attention_mask")
    found = features(samples)
    if not isinstance(found, tuple):
        return _are_close(found, main) and (mask is None or bool(np.all(mask)))
    return _are_close(found[0], main) and _are_close(found[1], np.asarray(mask))


def _are_close(found: Tensor, expected: Any) -> bool:
    return found.shape == expected.shape and np.allclose(found.numpy(), expected, 0, _TOLERANCE)


def _standardized(x: Tensor, correction: int) -> Tensor:
    centred = x - x.mean(0)
    variance = (centred * centred).sum(0) / (x.shape[0] - correction)
    return centred / torch.sqrt(variance + _LEAST_VARIANCE)


def _with_length(samples: Tensor, length: int, padding: float) -> Tensor:
    places, count = torch.arange(length), samples.shape[0]
    return torch.where(places < count, samples[places.clamp(max=count - 1)], padding)
