"""Sound in and sound out, at any length."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import rushlight
from tests.compiler.graphs import Net
from tests.harness import Function, compile_and_load
from tests.pipelines.sources import check, on_every_backend, on_native

randn = torch.randn
SAMPLES = Dim("samples", min=33)


@on_every_backend
def test_a_complex_mask_from_a_recurrent_layer(backend):
    def enhance(net, x):
        window = torch.hann_window(32)
        spectrum = torch.stft(x, 32, 8, window=window, return_complex=True)
        hidden, _ = net.memory(spectrum.abs().log1p().transpose(1, 2))
        mask = torch.complex(*net.mask(hidden).transpose(1, 2).chunk(2, 1))
        return torch.istft(spectrum * mask, 32, 8, window=window, length=x.shape[1])

    net = Net(enhance, memory=nn.GRU(17, 8, batch_first=True), mask=nn.Linear(8, 34))
    calls = [(randn(1, samples),) for samples in (100, 131, 33, 64)]
    check(net, *calls, backend=backend, shapes=(({1: SAMPLES},),))


@on_native
@pytest.mark.large
def test_the_options_of_both_transforms(backend):
    def there_and_back(x):
        odd = {"n_fft": 31, "hop_length": 7, "win_length": 20, "window": torch.hamming_window(20)}
        first = x.stft(**odd, pad_mode="constant", normalized=True, return_complex=True)
        first = torch.polar(first.abs() ** 0.7, first.angle())
        second = torch.stft(x[0], 16, center=False, onesided=False, return_complex=False)
        mel = torch.linspace(0, 1, 64).view(4, 16) @ second.square().sum(-1)
        second = torch.view_as_complex(second)
        return (
            first.istft(**odd, normalized=True),
            torch.istft(second, 16, center=False, length=x.shape[1] + 5),
            torch.view_as_real(torch.istft(second * 1j, 16, return_complex=True)),
            mel.log(),
            first.mean(-1).abs(),
        )

    calls = [(randn(shape),) for shape in ((2, 100), (1, 57), (3, 36))]
    shapes = (({0: Dim("batch", min=1), 1: SAMPLES},),)
    check(Function(there_and_back), *calls, backend=backend, shapes=shapes)


def test_an_exported_inverse_takes_any_number_of_frames(tmp_path):
    def vocode(parts):
        return torch.istft(torch.view_as_complex(parts), 16, window=torch.hann_window(16))

    calls = [(randn(9, frames, 2),) for frames in (7, 3, 20)]
    shapes = (({1: Dim.DYNAMIC},),)
    check(Function(vocode), *calls, backend="reference", shapes=shapes, archive=tmp_path)


def test_windows():
    def windows(x):
        kinds = "hamming", "blackman", "bartlett", "kaiser"
        made = [getattr(torch, f"{kind}_window") for kind in kinds]
        usual = [
            make(n, periodic) for make in made for n, periodic in ((8, True), (7, False), (1, True))
        ]
        return x * torch.cat([*usual, made[0](6, True, 0.6, 0.3), made[3](6, False, 5.0)])

    check(Function(windows), (torch.ones(()),), backend="reference")


def test_windows_that_leave_a_gap_are_an_error():
    def invert(parts, window):
        return torch.istft(torch.view_as_complex(parts), 8, 8, window=window)

    model = compile_and_load(invert, (randn(5, 3, 2), torch.ones(8)), backend="reference")
    with pytest.raises(rushlight.ExecutionError, match="uncovered"):
        model(randn(5, 3, 2), torch.hann_window(8))
