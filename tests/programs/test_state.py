import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim, export

import rushlight
from tests.harness import (
    BACKENDS,
    assert_matches,
    assert_ran_on,
    check_against_eager,
    compile_and_load,
)

pytestmark = pytest.mark.parametrize("backend", BACKENDS)
randn = torch.randn
ROW = np.ones(2, np.float32)


class Table(nn.Module):
    def __init__(self, fill=3.0):
        super().__init__()
        self.register_buffer("rows", torch.full((4, 2), fill))
        self.mix = nn.Linear(2, 2)

    def forward(self, index, row):
        self.rows[index] = row
        return self.rows + 1

    def put(self, index, row):
        self.rows.index_copy_(0, index, self.mix(row)[None])

    def get(self):
        return self.mix(self.rows)


class Method(nn.Module):
    """Exports one method of a module, which it holds under the given attribute."""

    def __init__(self, module, method, attribute="module"):
        super().__init__()
        self.add_module(attribute, module)
        self.method = getattr(module, method)

    def forward(self, *args):
        return self.method(*args)


def put_and_get(table, attributes=("module", "module")):
    return {
        "put": export(Method(table, "put", attributes[0]), (torch.tensor([0]), randn(2))),
        "get": export(Method(table, "get", attributes[1]), ()),
    }


def test_state_keeps_its_first_value_and_each_write(backend):
    calls = [(torch.tensor([i]), randn(2)) for i in (1, 3, 1)]
    check_against_eager(Table(), *calls, backend=backend, check=True)


def test_reset_and_clone(backend):
    model = compile_and_load(Table(), (torch.tensor([0]), randn(2)), backend=backend)
    first = model(np.array([0]), ROW)
    twin = model.clone()
    assert twin(np.array([1]), ROW)[1, 0] == 2
    assert model(np.array([2]), ROW)[:, 0].tolist() == [2, 4, 2, 4]
    model.reset()
    assert_matches(model(np.array([0]), ROW), first)
    assert twin(np.array([3]), ROW)[1, 0] == 2
    assert_ran_on(model, backend, calls=3)
    assert_ran_on(twin, backend, calls=2)


class Stream(nn.Module):
    """Writes a slice at a position that is itself state, and rebinds one buffer."""

    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(2, 12), persistent=False)
        self.register_buffer("position", torch.tensor(1))
        self.register_buffer("total", torch.ones(2))

    def forward(self, x):
        before = self.total
        self.cache.index_copy_(1, self.position + torch.arange(x.shape[1]), x)
        self.cache[:, 0] += 1
        self.position += x.shape[1]
        self.total = self.total + x.sum(1)
        return self.cache.cumsum(1), before * 1


def test_a_cache_fills_by_dynamic_lengths(backend):
    calls = [(randn(2, n),) for n in (3, 1, 5)]
    shapes = ({1: Dim("length", max=8)},)
    check_against_eager(Stream(), *calls, backend=backend, dynamic_shapes=shapes, check=True)


class Window(nn.Module):
    """Its buffer has a second name."""

    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(8, 2))
        self.register_buffer("alias", self.cache)

    def forward(self, x, position):
        end = position + x.shape[0]
        self.cache[position:end] = x
        return self.alias[:end].sum(0)


def test_a_cache_is_written_at_an_int_position_up_to_its_last_row(backend):
    calls = [(randn(3, 2), 2), (randn(1, 2), 7), (randn(1, 2), 0), (randn(8, 2), 0)]
    shapes = ({0: Dim.DYNAMIC}, Dim.DYNAMIC)
    check_against_eager(Window(), *calls, backend=backend, dynamic_shapes=shapes, check=True)


class StackedCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(2, 1, 2, 8, 4))

    def forward(self, x, position):
        start = position.item()
        end = start + x.shape[2]
        torch._check(start >= 0)
        torch._check(end <= 8)
        self.cache[0, :, :, start:end] = x
        self.cache[1, :, :, start:end] = x * 2
        keys, values = self.cache[0, :, :, :end], self.cache[1, :, :, :end]
        return nn.functional.scaled_dot_product_attention(x, keys, values)


