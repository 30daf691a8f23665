import pytest
import torch
from torch import nn
from torch.export import Dim

from tests.harness import (
    BACKENDS,
    assert_matches,
    assert_ran_on,
    check_against_eager,
    compile_program,
    save_and_load,
)

pytestmark = pytest.mark.parametrize("backend", BACKENDS)
randn = torch.randn

LAYERS = {
    "bidirectional lstm": lambda: nn.LSTM(3, 5, 2, bidirectional=True, batch_first=True),
    "projected lstm": lambda: nn.LSTM(3, 6, proj_size=2, bias=False),
    "gru": lambda: nn.GRU(3, 4, 2, bidirectional=True, dropout=0.5),
    "tanh": lambda: nn.RNN(3, 4, bias=False),
    "relu": lambda: nn.RNN(3, 4, 2, nonlinearity="relu", batch_first=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_length_and_batch_vary(name, backend):
    calls = [(randn(a, b, 3),) for a, b in [(2, 7), (4, 4), (1, 19), (64, 1), (1, 1)]]
    shapes = ({0: Dim("first"), 1: Dim("second")},)
    check_against_eager(LAYERS[name](), *calls, backend=backend, dynamic_shapes=shapes)


def test_a_given_state_and_no_batch(backend):
    calls = [(randn(n, 3), (randn(2, 4), randn(2, 4))) for n in (7, 2)]
    shapes = ({0: Dim("length")}, (None, None))
    check_against_eager(nn.LSTM(3, 4, 2), *calls, backend=backend, dynamic_shapes=shapes)


def test_an_exported_layer_of_fixed_length_is_a_loop_too(backend):
    layer, x = nn.GRU(3, 4).eval(), randn(30, 2, 3)
    program = compile_program(torch.export.export(layer, (x,)), backend=backend)
    assert str(program).count("tanh") == 1
    model = save_and_load(program)
    assert_matches(model(x.numpy()), layer(x))
    assert_ran_on(model, backend)


def test_the_rows_stacked_so_far_outlive_each_trips_temporaries(backend):
    layer = nn.LSTM(8, 8, 2, bidirectional=True)
    check_against_eager(layer, (randn(30, 2, 8),), backend=backend)
