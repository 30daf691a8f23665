"""Arithmetic and limits that Vulkan leaves looser than a CPU does."""

import numpy as np
import pytest
import torch

from rushlight.compiler.backends.vulkan import spelling
from tests.harness import check_against_eager, compile_and_load

pytestmark = pytest.mark.usefixtures("validated")


def test_a_quotient_is_cut_to_the_right_whole_number_where_division_is_loose(monkeypatch):
    def function(a, b):
        return torch.div(a, b, rounding_mode="trunc"), (a / b).floor(), (a / b * 2).ceil()

    # As GPUs divide. The software driver's own division is exact.
    monkeypatch.setitem(spelling._FORMS["float"], "div", "{0} * rl_opaque(1.0 / {1})")
    whole = torch.arange(1.0, 257.0)
    odd = torch.tensor([0.0, -0.0, 1.0, torch.inf, torch.nan, 3e38, -2e-38])
    a = torch.cat([whole, whole * -7, torch.randn(4096) * 1e12, odd.repeat(7)])
    b = torch.cat([whole, whole, torch.randn(4096), odd.repeat_interleave(7)])
    is_normal = ~((a / b).abs() < 1.2e-38) | (a == 0)
    a, b = a[is_normal], b[is_normal]
    assert ((a * (1 / b)).trunc() != (a / b).trunc())[:256].any()
    model = compile_and_load(function, (a, b), backend="vulkan")
    np.testing.assert_array_equal(model(a, b), torch.stack(function(a, b)))
    assert +model.region_calls == {"vulkan": 1}


def test_the_root_of_a_square_is_cut_to_its_side_where_roots_are_loose(monkeypatch):
    functions = spelling._functions()
    loose = functions["rl_sqrt"].replace(": sqrt(x)", ": sqrt(x) * 0.9999999")
    assert loose != functions["rl_sqrt"]
    monkeypatch.setitem(functions, "rl_sqrt", loose)
    check_against_eager(lambda x: x.sqrt().long(), (torch.arange(9999.0),), backend="vulkan")
