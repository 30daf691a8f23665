"""Small models that between them use every kind of shader. Each is compiled once."""

import copy
from functools import cache
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from rushlight.format.vulkan import decode
from tests.compiler.graphs import Net
from tests.harness import assert_matches, compile_program, save_and_load


class Subject(NamedTuple):
    module: nn.Module
    args: tuple
    program: object

    @staticmethod
    def of(module, *args, **options):
        return Subject(module, args, compile_program(module, args, backend="vulkan", **options))

    @property
    def payload(self):
        return decode(self.program.file.functions[-1].handle.payload)

    @property
    def plans(self):
        return self.payload.plans

    def load(self, **options):
        return save_and_load(self.program, **options)

    def expected(self, calls=1):
        eager = copy.deepcopy(self.module)
        with torch.no_grad():
            return [eager(*self.args) for _ in range(calls)]

    def check(self, calls=2, tolerance=1e-4, **options):
        """Every answer is right, and the GPU's own."""
        model = self.load(**options)
        for expected in self.expected(calls):
            assert_matches(model(*self.args), expected, tolerance)
        assert +model.region_calls == {"vulkan": calls}
        return model


@cache
def blocks(**options):
    def function(m, x):
        y = functional.max_pool2d(m.first(x).relu(), 2)
        return m.head((m.project(m.depthwise(y).clamp(0, 6)) + y).mean((2, 3)))

    torch.manual_seed(0)
    layers = {
        "first": nn.Conv2d(3, 16, 3, padding=1),
        "depthwise": nn.Conv2d(16, 16, 3, padding=1, groups=16),
        "project": nn.Conv2d(16, 16, 1),
        "head": nn.Linear(16, 5),
    }
    return Subject.of(Net(function, **layers), torch.randn(2, 3, 10, 12), **options)


@cache
def transformer(**options):
    """With an index check, attention, a norm, a mask and state."""

    def function(m, tokens, mask):
        x = m.table(tokens)
        mixed = functional.scaled_dot_product_attention(x, x * 2, m.value(x), mask)
        m.total.add_(mixed.sum((0, 1)))
        return m.norm(m.out(mixed) + x + m.total) @ m.table.weight.T

    torch.manual_seed(0)
    layers = {"value": nn.Linear(32, 32), "out": nn.Linear(32, 32), "norm": nn.LayerNorm(32)}
    net = Net(function, table=nn.Embedding(510, 32), total=torch.ones(32), **layers)
    tokens = torch.cat([torch.tensor([3, 509, 256, 255, 0]), torch.randint(510, (145,))])
    return Subject.of(net, tokens.view(3, 50), torch.ones(50, 50).tril().bool(), **options)


@cache
def counter():
    """It adds only to its state, and gives what that was before."""

    def function(m, x):
        before = m.total * 2
        m.total.add_(x)
        return before

    return Subject.of(Net(function, total=torch.ones(8)), torch.arange(8.0))


@cache
def adder():
    return Subject.of(Net(lambda _, x, y: x + y), torch.arange(8.0), torch.arange(8.0) * 3)


@cache
def ranker():
    return Subject.of(Net(lambda _, x: x.argmax(1)), torch.randn(4, 8))
