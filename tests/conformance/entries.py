"""PyTorch's OpInfo entries, and a seeded choice of their samples."""

import copy
import random
from dataclasses import dataclass
from functools import cache

import torch
from torch.utils import _pytree as pytree


@cache
def entries(dtype):
    """By name, those that eager runs in this dtype."""
    from torch.testing._internal.common_methods_invocations import op_db

    dtype = getattr(torch, dtype)
    return {op.full_name: op for op in op_db if dtype in op.supported_dtypes("cpu")}


@dataclass
class Sample:
    """One call, whose tensors become a program's inputs and whose other arguments are fixed."""

    number: int
    function: object
    args: tuple
    kwargs: dict

    def __post_init__(self):
        self.leaves, self.structure = pytree.tree_flatten(
            (self.args, self.kwargs), is_leaf=lambda x: isinstance(x, torch.Size)
        )

    def tensors(self):
        """Fresh ones, since some operators write to them. deepcopy keeps strides and offset."""
        return [copy.deepcopy(x.detach()) for x in self.leaves if isinstance(x, torch.Tensor)]

    def __call__(self, tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        return pytree.tree_leaves(self.function(*args, **kwargs))


class Batch(torch.nn.Module):
    """Several samples as one program, which is much cheaper than one program for each."""

    def __init__(self, samples):
        super().__init__()
        self.samples = samples
        self.eval()

    def inputs(self):
        return [sample.tensors() for sample in self.samples]

    def forward(self, inputs):
        return [sample(tensors) for sample, tensors in zip(self.samples, inputs, strict=True)]


def choose_samples(name, dtype, count, seed):
    """One sample from each of `count` equal stretches of the entry's, or all if count is 0."""
    op = entries(dtype)[name]
    torch.manual_seed(seed)
    inputs = list(op.sample_inputs("cpu", getattr(torch, dtype), set_seed=False))
    count = min(count or len(inputs), len(inputs))
    generator = random.Random(f"{name} {seed}")
    samples = []
    for stretch in range(count):
        number = generator.randrange(
            stretch * len(inputs) // count, (stretch + 1) * len(inputs) // count
        )
        chosen = inputs[number]
        samples.append(Sample(number, op.op, (chosen.input, *chosen.args), chosen.kwargs))
    return samples
