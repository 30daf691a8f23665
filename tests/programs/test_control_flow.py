import pytest
import torch
from torch import nn
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops import map as map_rows
from torch.export import Dim

from tests.harness import BACKENDS, check_against_eager

pytestmark = pytest.mark.parametrize("backend", BACKENDS)
randn = torch.randn
ROWS = ({0: Dim.DYNAMIC},)


@pytest.fixture(autouse=True)
def forget_earlier_traces():
    """Torch's control flow caches its traces by code object, and limits how many it keeps."""
    torch.compiler.reset()


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(3, 4), nn.Linear(3, 4)

    def forward(self, x):
        shift = x.mean()
        return torch.cond(x.sum() > 0, lambda x: self.left(x) + shift, self.right, (x,))


def test_cond_with_weights_and_closures(backend):
    check_against_eager(Branches(), (torch.rand(2, 3),), (-torch.rand(2, 3),), backend=backend)


def test_cond_on_a_size_with_branches_of_different_shapes(backend):
    def choose(x):
        return torch.cond(x.shape[0] > 1, lambda x: torch.cat([x, x]), lambda x: x * 2, (x,)) + 1

    calls = [(randn(n, 2),) for n in (4, 1, 2)]
    check_against_eager(choose, *calls, backend=backend, dynamic_shapes=ROWS)


def test_while_loop_runs_any_number_of_trips(backend):
    def halve(x):
        return torch.while_loop(lambda x: x.abs().max() > 1, lambda x: (x / 2,), (x,))[0]

    calls = [(randn(5) * 100,), (torch.rand(3),), (randn(1) * 1e6,)]
    check_against_eager(halve, *calls, backend=backend, dynamic_shapes=ROWS)


def test_while_loop_carries_an_int(backend):
    def repeat(x, times):
        count, x = torch.while_loop(lambda i, x: i < times, lambda i, x: (i + 1, x * 2 + i), (0, x))
        return x + count

    calls = [(randn(3), times) for times in (3, 0, 6)]
    check_against_eager(repeat, *calls, backend=backend, dynamic_shapes=(None, Dim.DYNAMIC))


def test_a_loop_carries_and_captures_one_tensor(backend):
    def accumulate(x):
        def step(i, total):
            return i + 1, total + x

        return torch.while_loop(lambda i, _: i < x.shape[0], step, (torch.tensor(0), x))

    calls = [(randn(n, 2),) for n in (4, 1)]
    check_against_eager(accumulate, *calls, backend=backend, dynamic_shapes=ROWS)


def test_scan_forwards_and_backwards(backend):
    def running(x):
        def step(carry, row):
            return carry * 0.5 + row, (carry - row, row.sum())

        return scan(step, torch.ones(3), x), scan(step, x[0] * 2, x, reverse=True)

    calls = [(randn(n, 3),) for n in (4, 9, 1)]
    check_against_eager(running, *calls, backend=backend, dynamic_shapes=ROWS)


def test_associative_scan(backend):
    def products(x):
        return associative_scan(lambda a, b: a * b, x, 0, combine_mode="generic")

    check_against_eager(products, (randn(5, 2),), backend=backend)


def test_cond_in_a_while_loop_in_a_map(backend):
    def collatz(rows):
        def steps(n):
            def step(n, count):
                n = torch.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, (n,))
                return n, count + 1

            return torch.while_loop(lambda n, _: n > 1, step, (n, torch.zeros_like(n)))[1]

        return map_rows(steps, rows)

    calls = [(torch.tensor([6, 1, 27]),), (torch.tensor([7, 2, 3, 9]),)]
    check_against_eager(collatz, *calls, backend=backend, dynamic_shapes=ROWS)


def test_regions_without_gradients_or_autocast(backend):
    def wrapped(x):
        with torch.enable_grad():
            y = x + 1
        with torch.autocast("cpu", enabled=False):
            return y @ y

    check_against_eager(wrapped, (randn(3, 3),), backend=backend)
