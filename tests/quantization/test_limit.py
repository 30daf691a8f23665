"""Quantising may lose only so much of what the user gets."""

import re
import weakref

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight.compiler import emitter
from rushlight.compiler.ir.builder import count_uses
from rushlight.compiler.ir.graph import Constant
from rushlight.compiler.quantization import limit
from rushlight.compiler.self_check import machines
from tests.captures import CapturedOnce
from tests.compiler.graphs import Net
from tests.harness import assert_matches, assert_ran_on, compile_program, save_and_load

pytestmark = pytest.mark.filterwarnings("error:Quantising:rushlight.CompileWarning")


def fragile(size=100):
    """Two large weights cancel, and set a scale on which the others round to nothing."""
    layer = nn.Linear(64, 64)
    layer.weight.data[:, :2] = torch.tensor([size + 0.1, -size])
    layer.register_forward_pre_hook(lambda _, x: torch.cat([x[0][..., 1:2], x[0][..., 1:]], -1))
    return layer


def stack(*layers):
    return nn.Sequential(*layers).eval()


def quantized(source, x, mode="int8", backend="reference", **options):
    return compile_program(source, [x], backend=backend, quantize=mode, check=True, **options)


@pytest.mark.parametrize(
    ("mode", "size", "backend"),
    [("int8", 100, "native"), ("int4", 100, "reference"), ("fp16", 3000, "reference")],
)
def test_the_layer_at_fault_stays_in_float(mode, size, backend):
    middle, x = fragile(size), torch.randn(8, 64)
    middle.weight.data[:, 0] += 0.8 * (mode == "fp16")
    module = stack(nn.Linear(64, 64), nn.Linear(64, 64), middle, nn.Linear(64, 64))
    source = CapturedOnce(module)
    with pytest.warns(rushlight.CompileWarning, match=r"limit of \d0%.* stay in float: 2\. "):
        program = quantized(source, x, mode, backend)
    assert "Quantised 3 weights" in program.notes[0]
    model = save_and_load(program)
    assert_matches(model(x.numpy()), module(x), 0.2 if mode == "int4" else 0.03)
    assert_ran_on(model, backend)
    assert "Quantised 3 weights" in quantized(source, x, mode, keep_float="2").notes[0]
    assert "Quantised 4 weights" in quantized(source, x, mode, max_error=10).notes[0]


def test_a_small_limit_and_a_small_loss_keep_their_digits():
    program = quantized(nn.Linear(64, 64), torch.randn(8, 64), "fp16", max_error=0.00125)
    assert re.search(r"by 0\.0\d+% of its .* The limit is 0\.125%\.", str(program))


def test_a_large_model_that_int4_breaks_is_quantised_to_int8(monkeypatch):
    monkeypatch.setattr(limit, "_MOST_SEARCHED_WEIGHTS", 1000)
    monkeypatch.setattr(emitter, "_LEAST_PACKED_LATE_BYTES", 0)
    module, x = stack(nn.Linear(64, 72), nn.Linear(72, 72), nn.Linear(72, 20)), torch.randn(8, 64)
    said = r"limit of 3%\. So the model is quantised to int8 instead.* 14.8 kB rather than \d"
    with pytest.warns(rushlight.CompileWarning, match=said):
        program = quantized(module, x, "int4", "native", max_error=0.03)
    assert "(3 to int8)" in program.notes[0]
    model = save_and_load(program)
    assert_matches(model(x.numpy()), module(x), 0.03)
    assert_ran_on(model, "native")


def test_an_attempt_is_freed_before_the_next_is_made(monkeypatch):
    def counted(captured, *details):
        alive.append(sum(weight() is not None for weight in packed))
        result = quantize_module(captured, *details)
        found = (x for x in count_uses(captured.module) if isinstance(x, Constant))
        packed.extend(weakref.ref(x.rows) for x in found if x.dtype == np.int32)
        return result

    packed, alive, quantize_module = [], [], limit.quantize_module
    monkeypatch.setattr(limit, "_MOST_SEARCHED_WEIGHTS", 1000)
    monkeypatch.setattr(limit, "quantize_module", counted)
    module = stack(nn.Linear(64, 64), fragile(), nn.Linear(64, 64))
    with pytest.warns(rushlight.CompileWarning, match="stay in float: 1"):
        quantized(module, torch.randn(8, 64), "int4")
    assert packed and len(alive) > 2 and not any(alive)


