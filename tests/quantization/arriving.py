"""Layers as convert_pt2e and training for quantisation leave them.

Every scale is a power of two, so that eager's floats are exact, and so is the comparison with them.
"""

import torch
import torch.ao.quantization.fx._decomposed
from torch import int8, nn, uint8
from torch.nn import functional

decomposed = torch.ops.quantized_decomposed
SIGNED, UNSIGNED = (-128, 127, int8), (0, 255, uint8)


def rounded(x, scale, zero, limits=SIGNED):
    steps = decomposed.quantize_per_tensor(x, scale, zero, *limits)
    return decomposed.dequantize_per_tensor(steps, scale, zero, *limits)


def _power_of_two(scale):
    return scale.log2().ceil().exp2()


def rounded_in_each_call(x):
    scale, zero = decomposed.choose_qparams.tensor(x, -128, 127, 2**-12, int8)
    grid = _power_of_two(scale), zero
    steps = decomposed.quantize_per_tensor.tensor(x, *grid, *SIGNED)
    return decomposed.dequantize_per_tensor.tensor(steps, *grid, *SIGNED)


def rounded_by_token(x):
    scales, zeros = decomposed.choose_qparams_per_token_asymmetric(x, int8)
    grid = _power_of_two(scales).float(), zeros
    steps = decomposed.quantize_per_token(x, *grid, *SIGNED)
    return decomposed.dequantize_per_token(steps, *grid, *SIGNED, torch.float32)


class Weight(nn.Module):
    """Its first rows are all at one end of the range, or at each in turn."""

    def __init__(self, *shape, limits=SIGNED, zeros=(0,), groups=1):
        super().__init__()
        low, high, dtype = self.limits = limits
        steps = torch.randint(low, high + 1, shape, dtype=dtype)
        steps[:2], steps[0], steps[2:3, ::2], steps[2:3, 1::2] = high, low, low, high
        size = shape[0], groups
        self.register_buffer("steps", steps)
        self.register_buffer("scales", 2.0 ** torch.randint(-9, -7, size))
        self.register_buffer("zeros", torch.tensor(zeros)[torch.randint(len(zeros), size)])
        self.register_buffer("bias", torch.randint(-99, 99, shape[:1]) / 64)

    def forward(self):
        steps, scales, zeros = self.steps, self.scales, self.zeros
        if scales.shape[1] == 1:
            grid = scales.double().flatten(), zeros.flatten()
            return decomposed.dequantize_per_channel(steps, *grid, 0, *self.limits)
        size = steps.shape[1] // scales.shape[1]
        return decomposed.dequantize_per_channel_group(
            steps, scales, zeros, *self.limits, size, torch.float32
        )


class Layer(nn.Module):
    def __init__(self, *shape, window=None, **options):
        super().__init__()
        self.weight, self.window = Weight(*shape, **options), window or {}
        self.function = {2: functional.linear, 3: torch.conv1d, 4: torch.conv2d}[len(shape)]

    def forward(self, x):
        return self.function(x, self.weight(), self.weight.bias, **self.window)


class Static(nn.Module):
    """A residual block with what lies between layers, and then three kinds of head."""

    LAYERS = 6
    """On integers, which the depthwise one is not."""

    def __init__(self):
        super().__init__()
        self.stem = Layer(24, 3, 3, 3, window={"stride": 2, "padding": 1})
        self.grouped = Layer(24, 6, 3, 3, window={"padding": 1, "dilation": 2, "groups": 4})
        self.depthwise = Layer(24, 1, 3, 3, window={"groups": 24})
        self.sound = Layer(19, 48, 3, window={"padding": 1}, limits=UNSIGNED, zeros=(0, 100, 255))
        self.head, self.added, self.matrix = Layer(37, 171), Weight(5, 171), Weight(3, 9)

    def forward(self, image):
        x = self.stem(rounded(image, 2**-5, -26))
        x = rounded(rounded(x, 2**-4, -128).clamp(0.1, 9.03), 2**-4, -128)
        x = rounded(functional.max_pool2d(x, 2), 2**-4, -128)
        y = rounded(self.grouped(functional.pad(x, [1] * 4)), 2**0, 131, UNSIGNED)
        x = rounded((x + y).relu(), 2**-2, 0, (0, 127, uint8))
        y = self.depthwise(rounded(functional.pad(x, [0, 2, 2, 0]), 2**-1, 7))
        y = rounded(functional.relu6(y), 2**-5, -127, (-127, 127, int8))
        sound = self.sound(rounded(torch.cat([x, y], 1), 2**-3, 3, UNSIGNED).flatten(2))
        x = rounded(sound, 2**2, 5)
        added = torch.addmm(self.added.bias, x.flatten(1), self.added().T)
        return sound, self.head(x.flatten(1)), added, x @ self.matrix().T + self.matrix.bias

    @staticmethod
    def draw_inputs(rows):
        return (3 * torch.randn(rows, 3, 11, 11),)


class Dynamic(nn.Module):
    LAYERS = 5

    def __init__(self):
        super().__init__()
        self.whole, self.by_token = Layer(21, 99), Layer(33, 99, limits=UNSIGNED, zeros=(9, 128))
        self.in_groups = Layer(18, 99, limits=(-8, 7, int8), zeros=(0, 3), groups=3)
        self.wide_groups = Layer(7, 99, groups=3)
        self.padded = Layer(9, 7, 3, window={"padding": 2})

    def forward(self, x):
        whole, tokens = rounded_in_each_call(x), rounded_by_token(x)
        by_token = (layer(tokens) for layer in (self.by_token, self.in_groups, self.wide_groups))
        return self.whole(whole), self.padded(whole), *by_token

    @staticmethod
    def draw_inputs(rows):
        return (torch.randn(rows, 7, 99) * torch.rand(7, 1) + torch.randn(7, 1),)


class Shipped(nn.Module):
    """For a saved file. Its layers read the inputs, and its sums are exact on every CPU."""

    def __init__(self):
        super().__init__()
        self.first, self.second = Layer(20, 64), Layer(20, 64, groups=2)

    def forward(self, x, y):
        return self.first(rounded(x, 2**-5, 7)) + self.second(rounded(y, 2**-6, -3))

    @staticmethod
    def draw_inputs(rows):
        return torch.randn(rows, 64), torch.randn(rows, 64)
