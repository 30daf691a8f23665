"""A repeated layer is traced once, and only if it is shown to do what the first one did."""

from collections import Counter
from unittest.mock import patch

import pytest
import torch
from torch import nn

import rushlight
from rushlight.compiler.frontend import capture
from rushlight.compiler.frontend.exporting.repeats import expansion, tracing_every_layer
from tests.harness import assert_matches, save_and_load

DEPTH = 4
ROWS = ({0: torch.export.Dim("rows", max=64)},)


class Layer(nn.Module):
    def __init__(self, index, step, kind):
        super().__init__()
        self.index, self.step, self.kind = index, step, kind
        self.norm, self.up, self.down = nn.LayerNorm(8), nn.Linear(8, 16), nn.Linear(16, 8)
        self.register_buffer("total", torch.zeros(8))

    def forward(self, x, notes):
        return self.step(self, x + self.down(self.up(self.norm(x)).relu()), notes)


class Stack(nn.Module):
    def __init__(self, step, kinds="a" * DEPTH):
        super().__init__()
        self.layers = nn.ModuleList(Layer(n, step, kind) for n, kind in enumerate(kinds))

    def forward(self, x):
        notes = {"first": x.neg()}
        for layer in self.layers:
            x = layer(x, notes)
        return x + notes.get("last", 0)


def plain(layer, x, notes):
    return x


def stateful(layer, x, notes):
    layer.total[2:] += x.sum(0)[2:]
    return x + layer.total + notes["first"]


def by_kind(layer, x, notes):
    return x.tanh() if layer.kind == "a" else x.sin()


def by_index(layer, x, notes):
    return x / (layer.index + 1)


def by_index_at_other_sizes(layer, x, notes):
    return x * (x.shape[0] if layer.index == 2 else 5)


def by_autocast(layer, x, notes):
    with torch.autocast("cpu", enabled=layer.index == 1):
        return x + layer.down(layer.up(x))


def by_freezing(layer, x, notes):
    return x * 2 if layer.up.weight.requires_grad else x


def reads_its_state_unseen(layer, x, notes):
    layer.total += x.mean(0)
    with torch._C.DisableTorchFunction():  # as a function of a C++ extension does
        doubled = layer.total * 2
    return x + doubled


def leaves_a_tensor(layer, x, notes):
    notes["last"] = x.cos()
    return x


def returns_a_view_of_its_state(layer, x, notes):
    layer.total += x.mean(0)
    return layer.total.expand_as(x)


def selects_by_data(layer, x, notes):
    return x + x[x > 0].sum() / 40


def hides_a_write(layer, x, notes):
    return nn.functional.batch_norm(x, layer.total, torch.ones(8), training=True)


def copied_layers(model, dynamic_shapes=ROWS):
    """It compiles, and so agrees with eager at several sizes."""
    with patch.object(expansion, "_expand", wraps=expansion._expand) as expand:
        example = (torch.randn(5, 8),)
        rushlight.compile(model.eval(), example, dynamic_shapes=dynamic_shapes, backends="portable")
    return expand.call_count


@pytest.mark.parametrize(
    ("step", "kinds", "copies"),
    [
        (stateful, "aaa", 2),
        (by_kind, "ababa", 3),
        (by_index, "aaa", 0),
        (by_index_at_other_sizes, "aaa", 0),
        (leaves_a_tensor, "aaa", 0),
        (reads_its_state_unseen, "aaa", 0),
        (returns_a_view_of_its_state, "aaa", 0),
    ],
)
def test_only_what_does_the_same_is_copied(step, kinds, copies):
    assert copied_layers(Stack(step, kinds)) == copies


def test_sizes_that_depend_on_data_are_not_shared():
    assert copied_layers(Stack(selects_by_data, "aaa"), dynamic_shapes=None) == 0


def test_a_write_that_tracing_does_not_see_is_made_in_every_layer():
    captured = capture(Stack(hides_a_write, "aaa").eval(), (torch.randn(5, 8),), check=False)
    assert len(captured.module.methods[0].states) == 3


def test_layers_may_share_weights_in_any_pattern():
    model = Stack(plain)
    model.layers[2].up.weight = model.layers[1].up.weight
    model.layers[3].norm.bias = model.layers[3].down.bias
    assert copied_layers(model, dynamic_shapes=None) == 0


def test_a_frozen_layer_is_not_taken_for_the_others():
    model = Stack(by_freezing, "aaa")
    model.layers[1].requires_grad_(False)
    assert copied_layers(model, dynamic_shapes=None) == 1


def test_a_layer_under_autocast_is_not_taken_for_the_others():
    assert copied_layers(Stack(by_autocast, "aaa"), dynamic_shapes=None) == 0


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_may_lie_beside_the_layers():
    model = Stack(plain, "aaa")
    model.unused = torch.jit.script(nn.ReLU())
    assert copied_layers(model, dynamic_shapes=None) == 2


def test_a_copy_has_the_operators_and_the_names_of_a_full_trace():
    def operators():
        captured = capture(model, (torch.randn(5, 8),), check=False)
        return Counter((node.op, node.origin) for node in captured.module.methods[0].body.walk())

    model = Stack(stateful).eval()
    copied = operators()
    with tracing_every_layer():
        assert copied == operators()


class Substituting(torch.overrides.TorchFunctionMode):
    def __init__(self, substitutes):
        super().__init__()
        self.substitutes = substitutes

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.maximum:
            args = [self.substitutes.get(id(x), x) for x in args]
        return function(*args, **(kwargs or {}))


class Substituted(Stack):
    def forward(self, x):
        own = [x * (n + 1) for n in range(DEPTH)]
        with Substituting({id(each): each.cos() for each in own}):
            for layer, each in zip(self.layers, own, strict=True):
                x = layer(x, each)
        return x


def test_layers_under_a_mode_that_swaps_their_operands_keep_their_own():
    model, x = (
        Substituted(lambda layer, x, own: x + torch.maximum(x, own)).eval(),
        torch.randn(3, 8),
    )
    program = rushlight.compile(model, (x,), backends="reference", check=False)
    assert_matches(save_and_load(program)(x.numpy()), model(x))