def test_a_convolution_whose_grid_is_too_coarse_stays_in_float():
    module, x = stack(nn.Conv2d(4, 8, 1), nn.Conv2d(8, 8, 1)), torch.randn(2, 4, 6, 6)
    x[:, 0] *= 3000
    module[0].weight.data[:, 0] = 0
    with pytest.warns(rushlight.CompileWarning, match=r"stay in float: 0\. "):
        program = quantized(module, x, "int8-static", calibration=iter([x]))
    assert_matches(save_and_load(program)(x.numpy()), module(x), 0.03)


def test_zeros_do_not_hide_the_loss():
    with pytest.warns(rushlight.CompileWarning, match="stay in float: 0"):
        quantized(stack(fragile()), torch.zeros(2, 64))


def test_choices_are_held_to_the_limit_too():
    x = torch.randn(40, 64)
    sound = Net(lambda m, x: (m.layer(x).argmax(1), m.layer(x).topk(3)[1]), layer=nn.Linear(64, 64))
    assert "Quantised 1 weights" in quantized(sound, x, backend="native").notes[0]
    with pytest.warns(rushlight.CompileWarning, match=r"changes [\d.]+% of the elements of output"):
        quantized(Net(lambda m, x: m.layer(x).argmax(1), layer=fragile()), x)


def test_a_model_that_nothing_can_save_is_refused():
    module = stack(fragile(), fragile())
    with pytest.raises(rushlight.CompileError, match=r"limit of 10%.*: [01], [01]\..*max_error"):
        quantized(module, torch.randn(8, 64))


def spoil(monkeypatch, place, fault):
    """In what machine code gives, and not in what its reference does."""
    make = machines.InProcess._make

    def spoiled(self, call, model):
        outcome = make(self, call, model)
        return outcome | ({place: fault(outcome[place])} if model.bound_backends else {})

    monkeypatch.setattr(machines.InProcess, "_make", spoiled)


@pytest.mark.parametrize("place", ["output[0]", "output[1]", "output[2]"])
def test_every_output_of_the_quantised_code_is_compared(monkeypatch, place):
    spoil(monkeypatch, place, lambda y: np.roll(y, 1))
    net = Net(lambda m, x: (m.layer(x), m.layer(x).argmax(1), x.argmin(1)), layer=nn.Linear(64, 64))
    with pytest.raises(rushlight.MismatchError, match=place.replace("[", r"\[")):
        quantized(net, torch.randn(12, 64), backend="native")


def test_inputs_beyond_the_calibration_excuse_no_fault(monkeypatch):
    spoil(monkeypatch, "output", lambda y: y * np.float32(1.1))
    x = torch.rand(2, 4, 6, 6)
    with pytest.raises(rushlight.MismatchError, match="quantising lost only"):
        quantized(stack(nn.Conv2d(4, 8, 1)), x, "int8-static", "native", calibration=[x])


class Encoder(nn.Module):
    """Only what is padded goes through the fragile layer."""

    def __init__(self):
        super().__init__()
        self.real, self.padded = nn.Linear(64, 64), fragile()

    def forward(self, states, attention_mask):
        return torch.where(attention_mask[..., None] == 1, self.real(states), self.padded(states))


def test_padding_does_not_count():
    args = torch.randn(2, 5, 64), torch.tensor([[1, 1, 0, 0, 0], [1, 1, 1, 1, 1]])
    program = compile_program(Encoder(), args, backend="reference", quantize="int8", check=True)
    assert "Quantised 2 weights" in program.notes[0]
    assert "error against fp32 is 0." in str(program)


@pytest.mark.parametrize("limit", [0, -1, "10%", True, float("nan")])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(rushlight.CompileError, match="`max_error` must be a share"):
        quantized(nn.Linear(64, 64), torch.ones(1, 64), max_error=limit)


def test_a_loss_that_several_layers_share_spares_the_earliest_if_fewer_will_do(monkeypatch):
    """By their weights alone the late ones lose most, yet they hardly reach the output."""

    def forward(net, x):
        x = net.early(x)
        return x + 0 * net.late(x)

    monkeypatch.setattr(limit, "_MOST_SEARCHES", 1)
    early, late = stack(fragile(0.5), fragile(0.5)), stack(fragile(8), fragile(8))
    with pytest.warns(rushlight.CompileWarning, match=r"stay in float: early\.0, early\.1\. "):
        quantized(Net(forward, early=early, late=late), torch.randn(8, 64), max_error=0.01)
