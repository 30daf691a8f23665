"""A module that changes its own attributes keeps them as eager does, or is refused."""

import copy
import itertools
import random
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn, ones, randn, zeros
from torch.export import Dim

import rushlight
from tests.harness import (
    BACKENDS,
    PARTIAL_BACKENDS,
    check_against_eager,
    compile_program,
    save_and_load,
)


class Holder(nn.Module):
    """`function(self, x)`, where each keyword is a plain attribute, or a buffer if it says so."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            (self.register_buffer if name.endswith("buffer") else self.__setattr__)(name, value)

    def forward(self, x):
        return self.function(self, x)


class Several(nn.ModuleList):
    def forward(self, x):
        return [part(x) for part in self]


@dataclass(slots=True)
class Tally:
    count: int
    total: torch.Tensor


def case(table, /, **attributes):
    def register(function):
        table[function.__name__] = lambda: Holder(function, **copy.deepcopy(attributes))

    return register


KEPT, HARMLESS, REFUSED = {}, {}, {}


@case(KEPT, n=0)
def count(self, x):
    self.n += 1
    return x * self.n


@case(KEPT, gain=1.0, time=0)
def decay(self, x):
    old, self.gain, self.time = self.gain, self.gain * 0.5, self.time + 0.25
    return x * old + self.time


@case(KEPT, last=0.0)
def number_from_data(self, x):
    last, self.last = self.last, x.sum().item()
    return x + last


@case(KEPT, ring=zeros(3, 4), at=0)
def ring(self, x):
    self.ring.index_copy_(0, torch.tensor([self.at]), x[None])
    self.at = (self.at + 1) % 3
    return self.ring.sum(0)


@case(KEPT, state=(zeros(4), {"deep": [ones(4), "label"]}))
def nested(self, x):
    total, rest = self.state
    old, rest["deep"][0] = rest["deep"][0], x * 2
    self.state = total + x, rest
    return total * old


@case(KEPT, line=deque([zeros(4) for _ in range(3)], maxlen=3))
def delay(self, x):
    oldest = self.line[0]
    self.line.append(x)
    return oldest


@case(KEPT, tally=Tally(0, zeros(4)))
def slots(self, x):
    self.tally.count += 1
    self.tally.total = self.tally.total + x
    return self.tally.total / self.tally.count


@case(KEPT, parts=[SimpleNamespace(total=zeros(4), calls=zeros(1))])
def in_place(self, x):
    return self.parts[0].total.add_(x) * self.parts[0].calls.add_(1)


@case(KEPT, new_buffer=zeros(4), old_buffer=ones(4))
def swapped_buffers(self, x):
    oldest = self.old_buffer
    self.new_buffer, self.old_buffer = x + 1, self.new_buffer
    return oldest


@case(KEPT, weight=nn.Parameter(zeros(4)), mean_buffer=zeros(4))
def parameter_and_data(self, x):
    self.weight = nn.Parameter(self.weight + x)
    self.mean_buffer.data += x
    return self.weight * self.mean_buffer.data


@case(KEPT, previous=zeros(4), size=0, grid=None, log=[])
def state_beside_a_cache(self, x):
    if self.size != len(x):
        self.size, self.grid = len(x), torch.arange(len(x))
    self.log.append(x)
    previous, self.previous = self.previous, x
    return ((x - previous).abs() > 0.5) * self.grid


@case(KEPT, steps=0, mean=zeros(4), cursor=0, table=torch.arange(64.0))
def arithmetic_on_counts(self, x):
    self.steps, self.mean = min(self.steps + 1, 3), 0.9 * self.mean + 0.1 * x
    self.cursor += len(x)
    return self.mean / (1 - 0.9**self.steps) + self.table[self.cursor - len(x) : self.cursor]


class ClassDefault(nn.Module):
    step = 0

    def forward(self, x):
        self.step += 2
        return x + self.step


@pytest.mark.parametrize("backend", [*BACKENDS, *PARTIAL_BACKENDS], indirect=True)
def test_state_in_attributes_is_kept(backend):
    model = Several([*(make() for make in KEPT.values()), ClassDefault()])
    calls = [(randn(4),) for _ in range(5)]
    check_against_eager(model, (zeros(4),), *calls, backend=backend, check=True)
    assert (model[0].n, model[-1].step) == (0, 0)


def test_state_beside_control_flow():
    def choose(self, x):
        self.n, self.last = self.n + 1, x
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)) * self.n

    check_against_eager(Holder(choose, n=0), (ones(4),), (-ones(4),), backend="reference")


def test_a_count_begins_again_on_reset_and_from_where_the_module_was():
    module = KEPT["count"]()
    module(ones(1))
    model = check_against_eager(module, (ones(1),), backend="reference")
    model.reset()
    assert [model(np.ones(1)).item() for _ in range(3)] == [2, 3, 4]


@case(HARMLESS, size=None, grid=None)
def grid_for_the_last_size(self, x):
    if self.size != x.shape:
        self.size, self.grid = x.shape, torch.arange(x.shape[0]).to(x) + torch.ones_like(x)
    return x * self.grid


@case(HARMLESS, grid=None)
def grid_that_is_its_own_key(self, x):
    if self.grid is None or self.grid.shape[0] != x.shape[0]:
        self.grid = torch.arange(x.shape[0]) / x.shape[0]
    return x + self.grid


@case(HARMLESS, ramp=zeros(0))
def grid_that_starts_empty(self, x):
    if self.ramp.shape != x.shape:
        self.ramp = torch.linspace(0, 1, x.shape[0])
    return x - self.ramp


@case(HARMLESS, tables={}, hits=0)
def table_for_each_size(self, x):
    if x.shape[0] not in self.tables:
        self.tables[x.shape[0]] = torch.arange(x.shape[0]).cos()
    self.hits += 1
    return x * self.tables[x.shape[0]]


@case(HARMLESS, longest=0, table_buffer=None)
def table_that_grows(self, x):
    if x.shape[0] > self.longest:
        self.longest = x.shape[0]
        self.register_buffer("table_buffer", torch.arange(self.longest) * 0.5)
    return x + self.table_buffer[: x.shape[0]]


@case(HARMLESS, stats={"calls": 0}, log=[], seen=zeros(0), total=0)
def records(self, x):
    self.stats["calls"] += 1
    self.log.append(x.shape)
    self.seen, self.total = torch.cat([self.seen, x]), self.total + x.sum()
    self.last = x.sin()
    return self.last + 1


@case(HARMLESS, scratch=None)
def scratch(self, x):
    if self.scratch is None:
        self.scratch = torch.empty(2)
    return self.scratch.copy_(x[:1].expand(2)) * 2


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_caches_and_records_compile(is_dynamic, is_warm):
    module = Several(make() for make in HARMLESS.values())
    if is_warm:
        module(randn(6))
    before = repr([vars(part) for part in module])
    calls = [(randn(n if is_dynamic else 6),) for n in (6, 9, 3, 6)]
    shapes = ({0: Dim("n", min=2, max=64)},) if is_dynamic else None
    model = check_against_eager(
        module, *calls, backend="reference", dynamic_shapes=shapes, check=True
    )
    assert repr([vars(part) for part in module]) == before.replace("ing': True", "ing': False")
    assert is_warm or not model.program.states


@case(REFUSED, culprit=zeros(0))
def growing(self, x):
    self.culprit = torch.cat([self.culprit, x])
    return self.culprit.sum(0)


@case(REFUSED, culprit_buffer=zeros(0))
def growing_buffer(self, x):
    self.culprit_buffer = torch.cat([self.culprit_buffer, x])
    return self.culprit_buffer.sum(0)


@case(REFUSED, culprit=None, cell=nn.LSTMCell(4, 2))
def recurrent(self, x):
    self.culprit = self.cell(x, self.culprit)
    return self.culprit[0]


@case(REFUSED, culprit=0)
def distant_limit(self, x):
    self.culprit += 1
    return x * 2 if self.culprit > 1000 else x


@case(REFUSED, culprit=[])
def long_history(self, x):
    self.culprit.append(x)
    return x if len(self.culprit) < 1000 else self.culprit[0]


@case(REFUSED, culprit=True)
def first_call(self, x):
    is_first, self.culprit = self.culprit, False
    return x.clamp(max=100) if is_first else x


@case(REFUSED, culprit=None)
def rare_change(self, x):
    previous, self.culprit = x if self.culprit is None else self.culprit, x
    return (x - previous).abs() > 100


@case(REFUSED, culprit=None)
def first_mean(self, x):
    if self.culprit is None:
        self.culprit = x.mean().item()
    return x - self.culprit


@case(REFUSED, culprit=None)
def one_draw(self, x):
    if self.culprit is None:
        self.culprit = torch.rand(4)
    return x * self.culprit


@case(REFUSED, culprit=None)
def late_count(self, x):
    self.culprit = zeros(()) if self.culprit is None else self.culprit + 1
    return x * (self.culprit > 1000)


@case(REFUSED, culprit=np.zeros(4, np.float32))
def array(self, x):
    self.culprit += 1
    return x * torch.from_numpy(self.culprit)


@case(REFUSED, culprit=random.Random(0))
def generator(self, x):
    return x * self.culprit.random()


@case(REFUSED, culprit=itertools.cycle([1, 2]))
def iterator(self, x):
    return x * next(self.culprit)


@case(REFUSED, culprit="a")
def text(self, x):
    self.culprit += "a"
    return x * len(self.culprit)


@case(REFUSED, culprit_buffer=zeros(4))
def assigned_data(self, x):
    self.culprit_buffer.data = self.culprit_buffer + x
    return self.culprit_buffer * 1


@pytest.mark.parametrize("name", REFUSED)
def test_state_that_cannot_be_kept_is_refused_by_its_path(name):
    module = nn.Sequential(nn.Identity(), REFUSED[name]()).eval()
    before = repr(vars(module[1]))
    with pytest.raises(rushlight.CompileError, match=r"(?s)`1\.culprit.*register_buffer"):
        compile_program(module, (zeros(4),), backend="reference")
    assert repr(vars(module[1])) == before


def test_a_cache_that_is_stale_at_another_size_is_refused():
    def scale(self, x):
        self.length = self.length or x.shape[0]
        return x / self.length

    check_against_eager(Holder(scale, length=None), (randn(4),), backend="reference")
    with pytest.raises(rushlight.CompileError, match="`length`"):
        compile_program(Holder(scale, length=None), (zeros(4),), dynamic_shapes=({0: Dim("n")},))


def test_state_in_a_closure_or_a_class_is_kept():
    calls = 0

    class Shared(nn.Module):
        total = 0

        def forward(self, x):
            nonlocal calls
            calls += 1
            Shared.total += 10
            return x * calls + Shared.total

    program = compile_program(Shared(), (ones(1),), backend="reference", check=True)
    assert (calls, Shared.total) == (0, 0)
    model = save_and_load(program)
    assert [model(np.ones(1)).item() for _ in range(3)] == [11, 22, 33]
