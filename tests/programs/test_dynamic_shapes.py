import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import rushlight
from tests.harness import BACKENDS, assert_ran_on, check_against_eager, compile_and_load

pytestmark = pytest.mark.parametrize("backend", BACKENDS)
randn = torch.randn


def test_several_dimensions_vary_in_one_file(backend):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    calls = [(randn(b, n, 16),) for b, n in [(2, 5), (1, 1), (3, 17), (1, 9), (4, 1)]]
    shapes = ({0: Dim("batch", max=8), 1: Dim("length", max=64)},)
    check_against_eager(layer, *calls, backend=backend, dynamic_shapes=shapes)


def test_image_sizes_vary_through_strides_and_resampling(backend):
    net = nn.Sequential(nn.Conv2d(2, 3, 3, 2, 1), nn.MaxPool2d(2), nn.Upsample(scale_factor=1.5))
    calls = [(randn(1, 2, h, w),) for h, w in [(16, 20), (9, 31), (4, 5)]]
    check_against_eager(net, *calls, backend=backend, dynamic_shapes=({2: Dim.AUTO, 3: Dim.AUTO},))


def test_derived_and_shared_dimensions(backend):
    d = Dim("d", max=20)
    calls = [(randn(2 * n), randn(n + 1), randn(n + 1)) for n in (3, 1, 7)]
    model = check_against_eager(
        lambda x, y, z: x.view(-1, 2).sum(1) + (y * z)[1:],
        *calls,
        backend=backend,
        dynamic_shapes=({0: 2 * d}, {0: d + 1}, {0: d + 1}),
    )
    with pytest.raises(rushlight.InputError, match="d = 3"):
        model(*(np.zeros(n, np.float32) for n in (6, 4, 5)))


def test_sizes_of_zero_and_one_run(backend):
    calls = [(randn(n, 3),) for n in (4, 1, 0)]
    check_against_eager(
        lambda x: (x * 2, x.sum(0), torch.cat([x, x])),
        *calls,
        backend=backend,
        dynamic_shapes=({0: Dim.DYNAMIC},),
    )


def test_int_arguments_vary_and_may_be_negative(backend):
    calls = [(randn(3), n, 1.5, True) for n in (4, -7, 0, 1)]
    check_against_eager(
        lambda x, n, scale, flag: x * n * scale + n // 2 + n % 3 if flag else x,
        *calls,
        backend=backend,
        dynamic_shapes=(None, Dim.DYNAMIC, None, None),
    )


def test_an_int_argument_may_be_a_size(backend):
    calls = [(randn(9), n) for n in (3, 1, 9, 0)]
    shapes = (None, Dim.DYNAMIC)
    check_against_eager(lambda x, n: x[:n] * 2, *calls, backend=backend, dynamic_shapes=shapes)


def test_sizes_are_used_and_returned_as_numbers(backend):
    def measure(x):
        n = x.shape[0]
        return x / n**0.5, x * (n / 3), torch.arange(n), n * 2, n / 4, n > 3

    calls = [(randn(n),) for n in (5, 2, 1)]
    check_against_eager(measure, *calls, backend=backend, dynamic_shapes=({0: Dim("n")},))


def put(x, mask, values):
    x = x.clone()
    x[mask] = values
    return x


def sized_by_value(x):
    count = (x > 0).sum().item()
    torch._check(count >= 0)
    torch._check(count <= x.numel())
    return torch.ones(count), x.flatten()[:count]


DATA_DEPENDENT = {
    "nonzero": lambda x: (x > 0).nonzero(),
    "where": lambda x: torch.where(x > 0),
    "mask": lambda x: (x[x > 0] * 2, x[x > 0].sum()),
    "row mask": lambda x: F.linear(x[x[:, 0] > 0], torch.ones(2, 4)),
    "column mask": lambda x: x[:, x[0] > 0],
    "masked_select": lambda x: x.masked_select(x[0] > 0),
    "masked fill": lambda x: put(x, x[:, 0] > 0, 3.0),
    "masked write": lambda x: put(x, x > 0, x[x > 0] * 2),
    "masked rows": lambda x: put(x, x[:, 0] > 0, x[0] + 1),
    "int item": sized_by_value,
    "unchecked slice": lambda x: x[: (x[0] > 0).sum().item() - 2] + 1,
    "unchecked index": lambda x: x[(x[0] > 0).sum().item() - 2] + 1,
    "float item": lambda x: (x * (x.max().item() + 1), x.min().item()),
    "bool item": lambda x: (x + 1, (x.sum() > 0).item()),
    "repeat_interleave": lambda x: x.repeat_interleave((x > 0).sum(1), dim=0),
    "unique": lambda x: torch.unique((x * 2).long(), return_inverse=True, return_counts=True),
}


@pytest.mark.parametrize("name", DATA_DEPENDENT)
def test_sizes_that_depend_on_data(name, backend):
    calls = [(randn(5, 4),), (-torch.ones(3, 4),), (torch.rand(7, 4) + 1,)]
    shapes = ({0: Dim.DYNAMIC},)
    check_against_eager(DATA_DEPENDENT[name], *calls, backend=backend, dynamic_shapes=shapes)


def test_assertions_run(backend):
    def checked(x, count):
        torch._assert_async((x < 100).all(), "x is too large")
        torch._check(count.item() == 2)
        return x[: count.item()] + 1

    x = np.ones(4, np.float32)
    model = compile_and_load(checked, (torch.ones(4), torch.tensor(2)), backend=backend)
    assert model(x, np.array(2)).tolist() == [2, 2]
    assert_ran_on(model, backend)
    with pytest.raises(rushlight.ExecutionError, match="x is too large"):
        model(x * 100, np.array(2))
    with pytest.raises(rushlight.ExecutionError, match="expected item"):
        model(x, np.array(3))


def test_a_size_that_overflows_is_refused(backend):
    def square(side):
        return torch.ones(side.item(), side.item()).cumsum(0)

    model = check_against_eager(square, (torch.tensor(3),), backend=backend)
    with pytest.raises(rushlight.ExecutionError, match=r"too big|out of memory"):
        model(np.array(2**32))


def test_a_view_past_the_example_is_refused_though_a_larger_input_would_hold_it(backend):
    with pytest.raises(rushlight.CompileError, match="addresses storage outside"):
        compile_and_load(
            lambda x: x.as_strided((2, 2), (1, 2), 10),
            (torch.ones(10),),
            dynamic_shapes=({0: Dim.AUTO},),
            backend=backend,
        )


def test_an_offset_into_the_storage_behind_a_slice_is_refused(backend):
    def first(x):
        return x.as_strided((2, 2), (1, 2), 0)

    whole = torch.arange(20.0)
    check_against_eager(first, (whole,), backend=backend)
    with pytest.raises(rushlight.CompileError, match="slice of a larger tensor"):
        compile_and_load(first, (whole[5:15],), backend=backend)
