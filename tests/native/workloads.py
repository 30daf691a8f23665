"""Small models that between them reach every template, with sizes that leave remainders."""

import torch
from torch import nn
from torch.nn import functional as F


def convolutions():
    layers = nn.Sequential(
        nn.Conv2d(3, 21, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(21, 21, 3, padding=1, groups=21),
        nn.SiLU(),
        nn.Conv2d(21, 150, 3, padding=2, dilation=2),
        nn.Conv2d(150, 38, 3, stride=2, padding=1, groups=2),
        nn.ConvTranspose2d(38, 9, 3, stride=2),
        nn.GroupNorm(3, 9),
        nn.AvgPool2d(2),
    )
    return layers, (torch.randn(2, 3, 37, 45),)


def perceptron():
    layers = nn.Sequential(
        nn.Linear(37, 1301), nn.GELU(), nn.Linear(1301, 70), nn.LayerNorm(70), nn.Softmax(-1)
    )
    return layers, (torch.randn(151, 37),)


def attention():
    def attend(query, key, value, mask):
        return (
            F.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True),
            F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True),
            F.scaled_dot_product_attention(query[:, :, :2], key, value, mask[:2], enable_gqa=True),
        )

    mask = torch.rand(71, 301) > 0.5
    mask[1] = False
    shapes = ((2, 4, 71, 19), (2, 2, 301, 19), (2, 2, 301, 23))
    return attend, (*map(torch.randn, shapes), mask)


def loops():
    def mix(x, y):
        half = (x.half() * 3).float()
        return x.tanh() * y.exp(), x.sum(1), x.amax(0), x.sin() + half, x.topk(3).values, x.t() @ x

    return mix, (torch.randn(29, 45), torch.randn(45))


def mobile():
    layers = nn.Sequential(
        nn.Conv2d(40, 44, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(44, 100, 1),
        nn.ReLU6(),
        nn.Conv2d(100, 100, 3, stride=2, padding=1, groups=100),
        nn.Conv2d(100, 10, 1),
    )
    return layers, (torch.randn(2, 40, 27, 29),)


def sparse():
    layers = nn.Sequential(nn.ReLU(), nn.Conv2d(67, 119, 3, stride=2, padding=1))
    return layers, (torch.randn(1, 67, 15, 13) - 1,)


def spectra():
    def there_and_back(*signals):
        return [torch.fft.irfftn(torch.fft.rfftn(x) * 1j, x.shape) for x in signals]

    wide = torch.randn(2, 4106, dtype=torch.float64)
    return there_and_back, (torch.randn(301, 240), torch.randn(19, 37), torch.randn(3**7), wide)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.full((4,), 10.0))

    def forward(self, x):
        self.total += x.sum(0)
        return x * self.total


WORKLOADS = (convolutions, mobile, perceptron, attention, loops, sparse, spectra)
