"""Prepacked layers give PyTorch's results, whether XNNPACK takes the call or NumPy does."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import rushlight
from rushlight.mobile.ops import prepacked
from tests.harness import assert_matches

LAYERS = {
    "linear": (
        (4, 8),
        lambda weight, bias: prepacked.prepack_linear(weight, bias, 0),
        functional.linear,
    ),
    "convolution": (
        (4, 4, 3, 3),
        lambda w, b: prepacked.prepack_convolution(w, b, (2, 1), (1, 0), (1,), 1, 0),
        lambda x, w, b: functional.conv2d(x, w, b, (2, 1), (1, 0)),
    ),
    "transposed": (
        (4, 2, 3, 3),
        lambda w, b: prepacked.prepack_transposed_convolution(w, b, (2,), (1,), (1, 0), (1,), 2, 0),
        lambda x, w, b: functional.conv_transpose2d(x, w, b, 2, 1, (1, 0), 2),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_runs_packed_and_leaves_nan_to_numpy(name, xnnpack_library):
    shape, prepack, eager = LAYERS[name]
    weight, bias, x = torch.randn(shape), torch.randn(4), torch.randn(2, 4, 7, 8)
    layer = prepack(weight.numpy(), bias.numpy())
    layer.pack(threads=1)
    for given in (x, x[0], x.where(x < 2, torch.nan)):
        assert_matches(layer(given.numpy()), eager(given, weight, bias).relu())
    assert_matches(layer.context(x.numpy()), eager(x, weight, bias).relu())
    with pytest.raises(rushlight.InputError, match="cannot take"):
        layer(np.zeros((2, 5, 7, 5), np.float32))

    bias[0] = torch.nan
    layer = prepack(weight.numpy(), bias.numpy())
    layer.pack(threads=1)
    assert_matches(layer(x.numpy()), eager(x, weight, bias).relu())


def test_a_context_is_restored_from_anothers_state(xnnpack_library):
    weights, x = torch.randn(2, 4, 8), torch.randn(3, 8)
    first, second = (prepacked.prepack_linear(weight.numpy()) for weight in weights)
    for layer in (first, second):
        layer.pack(threads=1)
        layer(x.numpy())
    second.context.set_state(*first.context.get_state())
    assert_matches(second.context(x.numpy()), functional.linear(x, weights[0]))
