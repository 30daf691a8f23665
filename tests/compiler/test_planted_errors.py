"""Plants seeded errors in graphs that are full of excuses, and expects the self-check to see them.

Whether an error matters is decided apart from the check, on inputs that it has not seen.
"""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight.compiler.ir.graph import Constant, Value
from rushlight.compiler.pipeline import build
from rushlight.compiler.recipe import Recipe
from rushlight.reference.draws import fixed_draws
from tests.compiler.graphs import captured
from tests.harness import TARGETS, large, save_and_load

SHAPE = 6, 16
TOLERANCES = {"plain": 1e-4, "noisy": 1e-4, "tied": 1e-4, "half": 1e-2, "brain": 8e-2, "kept": 1e-4}


class Excuses(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(16, 16) for _ in range(6))
        self.twins = nn.Linear(16, 4)
        self.twins.weight.data[1], self.twins.bias.data[1] = (
            self.twins.weight[0],
            self.twins.bias[0],
        )
        self.register_buffer("experts", torch.randn(4, 16))
        self.register_buffer("total", torch.zeros(16))
        self.register_buffer("before", torch.zeros(SHAPE))

    def forward(self, x):
        plain, noisy, tied, half, brain, kept = (layer(x) for layer in self.layers)
        dropped = nn.functional.dropout(noisy.tanh() * 1.5, 0.25, training=True)
        # Among few, so that no column is read only by rare inputs, which no check need find.
        picks = (x.view(-1, 4, 4).sign() * 2).topk(2).indices
        chosen = tied.view(-1, 4, 4).gather(2, picks).sum(2).repeat(1, 4)
        self.total.mul_(0.5).add_(kept.sum(0))
        delayed = self.before * 0.75 + self.total
        self.before.copy_(kept.sin())
        return {
            "plain": nn.functional.gelu(plain) * 0.5 + 0.25 * x,
            "noisy": dropped + 0.5 * torch.randn_like(x) + 1e-9 * torch.rand_like(x),
            "tied": self.experts[self.twins(x).argmax(1)] * 1.25 + chosen,
            "half": half.half().sigmoid() * 3 - 1,
            "brain": (brain.bfloat16().relu() * 2 + 0.5).float(),
            "kept": delayed,
        }


def wrong_constant(method, chance):
    def is_constant(x):
        return isinstance(x, float) or (isinstance(x, Constant) and x.dtype.kind == "f")

    # An error that only settles the twins' tie leaves a right answer.
    nodes = [node for node in method.body.nodes if node.origin.module != "twins"]
    places = [(n, i) for n in nodes for i, x in enumerate(n.args) if is_constant(x)]
    node, position = chance.choice(places)
    factor, old = 1 + 10 ** chance.uniform(-3, 0.7), node.args[position]
    if isinstance(old, float):
        node.args[position] = old * factor
    else:
        data = old.data.copy()
        data[chance.choice([..., chance.randrange(len(data))])] *= factor
        node.args[position] = Constant(data)
    return f"argument {position} of {node.op} at {node.origin} times {factor}"


def dropped_operator(method, chance):
    def keeps_type(node):
        x, y = node.args[0], node.outputs[0]
        return isinstance(x, Value) and (x.dtype, x.shape) == (y.dtype, y.shape)

    node = chance.choice([n for n in method.body.nodes if n.outputs and keeps_type(n)])
    description = f"no {node.op} at {node.origin}"
    node.op, node.args = "aten::clone", [node.args[0], None]
    return description


def stale_state(method, chance):
    """It is never written, or something reads it as it was before the write."""
    param, final = chance.choice(list(method.updates.items()))
    if chance.random() < 0.5:
        del method.updates[param]
    else:
        method.body.replace({final: param})
    return f"a stale {param.name}"


def outputs(program, inputs):
    with fixed_draws():
        model = save_and_load(program)
        return [model(x) for x in inputs]


def moves_an_output(wrong, right):
    return any(
        not np.abs(a[name] - b[name]).max() <= 10 * tolerance * np.abs(b[name]).max()
        for a, b in zip(wrong, right, strict=True)
        for name, tolerance in TOLERANCES.items()
    )


class Remembering:
    """What eager makes of some calls does not depend on the error that raised the question."""

    def __init__(self, oracle):
        self._oracle, self._answers = oracle, {}

    def rerun(self, calls, seed):
        return self._ask(self._oracle.rerun, calls, seed)

    def repetitions(self, calls):
        return self._ask(self._oracle.repetitions, calls)

    def _ask(self, question, calls, *more):
        if (key := (question, *map(id, calls), *more)) not in self._answers:
            self._answers[key] = question(calls, *more)
        return self._answers[key]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "example", "count"),
    [
        ("reference", torch.zeros, 14),
        ("reference", torch.randn, 6),
        ("native", torch.zeros, 3),
        large("reference", torch.ones, 200),
        large("native", torch.randn, 30),
    ],
)
def test_every_error_that_moves_an_output_is_caught(backend, example, count):
    capture = captured(Excuses(), (example(SHAPE),), check=True)
    capture = replace(capture, oracle=Remembering(capture.oracle))
    inputs = np.random.default_rng(1).standard_normal((3, *SHAPE), np.float32)

    def built(module, **options):
        backends = Recipe.of(backend, TARGETS).create_backends()
        return build(replace(capture, module=module.copy()), backends, **options)

    right = outputs(built(capture.module), inputs)
    mattered, missed = 0, []
    for seed in range(count):
        module, chance = capture.module.copy(), random.Random(f"{example.__name__} {seed}")
        plant = chance.choices([wrong_constant, dropped_operator, stale_state], [4, 4, 1])[0]
        description = plant(module.methods[0], chance)
        if moves_an_output(outputs(built(module, check=None), inputs), right):
            mattered += 1
            try:
                built(module)
                missed.append(f"seed {seed}: {description}")
            except rushlight.MismatchError:
                pass
    assert not missed, "\n".join(missed)
    assert mattered >= count // 2
