"""What fusion, layout and the memory plan save, seen in the graph, the code and the arena."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from rushlight.compiler.backends.native import backend as native
from rushlight.compiler.loops.steps import Allocate, walk_steps
from rushlight.format.sizes import evaluate
from tests.captures import CapturedOnce
from tests.harness import LOWERED_BACKENDS, check_against_eager, compile_program

FUSIONS = ("residual-fusion", "activation-fusion", "layout", "loop-fusion")


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (nn.Conv2d(16, 16, 3, padding=1) for _ in range(2))

    def forward(self, x):
        y = F.silu(self.first(x))
        return (self.second(y) + y).relu().mean((2, 3))


@pytest.fixture
def kernels(monkeypatch):
    """The kind of each kernel that the latest region launches."""
    kinds, lower = [], native.lower

    def record(*arguments):
        lowered = lower(*arguments)
        steps = (step for step in walk_steps(lowered.steps) if not isinstance(step, Allocate))
        kinds[:] = [type(step).__name__ for step in steps]
        return lowered

    monkeypatch.setattr(native, "lower", record)
    return kinds


def arena_bytes(program, **sizes):
    (handle,) = (function.handle for function in program.file.functions if function.handle)
    return evaluate(handle.memory.arena_bytes, sizes)


def test_a_residual_block_is_its_products_and_one_change_of_layout(kernels):
    check_against_eager(Residual(), (torch.randn(1, 16, 9, 9),), backend="native")
    assert kernels == ["Nest", "Product", "Product", "Nest"]


@pytest.fixture(scope="module")
def fusible():
    def chain(module, inputs, y):
        return y.exp().sin() + 1

    torch.manual_seed(0)
    module = nn.Sequential(Residual(), nn.Linear(16, 4), nn.LayerNorm(4))
    module.register_forward_hook(chain)
    module[0].register_forward_hook(chain)
    return CapturedOnce(module)


@pytest.mark.parametrize("name", FUSIONS)
def test_each_pass_can_be_blocked(name, fusible, kernels):
    inputs = (torch.randn(2, 16, 9, 9, generator=torch.manual_seed(1)),)
    fused, fused_kernels = str(compile_program(fusible, inputs)), len(kernels)
    check_against_eager(fusible, inputs, backend="native", disable=name)
    blocked = str(compile_program(fusible, inputs, disable=name))
    assert (blocked, len(kernels)) != (fused, fused_kernels)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.t() * 2).sin().reshape(-1).flip(0),
        lambda x: (x * x).sum(1).sqrt(),
        lambda x: F.layer_norm(x + 1, (40,)).tanh(),
        lambda x: x.softmax(1) * 2,
    ],
)
def test_loops_fuse_into_one_kernel(function, kernels):
    check_against_eager(function, (torch.randn(30, 40),), backend="native")
    assert kernels == ["Nest"]


def test_the_arena_does_not_grow_with_depth():
    layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(12)))
    assert arena_bytes(compile_program(layers, (torch.randn(8, 64),))) == 2 * 8 * 64 * 4


def test_attention_never_stores_its_scores():
    length = torch.export.Dim("length", max=100_000)
    program = compile_program(
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        (torch.randn(1, 2, 50, 16),),
        dynamic_shapes=({2: length},),
    )
    assert arena_bytes(program, length=4096) <= 2 * 4096 * 16 * 4


@pytest.mark.parametrize("backend", LOWERED_BACKENDS)
def test_long_sums_keep_their_precision(backend):
    x = torch.full((3_000_000,), 0.1)
    check_against_eager(
        lambda x: (x.sum(), x.view(-1, 8).mean(0), x.var()[None] + 1), (x,), backend=backend
    )


@pytest.mark.parametrize("backend", LOWERED_BACKENDS)
@pytest.mark.parametrize("function", [torch.exp, torch.tanh, torch.erf, torch.sigmoid, F.silu])
def test_vector_maths_is_accurate_over_its_whole_range(function, backend):
    x = torch.cat([torch.linspace(-87, 88, 20_001), torch.logspace(-30, 1, 5000)])
    model = check_against_eager(function, (x,), backend=backend)
    actual = torch.from_numpy(model(x.numpy())).double()
    torch.testing.assert_close(actual, function(x.double()), rtol=4e-7, atol=0)
    beyond = torch.tensor([-math.inf, -3e38, -200, -88.5, 89, 200, 3e38, math.inf, math.nan])
    x[: len(beyond)] = beyond
    torch.testing.assert_close(torch.from_numpy(model(x.numpy())), function(x), equal_nan=True)
