"""Seeded random models.

A model is a list of steps, each a function of earlier values. A step is kept only if eager runs it
at every input size, so the recipes need not know each operator's rules. Steps that jump, such as
comparisons, read only values that every backend computes exactly; elsewhere a rounding difference
could flip them.
"""

import random
from dataclasses import dataclass

import torch

from tests.random_graphs.recipes import RECIPES

DTYPES = [torch.float32] * 6 + [torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool]
SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 16, 17, 33]
DYNAMIC_SIZES = [(11, 6), (2, 19), (35, 3)]
"""Each call's, for up to two dimensions. The first call is the example."""
EDGE_SIZES = [(1, 5), (7, 1), (1, 1), (0, 4), (3, 0), (0, 1)]
MOST_ELEMENTS = 40_000


@dataclass
class Operand:
    """A value of the model, as eager computed it for each call."""

    index: int
    samples: list
    is_exact: bool

    @property
    def shape(self):
        """None stands for a size that varies."""
        sizes = zip(*(sample.shape for sample in self.samples), strict=True)
        return [same[0] if len(set(same)) == 1 else None for same in sizes]

    @property
    def rank(self):
        return self.samples[0].dim()

    @property
    def dtype(self):
        return self.samples[0].dtype


class RandomModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = []
        self.outputs = []

    def forward(self, *inputs):
        values = list(inputs)
        for _, function, operands in self.steps:
            values.append(function(*(values[index] for index in operands)))
        return tuple(values[index] for index in self.outputs)


class Draft:
    """A model being drawn. Recipes choose their operands and weights through it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self._generator = torch.Generator().manual_seed(seed)
        self.model = RandomModel()
        self.values = []
        self.dynamic_shapes = None

    def tensor(self, shape, dtype=torch.float32):
        if dtype.is_floating_point:
            return torch.randn(tuple(shape), dtype=dtype, generator=self._generator)
        low, high = {torch.bool: (0, 2), torch.uint8: (0, 9)}.get(dtype, (-6, 7))
        return torch.randint(low, high, tuple(shape), generator=self._generator).to(dtype)

    def pick(self, *, ranks=range(7), real=False, exact=False):
        """Mostly a recent value, which makes chains, and sometimes any, which shares readers."""
        fitting = [
            value
            for value in self.values
            if value.rank in ranks
            and (value.dtype.is_floating_point or not real)
            and (value.is_exact or not exact)
        ]
        return self.random.choice(fitting[-2:] if self.random.random() < 0.7 else fitting)

    def axis(self, value, static=False):
        axes = [axis for axis, size in enumerate(value.shape) if size or not static]
        return self.random.choice(axes) - self.random.choice((0, value.rank))

    def add_inputs(self):
        rng = self.random
        shape = [rng.choice(SIZES[: 11 if axis else 4]) for axis in range(rng.randint(1, 4))]
        varying = rng.sample(range(len(shape)), min(rng.choice([0, 1, 2, 2]), len(shape)))
        # Many steps fail on an empty tensor, so only some models are drawn to take one.
        edges = rng.sample(EDGE_SIZES[: rng.choice([3, 6])], 3)
        calls = [*DYNAMIC_SIZES, *edges] if varying else DYNAMIC_SIZES[:1]
        dims = []
        for dtype in [torch.float32, *rng.choices(DTYPES, k=rng.randint(0, 2))]:
            # A further input may lack axes, and be there to broadcast.
            flat = {axis for axis in range(len(shape)) if self.values and rng.random() < 0.2}
            samples = []
            for call in calls:
                sizes = dict(enumerate(shape)) | dict(zip(varying, call, strict=False))
                samples.append(self.tensor((sizes | dict.fromkeys(flat, 1)).values(), dtype))
            self.values.append(Operand(len(self.values), samples, is_exact=True))
            dims.append({axis: torch.export.Dim.AUTO for axis in varying if axis not in flat})
        if varying:
            self.dynamic_shapes = (tuple(dims),)
        return list(zip(*(value.samples for value in self.values), strict=True))

    def try_step(self):
        recipe = self.random.choice(RECIPES)
        try:
            function, *operands = recipe(self)
            calls = list(zip(*(operand.samples for operand in operands), strict=True))
            samples = [function(*call) for call in calls]
        except (RuntimeError, IndexError, TypeError, ValueError):
            return  # No value fits the recipe, or eager refuses these.
        if len({y.dim() for y in samples}) > 1:
            return
        if not samples[0].numel() or not all(map(_is_tame, samples)):
            return
        if not all(
            _is_stable(function, call, operands, y) for call, y in zip(calls, samples, strict=True)
        ):
            return
        is_real = samples[0].dtype.is_floating_point
        is_exact = all(o.is_exact for o in operands) and (recipe.is_exact or not is_real)
        self.model.steps.append((recipe.__name__, function, [o.index for o in operands]))
        self.values.append(Operand(len(self.values), samples, is_exact))


def _is_tame(y):
    return y.numel() <= MOST_ELEMENTS and y.dim() <= 6 and (y.double().abs() < 1e3).all()


def _is_stable(function, call, operands, y):
    """Whether the step leaves its operands' rounding errors about as small as they were."""
    if not (y.dtype.is_floating_point and y.numel()):
        return True
    generator = torch.Generator().manual_seed(0)
    nudged = [
        x + (torch.rand(x.shape, generator=generator) - 0.5) * 1e-5 * x.abs().max()
        if x.dtype.is_floating_point and x.numel() and not operand.is_exact
        else x
        for x, operand in zip(call, operands, strict=True)
    ]
    largest = y.abs().max()
    is_exact = all(o.is_exact or not x.numel() for x, o in zip(call, operands, strict=True))
    is_clear = largest > 1e-2 or (is_exact and largest == 0)
    return is_clear and (function(*nudged) - y).abs().max() <= 2e-5 * largest


@dataclass
class Case:
    model: RandomModel
    calls: list
    dynamic_shapes: tuple | None

    def __str__(self):
        inputs = [f"{x.dtype}{list(x.shape)}" for x in self.calls[0]]
        steps = [f"{name}{operands}" for name, _, operands in self.model.steps]
        lines = [f"{index}: {text}" for index, text in enumerate([*inputs, *steps])]
        return "\n".join([*lines, f"returns {self.model.outputs}, dynamic {self.dynamic_shapes}"])


def generate(seed):
    draft = Draft(seed)
    calls = draft.add_inputs()
    model, length = draft.model, draft.random.randint(4, 16)
    while len(model.steps) < length:
        draft.try_step()
    read = {index for _, _, operands in model.steps for index in operands}
    computed = range(len(calls[0]), len(draft.values))
    model.outputs = [i for i in computed if i not in read or draft.random.random() < 0.1]
    return Case(model.eval(), calls, draft.dynamic_shapes)
