"""Random operators have no values to match, so they are held to eager's distribution."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.harness import BACKENDS, assert_ran_on, compile_and_load, to_numpy

COUNT = 20_000
# A two-sample Kolmogorov-Smirnov distance that chance exceeds about once in 10^13 tries.
LIMIT = 0.04


def draw(x):
    return [
        torch.rand_like(x),
        torch.randn_like(x),
        torch.randint(-3, 4, x.shape),
        torch.randint_like(x, 5),
        torch.randperm(COUNT),
        torch.bernoulli(x * 0.3),
        torch.normal(x, 2.0),
        torch.multinomial(x[:4].cumsum(0), COUNT, replacement=True),
        torch.multinomial(x[:4].cumsum(0).expand(COUNT, 4), 2)[:, 1],
        x.clone().uniform_(2, 5),
        x.clone().exponential_(2),
        x.clone().geometric_(0.3),
        x.clone().cauchy_(1, 2),
        x.clone().log_normal_(0.5, 0.2),
        functional.rrelu(-x, training=True),
    ]


def distance(a, b):
    points = np.concatenate([a, b])
    below = [np.searchsorted(np.sort(sample), points, "right") for sample in (a, b)]
    return np.abs(below[0] - below[1]).max() / COUNT


@pytest.mark.parametrize("backend", BACKENDS)
def test_distributions_are_eagers_and_differ_between_calls(backend):
    x = torch.ones(COUNT)
    model = compile_and_load(draw, [x], backend=backend)
    draws = zip(model(x.numpy()), model(x.numpy()), to_numpy(draw(x)), strict=True)
    for number, (first, second, eager) in enumerate(draws):
        assert (first.shape, first.dtype) == (eager.shape, eager.dtype), number
        assert distance(first, eager) < LIMIT, number
        assert not np.array_equal(first, second), number
    assert_ran_on(model, backend, calls=2)
