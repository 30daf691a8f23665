"""A compiled model, with a method for each thing that a caller must be able to do."""

import torch
from torch.export import Dim, export

from tests.harness import compile_program


class Toolbox(torch.nn.Module):
    def __init__(self, method):
        super().__init__()
        self.forward = getattr(self, method)
        self.register_buffer("total", torch.zeros(4))

    def add(self, x):
        self.total += x.sum(0)
        return self.total.clone()

    def join(self, x, y, times):
        return x * times, {"joined": torch.cat([x, y])}

    def select(self, x):
        return x[x > 0]

    def scale(self, x, y):
        return x.mul_(y).sum()

    def square(self, x):
        return x @ x

    def draw(self, x):
        return torch.rand_like(x)

    def halve(self, x):
        return torch.while_loop(lambda x: x.sum() > 1, lambda x: (x / 2,), (x,))[0]


def toolbox():
    ones, n = torch.ones, Dim("n", min=2, max=50)
    examples = {
        "add": ((ones(1, 4),), None),
        "join": ((ones(3), ones(6), 2), ({0: n}, {0: 2 * n}, Dim.DYNAMIC)),
        "select": ((ones(3),), ({0: n},)),
        "scale": ((ones(2), ones(2)), None),
        "square": ((ones(128, 128),), None),
        "draw": ((ones(4),), None),
        "halve": ((ones(1),), None),
    }
    methods = {
        name: export(Toolbox(name).eval(), inputs, dynamic_shapes=shapes)
        for name, (inputs, shapes) in examples.items()
    }
    return compile_program(methods, backend="portable", name="toolbox", version="2.1").file
