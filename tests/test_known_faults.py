"""Kinds of fault that users have met in other on-device stacks, on every backend."""

import numpy as np
import pytest
import torch
from torch import nn
from torch._higher_order_ops import while_loop
from torch.export import Dim
from torch.nn import functional

import rushlight
from tests.compiler.graphs import Net
from tests.harness import (
    BACKENDS,
    PARTIAL_BACKENDS,
    assert_matches,
    assert_ran_on,
    check_against_eager,
    compile_and_load,
)

pytestmark = pytest.mark.parametrize("backend", [*BACKENDS, *PARTIAL_BACKENDS], indirect=True)


def test_the_callers_strides_are_honoured(backend):
    x = torch.randn(2, 3, 4, 5)
    model = compile_and_load(lambda x: x + 1.5, (x,), backend=backend)
    array = x.numpy()
    layouts = [
        x.contiguous(memory_format=torch.channels_last).numpy(),
        np.asfortranarray(array),
        array[::-1, :, ::-1],
        np.repeat(array, 2, axis=3)[..., ::2],
        np.broadcast_to(array[:1, :, :1], array.shape),
    ]
    for layout in layouts:
        assert_matches(model(layout), layout + np.float32(1.5))
    assert_ran_on(model, backend, calls=len(layouts))


def test_the_examples_strides_are_not_assumed(backend):
    x = torch.randn(2, 3, 4, 5)
    example = x.contiguous(memory_format=torch.channels_last)
    check_against_eager(lambda x: (x * 2).flatten(1), (example,), (x,), backend=backend)


def test_a_copy_that_only_restores_strides_is_no_operator(backend):
    def function(x):
        return x.permute(3, 0, 1, 2).index_fill(-1, torch.tensor([1, 0]), 1)

    shapes = ({0: Dim.AUTO, 1: Dim.AUTO},)
    calls = [(torch.randn(*sizes, 6, 1),) for sizes in ((11, 6), (2, 19))]
    check_against_eager(
        function, *calls, backend=backend, dynamic_shapes=shapes, declined_by="xnnpack"
    )


def test_constants_that_are_views_keep_their_values(backend):
    base = torch.randn(6, 8)
    net = Net(
        lambda m, x: (x * m.turned, x + m.stepped, x - m.spread, x @ m.turned.T, x + m.offset),
        turned=base[1:5, 2:5].T,
        stepped=base[::2, ::2],
        spread=base[0, :4].expand(3, 4),
        offset=base.view(-1)[7:19].view(3, 4),
    )
    check_against_eager(net, (torch.randn(3, 4),), backend=backend)


def test_no_argument_is_dropped(backend):
    def function(x, y):
        return (
            torch.add(x, y, alpha=2.5),
            torch.sub(x, y, alpha=-3),
            torch.rsub(x, y, alpha=0.5),
            torch.addmm(x, x, y, beta=0.25, alpha=-2),
            torch.div(x, y, rounding_mode="trunc"),
            functional.gelu(x * 3, approximate="tanh") - functional.gelu(x * 3) + 0.01 * x,
            functional.leaky_relu(x, 0.3),
            functional.softplus(x, beta=2, threshold=1),
            functional.layer_norm(x, (4,), eps=0.5),
            x.var(0, correction=2),
            functional.avg_pool2d(x[None], 2, divisor_override=3),
            functional.scaled_dot_product_attention(x[None], y[None], y[None], scale=2.0),
        )

    check_against_eager(function, (torch.randn(4, 4), torch.randn(4, 4)), backend=backend)


def test_mixed_dtypes_are_promoted_as_eager_does(backend):
    def function(real, whole, small, flag):
        return (
            real // whole,
            whole // real,
            real % whole,
            whole / whole.flip(0),
            whole // -3,
            small + whole,
            small * 2,
            small + small.to(torch.int8),
            small * 0.5,
            real + torch.tensor(2.0, dtype=torch.float64),
            whole.int() + torch.tensor(5),
            flag + flag,
            flag * real,
            flag.sum(),
            torch.where(flag, whole, real),
            whole > real,
        )

    real, whole = torch.tensor([7.5, -7.5, 0.25, -2.0]), torch.tensor([2, 2, -3, -7])
    small = torch.tensor([0, 100, 200, 255], dtype=torch.uint8)
    check_against_eager(
        function, (real, whole, small, real > 0), backend=backend, declined_by="xnnpack"
    )


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(lambda: nn.Conv2d(4, 4, 3, padding=1), (1, 4, 5, 5)), (lambda: nn.Linear(20, 20), (3, 20))],
)
def test_fusion_spares_a_value_with_another_reader(layer, shape, backend):
    def function(m, x):
        y, z, w = m.first(x), m.second(x), m.third(x)
        total = z + x
        return y.relu() + y, y, total.relu(), total, w.sigmoid() * w.tanh()

    net = Net(function, first=layer(), second=layer(), third=layer())
    check_against_eager(net, (torch.randn(shape),), backend=backend)


