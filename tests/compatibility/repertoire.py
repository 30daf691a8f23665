"""Modules whose steps use what an ordinary network's do not, and a census of what files use."""

import torch
from torch import nn
from torch._higher_order_ops import scan

from rushlight.format import routines
from rushlight.format.bytecode import CORE_OPERATORS
from rushlight.format.reader import read_program
from rushlight.format.steps import STEP_OPERATORS, row_of

UNARY = """sqrt exp erf tanh acos asin asinh atan atanh cos cosh erfc exp2 expm1 lgamma log log10
    log1p log2 sin sinh tan neg sigmoid""".split()
ROUNDING = "floor ceil round trunc abs".split()
BINARY = "add sub mul div maximum minimum fmod pow atan2 hypot".split()
COMPARISONS = "lt le eq ne".split()
ON_INTEGERS = """bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
    floor_divide remainder""".split()


def each(names, *operands):
    return torch.stack([getattr(torch, name)(*operands) for name in names])


class Repertoire(nn.Module):
    """`x` lies between 0 and 1, and `n` between 1 and 8."""

    def __init__(self):
        super().__init__()
        self.depthwise = nn.Conv1d(16, 16, 3, padding=1, groups=16)

    def forward(self, x, n):
        y, signed = x.flip(1) + 0.5, 8 * x - 4
        activations = nn.functional.gelu, nn.functional.silu, nn.functional.leaky_relu
        return {
            "unary": each(UNARY, x),
            "rounded": each(ROUNDING, signed),
            "binary": each(BINARY, x, y),
            "activations": torch.stack([activate(signed) for activate in activations]),
            "others": (torch.acosh(x + 1), y.copysign(signed), (x.nextafter(signed) - x).sign()),
            "gelu": nn.functional.gelu(signed, approximate="tanh"),
            "compared": each(COMPARISONS, n, n.flip(1)),
            "integers": (each(ON_INTEGERS, n - 4, n.flip(1)), ~n),
            "bits": (x.view(torch.int32), x.bfloat16().float().view(torch.int32)),
            "moved": (x.repeat_interleave(3, 1).roll(5, 1), x[n > 4]),
            "scanned": (x.cumsum(1), *x.cummax(1)),
            "sorted": tuple(x.topk(3)),
            "spectrum": torch.view_as_real(torch.fft.rfft(x)),
            "filtered": self.depthwise(x.T[None]),
            "drawn": torch.rand_like(x).floor(),
        }

    @staticmethod
    def draw_inputs(rows):
        return 0.1 + 0.8 * torch.rand(rows, 16), torch.randint(1, 9, (rows, 16))


class Projections(nn.Module):
    """Large enough to be quantised. They read the inputs, which every CPU rounds alike."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(64, 40), nn.Linear(96, 40)

    def forward(self, x, y):
        return (self.first(x) * self.second(y)).tanh()

    @staticmethod
    def draw_inputs(rows):
        return torch.randn(rows, 64), torch.randn(rows, 96)


class Trained(Projections):
    """Its weights are spread as trained ones are, so that bounding them costs little."""

    def __init__(self):
        super().__init__()
        for layer in self.children():
            nn.init.normal_(layer.weight, std=0.1)


class Bottleneck(nn.Module):
    """Its wide images are large enough for bands."""

    def __init__(self):
        super().__init__()
        filtered = nn.Conv2d(64, 64, 3, 2, 1, groups=64)
        self.layers = nn.Sequential(
            nn.Conv2d(1, 64, 1), nn.Hardswish(), filtered, nn.Conv2d(64, 1, 1)
        )

    def forward(self, x, y):
        return self.layers(x * y)

    @staticmethod
    def draw_inputs(rows):
        return torch.randn(rows, 1, 33, 1), torch.randn(rows, 1, 1, 33)


@torch.library.custom_op("fixtures::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return x / 2


halve.register_fake(torch.empty_like)
CUSTOM_OPERATORS = {"fixtures::halve": lambda x: x / 2}


class Joined(nn.Module):
    """A custom operator cuts the loop's body, so the bytecode loops and stacks the rows."""

    def forward(self, x, y):
        def step(carry, rows):
            total = halve(carry + rows[0]).tanh()
            return total, total * rows[1]

        return scan(step, torch.ones(4), (x, y))

    @staticmethod
    def draw_inputs(rows):
        return torch.randn(rows, 4), torch.randn(rows, 4)


class Resident(nn.Module):
    """The CPU comes first and last, so that bytecode has to move the tensors."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x, y):
        return (self.layer(x.double().sin().float()) * y).double().sin()

    draw_inputs = staticmethod(Joined.draw_inputs)


def unused_by(paths):
    """The core's operators, step operators and routines' opcodes that none of these files holds."""
    unused = {row_of(name).name for name in STEP_OPERATORS} | set(routines.OPCODES)
    unused |= {row.name for row in CORE_OPERATORS.values()}
    width = len(routines.pack("row", routines.INT64, ()))
    for function in (function for path in paths for function in read_program(path).functions):
        unused -= {row.name for row in function.operators}
        for routine in (x for x in function.constants if isinstance(x, bytes)):
            unused -= {routines.NAMES[opcode] for opcode in routine[::width]}
    return sorted(unused)
