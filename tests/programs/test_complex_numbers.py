"""Complex tensors as weights and state, and through control flow."""

import pytest
import torch
from torch import nn
from torch._higher_order_ops import scan
from torch.export import Dim

import rushlight
from tests.compiler.graphs import Net
from tests.harness import BACKENDS, check_against_eager, compile_program

on_each = pytest.mark.parametrize("backend", BACKENDS)


def numbers(*shape):
    return torch.randn(shape, dtype=torch.complex64)


class Oscillators(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("phases", numbers(5))
        self.register_buffer("history", numbers(3, 5))
        self.turns = nn.Parameter(numbers(5))

    def forward(self, z, slot):
        before = self.phases.imag
        heard = before * self.history.sum(0)
        self.phases *= self.turns
        self.history[slot] = self.history[0] * z
        z *= self.phases.conj()
        return heard, self.history.abs()


@on_each
def test_state_and_arguments_that_turn_in_place(backend):
    calls = [(numbers(5), torch.tensor([slot])) for slot in (0, 2, 0)]
    check_against_eager(Oscillators(), *calls, backend=backend)


@on_each
def test_branches_and_loops(backend):
    def wander(z, steps):
        def step(state, row):
            state = state * row + 1j
            return state, torch.fft.fft(state)

        z = torch.cond(z.real.sum() > 0, lambda z: z * z, torch.fft.ifft, (z,))
        (z,) = torch.while_loop(lambda z: z.abs().max() < 20, lambda z: (z * (1 + 1j),), (z,))
        return scan(step, z, steps)

    z = numbers(6)
    calls = (z, numbers(4, 6)), (-z, numbers(7, 6))
    check_against_eager(wander, *calls, backend=backend, dynamic_shapes=(None, {0: Dim.AUTO}))


@on_each
def test_rotary_positions_and_a_spectral_layer(backend):
    def mix(net, x):
        angles = torch.outer(torch.arange(x.shape[1]), torch.linspace(1, 0.1, 4))
        pairs = torch.view_as_complex(net.project(x).unflatten(-1, (4, 2)))
        x = torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2)
        spectrum = torch.fft.rfft(torch.fft.fft2(x).real, dim=1)
        kept = torch.zeros_like(spectrum)
        kept[:, :3] = torch.einsum("bki,kio->bko", spectrum[:, :3], net.modes)
        return torch.fft.irfft(kept, x.shape[1], dim=1)

    net = Net(mix, project=nn.Linear(5, 8), modes=nn.Parameter(numbers(3, 8, 8)))
    calls = [(torch.randn(2, length, 5),) for length in (12, 37)]
    check_against_eager(net, *calls, backend=backend, dynamic_shapes=(({1: Dim("n", min=8)},),))


@on_each
def test_a_transform_of_no_points_is_an_error(backend):
    def spectrum_of_positives(x):
        kept = x[x > 0]
        torch._check(kept.shape[0] >= 1)
        return torch.fft.rfft(kept)

    model = check_against_eager(spectrum_of_positives, (torch.arange(-2.0, 7),), backend=backend)
    with pytest.raises(rushlight.ExecutionError):
        model(-torch.ones(9))


def test_what_has_no_complex_form_is_declined():
    program = compile_program(lambda z: z + torch.randn_like(z), (numbers(3),))
    assert "takes no complex numbers" in str(program)