def test_padding_is_not_folded_where_it_means_something_else(backend):
    def function(m, x):
        padded = functional.pad(x, (1, 1, 1, 1))
        return (
            functional.avg_pool2d(padded, 3, count_include_pad=False),
            functional.avg_pool2d(padded, 3, 2, 1, count_include_pad=False),
            functional.max_pool2d(padded, 3, 1),
            m.transposed(padded),
            m.conv(functional.pad(x, (1, 1, 1, 1), value=-1)),
            m.conv(functional.pad(x, (1, 1, 1, 1), mode="reflect")),
            m.conv(padded),
        )

    net = Net(function, conv=nn.Conv2d(2, 3, 3, padding=1), transposed=nn.ConvTranspose2d(2, 3, 2))
    check_against_eager(net, (-torch.rand(1, 2, 5, 6) - 1,), backend=backend)


def test_padding_lanes_stay_out_of_reductions(backend):
    def function(*rows):
        return [
            (x.softmax(-1), x.log_softmax(-1), x.amax(-1), (-x).amin(-1), x.mean(-1), x.argmax(-1))
            for x in rows
        ]

    rows = tuple(torch.randn(2, length) - 300 for length in (1, 3, 5, 9, 17))
    check_against_eager(function, rows, backend=backend)


def test_state_keeps_its_first_value_and_every_write(backend):
    def function(m, row, at):
        m.table.index_copy_(0, at, row)
        return m.table + 1

    net = Net(function, table=torch.full((4, 3), 3.0))
    calls = [(torch.randn(1, 3), torch.tensor([at])) for at in (2, 0, 2)]
    model = check_against_eager(net, *calls, backend=backend)
    model.reset()
    assert_matches(model(*(tensor.numpy() for tensor in calls[1])), net(*calls[1]))


def test_a_setter_and_a_getter_share_state(backend):
    def store(m, x):
        m.value.copy_(x)

    value, x = torch.full((3,), 3.0), torch.randn(3)
    methods = {
        "set": torch.export.export(Net(store, value=value).eval(), (x,)),
        "get": torch.export.export(Net(lambda m: m.value, value=value).eval(), ()),
    }
    model = compile_and_load(methods, backend=backend)
    first = model.run("get")
    assert model.run("set", x.numpy()) is None
    assert_matches(model.run("get"), x)
    assert first.tolist() == [3, 3, 3]
    assert_ran_on(model, backend, calls=3, declined_by="xnnpack")


def test_output_sizes_follow_eagers_rules(backend):
    def function(m, x):
        return (
            functional.max_pool2d(x, 2, ceil_mode=True),
            functional.max_pool2d(x, 2, 2, 1, ceil_mode=True),
            functional.max_pool2d(x, 2, 3, dilation=2, ceil_mode=True, return_indices=True),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.adaptive_avg_pool2d(x, (3, 4)),
            functional.interpolate(x, scale_factor=1.5),
            m.strided(x),
            m.transposed(x),
        )

    net = Net(
        function,
        strided=nn.Conv2d(4, 2, 2, stride=3, dilation=2),
        transposed=nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1),
    )
    check_against_eager(net, (torch.randn(1, 4, 7, 9),), backend=backend)


def test_high_ranks_run(backend):
    def function(x):
        eight = x.view(2, 2, 1, 3, 2, 2, 3, 2)
        return (
            x.view(2, 2, 3, 2, 4, 3).transpose(2, 4).reshape(12, 24) + 1,
            eight.permute(7, 0, 5, 2, 3, 1, 6, 4).sum((1, 4)),
            eight.softmax(3) @ eight.transpose(-1, -2),
        )

    check_against_eager(function, (torch.randn(4, 72),), backend=backend)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int16, torch.float64], ids=str)
def test_every_dtype_can_be_moved_about(dtype, backend):
    def function(x, y):
        return (
            torch.cat([x, y]),
            torch.cat([x.T, y.T.float()], 1),
            torch.stack([x, y], -1).flip(1),
            functional.pad(x, (1, 2), value=1),
            x[torch.tensor([2, 0])],
            torch.maximum(x, y),
        )

    x, y = (torch.randint(0, 256 if dtype != torch.bool else 2, (3, 5)).to(dtype) for _ in "xy")
    declined_by = PARTIAL_BACKENDS if dtype == torch.float64 else "xnnpack"
    check_against_eager(function, (x, y), backend=backend, declined_by=declined_by)


def test_the_least_work_is_still_done(backend):
    def function(a, b, nothing):
        return a @ b, functional.linear(nothing, nothing, a[0]), a + 1

    args = torch.randn(1, 1), torch.randn(1, 1), torch.zeros(1, 0)
    check_against_eager(function, args, backend=backend)


