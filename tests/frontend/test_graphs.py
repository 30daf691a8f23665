from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from torch import nn

from rushlight.compiler.frontend import capture
from tests.harness import Function, assert_matches, check_against_eager, compile_and_load, to_numpy

randn = torch.randn
Pair = namedtuple("Pair", "low high")


@dataclass
class Scores:
    logits: torch.Tensor
    extra: torch.Tensor | None = None


torch.export.register_dataclass(Scores, serialized_type_name="tests.Scores")


def operators(function, *args):
    (method,) = capture(Function(function).eval(), args, check=False).module.methods
    return [node.op.removeprefix("aten::") for node in method.body.nodes]


def test_views_and_factories_have_one_form():
    def shuffle(x):
        a, b = x.t().contiguous().unsqueeze(0).detach().chunk(2, dim=1)
        return torch.ones_like(a), b.float().unbind(0)

    expected = ["permute", "view", "slice.Tensor", "slice.Tensor", "full"]
    assert operators(shuffle, randn(3, 4))[:5] == expected


def test_layers_stay_whole_and_know_their_origin():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.LayerNorm(3))

        def forward(self, x):
            return self.layers(x)

    line = Block.forward.__code__.co_firstlineno + 1
    (method,) = capture(Block().eval(), randn(1, 2, 3)).module.methods
    assert [(node.op, str(node.origin)) for node in method.body.nodes] == [
        (f"aten::{op}", f"layers.{position} (test_graphs.py:{line})")
        for position, op in enumerate(["convolution", "batch_norm", "layer_norm"])
    ]


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", randn(2))

    def forward(self, pair, *rest, mode="sum", bias=None, **named):
        x = pair["a"][0] + pair["b"] + rest[0] + named["other"]
        return {"pair": Pair(x, x * 2), "same": [rest[0], self.table], "fixed": (None, 3, mode)}


def test_arguments_and_results_keep_their_structure():
    args = ({"a": [randn(2)], "b": randn(2)}, randn(2))
    kwargs = {"other": randn(2), "bias": None, "mode": "mean"}
    module = Nested()
    model = compile_and_load(module, args, kwargs, backend="reference", check=True)
    result = model(*to_numpy(args), **to_numpy(kwargs))
    assert_matches(result, module(*args, **kwargs))
    assert result["pair"]._fields == Pair._fields
    assert model.program.methods[0].arguments.keys == ("pair", "rest_0", "mode", "bias", "other")


def test_records_become_dicts_and_named_tuples():
    x = randn(2, 3)
    model = compile_and_load(lambda x: (Scores(x + 1), x.max(1)), (x,), backend="reference")
    scores, best = model(x.numpy())
    assert_matches(scores, {"logits": x + 1})
    assert_matches(best.indices, x.argmax(1))


def write_through_strides(x):
    y = x.t() * 2
    y.as_strided((2,), (5,), 1).add_(10)
    return y


STRIDED = {
    "plain": lambda x: x.as_strided((2, 2), (1, 3), 2) + 1,
    "of a transpose": lambda x: (x.t() * 2).as_strided((5,), (2,)) + 1,
    "beyond a slice": lambda x: x[1, 1:3].as_strided((2, 3), (3, 1)) + 1,
    "write": write_through_strides,
}


@pytest.mark.parametrize("name", STRIDED)
def test_as_strided_addresses_torchs_storage(name):
    check_against_eager(STRIDED[name], (randn(3, 4),), backend="reference")


def test_bfloat16_is_widened_and_casts_to_it_round():
    check_against_eager(lambda x: x.bfloat16().float(), (randn(9),), backend="reference")
    layer = nn.Linear(3, 2).bfloat16().eval()
    (example,) = capture(layer, randn(4, 3).bfloat16()).examples
    assert (example.result.dtype, example.precisions["output"]) == ("float32", "bfloat16")


def test_the_layers_of_a_graph_with_effects_can_be_watched():
    captured = capture(Function(torch.linalg.inv).eval(), 2 * torch.eye(2))
    layers = captured.oracle.intermediates(captured.examples[0])
    assert [[0.5, 0], [0, 0.5]] in [value.tolist() for value, _ in layers.values()]


def test_a_model_that_discards_the_integer_of_an_infinity_is_tried_on_other_inputs():
    class Buckets(torch.nn.Module):
        def forward(self, x):
            distances = torch.arange(len(x))
            return x * torch.where(distances < 2, distances, distances.log().long())

    assert capture(Buckets().eval(), (torch.randn(9),)).sequels