def test_a_cache_is_written_at_a_tensors_position_up_to_its_last_row(backend):
    calls = [(randn(1, 2, n, 4), torch.tensor(start)) for n, start in ((3, 2), (1, 7), (8, 0))]
    shapes = ({2: Dim.DYNAMIC}, None)
    model = check_against_eager(StackedCache(), *calls, backend=backend, dynamic_shapes=shapes)
    with pytest.raises(rushlight.ExecutionError, match="<= 8"):
        model(np.ones((1, 2, 2, 4)), np.array(7))


class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3), requires_grad=False)
        self.seen = torch.zeros(())
        self.last = torch.zeros(3)

    def forward(self, x):
        self.weight.add_(x)
        self.seen.add_(1)
        change, self.last = x - self.last, x * 1
        return self.weight / self.seen + change


def test_parameters_and_plain_attributes_are_state_too(backend):
    check_against_eager(Learner(), (randn(3),), (randn(3),), backend=backend, check=True)


def test_mutated_inputs_are_written_back(backend):
    def update(x, y):
        x[1:].mul_(2)
        y.copy_(x[0])
        return x + 1

    check_against_eager(update, (randn(3, 2), torch.zeros(4, 2).double()), backend=backend)


@pytest.mark.parametrize("sharing", ["same names", "other names", "separate files"])
def test_methods_share_state_and_weights(sharing, backend, tmp_path):
    table = Table().eval()
    programs = put_and_get(table, ("a", "b") if sharing == "other names" else ("a", "a"))
    if sharing == "separate files":
        for name, program in programs.items():
            torch.export.save(program, tmp_path / f"{name}.pt2")
            programs[name] = torch.export.load(tmp_path / f"{name}.pt2")
    model = compile_and_load(programs, backend=backend, check=True)

    eager = copy.deepcopy(table)
    assert_matches(model.run("get"), eager.get())
    assert model.run("put", np.array([2]), ROW) is None
    eager.put(torch.tensor([2]), torch.ones(2))
    assert_matches(model.run("get"), eager.get())
    assert_ran_on(model, backend, calls=3)
    assert [weight.shape for weight in model.program.weights].count((2, 2)) == 1


def test_unrelated_buffers_of_one_name_stay_separate(backend):
    other = Table(fill=5.0)
    programs = {"put": put_and_get(Table())["put"], "get": put_and_get(other)["get"]}
    model = compile_and_load(programs, backend=backend)
    model.run("put", np.array([2]), ROW)
    assert_matches(model.run("get"), other.get())
    assert_ran_on(model, backend, calls=2)


def test_a_call_refused_for_its_inputs_leaves_the_state_alone(backend):
    model = compile_and_load(Table(), (torch.tensor([0]), randn(2)), backend=backend)
    with pytest.raises(rushlight.InputError):
        model(np.array([0]), np.ones(3, np.float32))
    with pytest.raises(rushlight.ExecutionError, match="index 4 is out of range"):
        model(np.array([4]), ROW)
    assert model(np.array([1]), ROW)[:, 0].tolist() == [4, 2, 4, 4]
    assert_ran_on(model, backend, calls=2)


class Cursor(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.zeros(2, dtype=torch.int64))
        self.table = nn.Embedding(4, 2)

    def forward(self, index, step):
        self.steps[index] = step
        return self.table(self.steps.sum())


def test_a_failure_after_a_write_refuses_calls_until_reset(backend):
    cursor = Cursor()
    model = compile_and_load(cursor, (torch.tensor([0]), torch.tensor([1])), backend=backend)
    with pytest.raises(rushlight.ExecutionError, match="index 9 is out of range"):
        model(np.array([0]), np.array([9]))
    with pytest.raises(rushlight.StateError, match="reset"):
        model(np.array([0]), np.array([1]))
    model.reset()
    assert_matches(model(np.array([1]), np.array([2])), cursor.table.weight[2])
    assert_ran_on(model, backend, calls=2)
