"""Updates become in-place writes that copy no more than they must."""

import copy
from functools import cache

import numpy as np
import pytest
import torch

import rushlight
from rushlight.compiler.ir.graph import is_in_place
from tests.captures import CapturedOnce
from tests.compiler.graphs import Net, optimised
from tests.harness import (
    BACKENDS,
    as_module,
    assert_matches,
    assert_ran_on,
    check_against_eager,
    compile_and_load,
)

SHAPE = (3, 6, 4)


def set_row(m, x, at):
    m.a[1] = x
    return m.a.sum(0)


def add_to_row(m, x, at):
    m.a[2] += x
    return m.a[2] * 2


def set_nested_slice(m, x, at):
    m.a[0, 1:5:2, 1:] = x[:2, :3]
    return m.a[0] + 1


def set_window(m, x, at):
    start = at[0].item()
    torch._check(start >= 0)
    torch._check(start <= 4)
    m.a[0].narrow(0, start, 2).copy_(x[:2])
    return m.a[0] + 1


def fill_cache_layer_by_layer(m, x, at):
    rows = x[:2]
    for layer in range(3):
        m.a[layer].index_copy_(0, at, rows)
        rows = (rows @ m.a[layer].T).softmax(-1) @ m.a[layer]
    return rows


def scatter_twice(m, x, at):
    index = at.view(2, 1).expand(2, 4)
    m.a[0].scatter_(0, index, x[:2])
    m.a[0].scatter_add_(0, index, x[2:4])
    m.a[1].scatter_(0, index, 7.0)
    return m.a.mean(0)


def write_through_a_transpose(m, x, at):
    m.a.transpose(0, 2)[1] = x[:, :3]
    return m.a.sum(1)


def read_old_after_new(m, x, at):
    old = m.a[1].clone()
    m.a[1] = x
    return old + m.a.sum(0), old


def shift_within(m, x, at):
    m.a[0, 1:] = m.a[0, :-1].clone()
    m.a[0, 0] = x[0]
    return m.a[0] * 1


def read_between_writes(m, x, at):
    m.a[0] = x
    between = m.a[0].clone()
    m.a[0, at] = 0.5
    return between - m.a[0]


def swap(m, x, at):
    old = m.a.clone()
    m.a.copy_(m.b)
    m.b.copy_(old)
    return m.a[0] + x


def return_old_contents(m, x, at):
    old = m.a.clone()
    m.a.add_(x)
    return old, old.view(-1), m.a


def write_through_a_reshape(m, x, at):
    m.a.view(-1)[at] = x[0, :2]
    return m.a + 0


def old_contents_leave_a_branch(m, x, at):
    old = torch.cond(at[0] > 1, lambda: m.a.clone(), lambda: m.b.clone(), ())
    m.a[0] = x
    return old + m.a


def update_an_input_from_state(m, x, at):
    old = x.clone()
    x[at] = m.a[0, :2]
    m.a[0] = old
    return x + 1


PARTIAL = [
    set_row,
    add_to_row,
    set_nested_slice,
    set_window,
    fill_cache_layer_by_layer,
    scatter_twice,
    write_through_a_transpose,
    read_old_after_new,
    shift_within,
    read_between_writes,
    update_an_input_from_state,
]
WHOLE = [swap, return_old_contents, write_through_a_reshape, old_contents_leave_a_branch]


def stateful(function):
    return Net(function, a=torch.randn(SHAPE), b=torch.randn(SHAPE))


@cache
def traced(function):
    return CapturedOnce(stateful(function))


def calls():
    draws = torch.Generator().manual_seed(1)
    places = [1, 4], [3, 0], [2, 5]
    return [(torch.randn(6, 4, generator=draws), torch.tensor(at)) for at in places]


@pytest.mark.parametrize(
    ("backend", "disable"),
    [*((backend, ()) for backend in BACKENDS), ("reference", ("in-place-updates",))],
)
@pytest.mark.parametrize("function", PARTIAL + WHOLE)
def test_state_follows_eager(function, backend, disable):
    net, arguments = traced(function), calls()
    model = check_against_eager(net, *arguments, backend=backend, disable=disable)
    eager = copy.deepcopy(as_module(net))
    for call in arguments:
        eager(*call)
    assert_matches(model.read_state()["a"], eager.a)


@pytest.mark.parametrize("function", PARTIAL)
def test_the_whole_buffer_is_never_copied(function):
    body = optimised(traced(function), calls()[0])
    whole = [node.op for node in body.nodes if any(v.shape == SHAPE for v in node.outputs)]
    overwritten = [node.args[0].shape for node in body.nodes if node.op == "aten::copy_"]
    assert not whole
    assert SHAPE not in overwritten


def test_blocked_the_buffer_is_overwritten_at_the_end():
    body = optimised(traced(set_row), calls()[0], disable=["in-place-updates"])
    flag, write = (node for node in body.nodes if is_in_place(node))
    assert body.nodes[-2:] == [flag, write]
    assert write.args[0].shape == SHAPE


def late_lookup(m, x, at):
    m.a[0] = x
    return m.a.sum() + m.b[0][at]


def lookup_in_new_state(m, x, at):
    m.a[0] = x
    return m.a[0].index_select(0, at)


def second_write_out_of_range(m, x, at):
    m.a[0] = x
    m.a[1].index_copy_(0, at, m.a.sum(0)[:2])
    return m.a.sum()


def late_assertion(m, x, at):
    m.a[0] = x
    total = m.a.sum()
    torch._assert_async((at < 6).all(), "too far")
    return total


def late_division(m, x, at):
    m.a[0] = x
    return m.a[0, 0, :2].long() // (at - 6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (late_lookup, "index 6 is out of range"),
        (lookup_in_new_state, "index 6 is out of range"),
        (second_write_out_of_range, "index 6 is out of range"),
        (late_assertion, "too far"),
        (late_division, "division by zero"),
    ],
)
def test_a_refused_call_leaves_state_as_it_was(function, message, backend):
    net, (x, at) = stateful(function), calls()[0]
    model = compile_and_load(net, (x, at), backend=backend)
    with pytest.raises(rushlight.ExecutionError, match=message):
        model(x.numpy(), np.array([0, 6]))
    assert_matches(model.read_state()["a"], net.a, tolerance=0)
    assert_matches(model(x.numpy(), at.numpy()), net(x, at))
    assert_ran_on(model, backend, calls=2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_failure_after_a_write_refuses_calls_until_reset(backend):
    def function(m, x, at):
        m.a[0] = x
        return m.b[m.a[0, 0].long()]

    net, x, at = stateful(function), torch.ones(6, 4), torch.tensor([0, 1])
    model = compile_and_load(net, (x, at), backend=backend)
    with pytest.raises(rushlight.ExecutionError, match="index 9 is out of range"):
        model(x.numpy() * 9, at.numpy())
    with pytest.raises(rushlight.StateError, match="reset"):
        model(x.numpy(), at.numpy())
    model.reset()
    assert_matches(model(x.numpy(), at.numpy()), net(x, at))
    assert_ran_on(model, backend, calls=2)