def test_legal_values_survive_the_file(backend):
    def function(x, whole):
        return (
            functional.pad(x, (-1, 2, 0, -2)),
            functional.pad(x, (1, 0), value=-torch.inf),
            x.masked_fill(x > 0, torch.nan),
            x.clamp(min=torch.finfo(torch.float32).min),
            1 / (x.abs() * -0.0),
            *(x.copysign(nan) for nan in (torch.nan, -torch.nan)),
            *(x.copysign(x.masked_fill(x > 0, nan)) for nan in (-torch.nan, torch.nan)),
            x.double() * 1e-300,
            x[:, -3 : 2**63 - 1],
            whole + (2**53 + 1),
            torch.full_like(whole, -(2**63)),
        )

    args = torch.randn(4, 5), torch.arange(3)
    check_against_eager(function, args, backend=backend, declined_by="xnnpack")


@pytest.mark.parametrize(
    "layer",
    [lambda: nn.LSTM(5, 6, bidirectional=True), lambda: nn.GRU(5, 6, num_layers=2)],
    ids=["lstm", "gru"],
)
def test_a_length_is_not_frozen_at_export(layer, backend):
    calls = [(torch.randn(length, 2, 5),) for length in (7, 4, 19, 64)]
    shapes = ({0: Dim("steps", max=64)},)
    check_against_eager(layer(), *calls, backend=backend, dynamic_shapes=shapes)


def test_a_loop_runs_as_often_as_the_data_says(backend):
    def halve(x):
        return while_loop(
            lambda x, count: x.abs().max() > 1,
            lambda x, count: (x / 2, count + 1),
            (x, torch.zeros((), dtype=torch.int64)),
        )

    calls = [(torch.rand(5) * scale,) for scale in (40, 0.5, 1e6)]
    check_against_eager(lambda x: tuple(halve(x)), *calls, backend=backend)


def test_control_flow_nests(backend):
    def collatz(n):
        def step(n, count):
            return torch.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1, ()), count + 1

        return while_loop(lambda n, count: n != 1, step, (n, torch.zeros_like(n)))[1]

    calls = [(torch.tensor(n),) for n in (6, 1, 27)]
    check_against_eager(collatz, *calls, backend=backend, declined_by="xnnpack")


@pytest.mark.parametrize(
    ("lookup", "bad_indices"),
    [
        (lambda table, at: functional.embedding(at, table), (5, -1, 2**40)),
        (lambda table, at: table[at], (5, -6)),
        (lambda table, at: table.index_select(1, at), (3, -1)),
        (lambda table, at: table.gather(0, at[None]), (5, -1)),
        (lambda table, at: table.index_put((at,), table[0]), (5, -6)),
        (lambda table, at: table.scatter(1, at[None], 2.0), (3, -1)),
        (lambda table, at: functional.embedding(at, table)[0], (5,)),
    ],
    ids=["embedding", "index", "index_select", "gather", "index_put", "scatter", "unread row"],
)
def test_a_bad_index_raises(lookup, bad_indices, backend):
    table = torch.randn(5, 3)
    args = table, torch.tensor([0, 2])
    model = check_against_eager(lookup, args, backend=backend, declined_by="xnnpack")
    for index in bad_indices:
        with pytest.raises(rushlight.ExecutionError, match=f"index {index} is out of range"):
            model(table.numpy(), np.array([0, index]))


def test_padded_attention_masks(backend):
    def attend(x, lengths):
        keep = (torch.arange(7) < lengths[:, None])[:, None, None]
        lowest = torch.zeros(keep.shape).masked_fill(~keep, torch.finfo(torch.float32).min)
        return (
            functional.scaled_dot_product_attention(x, x, x, keep),
            functional.scaled_dot_product_attention(x, x, x, keep & keep.transpose(-1, -2)),
            functional.scaled_dot_product_attention(x, x, x, lowest),
            (x @ x.transpose(-1, -2) + lowest).softmax(-1) @ x,
        )

    calls = [(torch.randn(3, 2, 7, 8), torch.tensor(n)) for n in ([7, 7, 7], [1, 4, 6], [0, 7, 2])]
    check_against_eager(attend, *calls, backend=backend)


def test_flat_and_saturated_pictures(backend):
    """Photographs have what noise lacks: even areas, whose values tie and whose variance is nil."""

    def function(m, x):
        y = m.conv(x)
        pooled = functional.max_pool2d(x, 2, return_indices=True)
        return functional.group_norm(x, 3, eps=1e-2), (y * 40).sigmoid(), (y * 40).tanh(), pooled

    picture = torch.zeros(1, 3, 8, 8)
    picture[:, 0], picture[:, 1, 2:6, 3:] = 1, 255
    check_against_eager(Net(function, conv=nn.Conv2d(3, 4, 3)), (picture,), backend=backend)
