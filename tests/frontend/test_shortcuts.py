"""The shortcuts that tracing takes change nothing in the graph."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.export import Dim

from rushlight.compiler.frontend import capture
from rushlight.compiler.frontend.exporting import exporter
from rushlight.compiler.frontend.exporting.shortcuts import fakes, sizes
from rushlight.compiler.ir.printer import print_module


class Writer(nn.Module):
    """It writes through a view, through an alias that no schema shows, and its own results."""

    def __init__(self):
        super().__init__()
        self.convolve, self.norm, self.last = nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3), nn.LayerNorm(4)
        self.register_buffer("seen", torch.zeros(2, 4))
        self.register_buffer("count", torch.zeros(1))

    def forward(self, x):
        y = self.last(self.norm(self.convolve(x)).relu_())
        self.seen[0].add_(y.sum((0, 1)))
        self.count.conj_physical().add_(1)
        x.mul_(2)
        return y.flatten(0, 1).add_(self.seen[0]), x.shape[0] + 1


def graph():
    inputs, shapes = (torch.ones(5, 2, 4),), ({0: Dim("batch", min=2)},)
    torch.manual_seed(0)
    module = capture(Writer().eval(), inputs, dynamic_shapes=shapes, check=False).module
    return print_module(module, {}), [state.name for state in module.methods[0].states]


def test_the_graph_is_the_same(monkeypatch):
    quick = graph()
    assert sorted(quick[1]) == ["count", "seen"]
    assert sizes._KNOWN and fakes._PROVEN_KEYS
    monkeypatch.setattr(exporter, "taking_shortcuts", nullcontext)
    assert graph() == quick


def test_a_norm_of_the_wrong_size_is_still_refused():
    with pytest.raises(exporter.CompileError, match="could not capture"):
        capture(nn.BatchNorm1d(3).eval(), (torch.ones(2, 4),), check=False)
