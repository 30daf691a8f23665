"""Modules that use the language, and not only the layers."""

from typing import Dict, List, NamedTuple, Optional, Tuple

import torch
from torch import Tensor, nn


class Branching(nn.Module):
    """Loops and branches on data, nested in each other."""

    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, repeats: int = 2):
        for step in range(repeats):
            x = x + 0.125 * step
        if x.sum() > 0:
            y = torch.relu(self.up(x))
            if bool(x.max() > 5) and x.min().item() > 1.0:
                y = y - 3
        else:
            y = self.down(x) * 2
        halvings = 0
        while y.abs().max() > 1:
            y = y / 2
            halvings += 1
        if x.size(0) > 2:
            y = y.flip(0)
        return y, halvings


class Collecting(nn.Module):
    """A list whose length depends on data."""

    def forward(self, x):
        kept: List[Tensor] = []
        for row in x.unbind(0):
            if row.sum() > 0:
                kept.append(row)
        return torch.stack(kept)


class Writing(nn.Module):
    """Writes in place, checks and early returns, all under branches on data."""

    def __init__(self):
        super().__init__()
        self.register_buffer("positives", torch.zeros(3))

    def forward(self, x):
        if torch.isnan(x).any():
            raise ValueError("x holds a NaN")
        y = x * 2
        if x[0] > 0:
            y.add_(1)
            self.positives.add_(x)
        for _ in range(int(x[1].abs())):
            y[2] += 0.5
        if x[2] > 0:
            return y + self.positives
        return -y


class Stateful(nn.Module):
    """Attributes of several types, rebound and written in place."""

    history: List[float]

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.register_buffer("last", torch.ones(3))
        self.calls = 0
        self.history = []

    def forward(self, x):
        self.total += x
        change = x - self.last
        self.last = x
        self.calls += 1
        return self.total, change / self.calls

    @torch.jit.export
    def record(self, value: float) -> List[float]:
        self.history.append(value)
        return self.history

    @torch.jit.export
    def scale_in_place(self, x: Tensor, factor: float = 2.0) -> Tensor:
        x[1:].mul_(factor)
        return x

    @torch.jit.export
    def add_then_index(self, x: Tensor, index: int) -> Tensor:
        self.total += x
        return self.total[index]


class Summary(NamedTuple):
    mean: Tensor
    count: int


@torch.jit.script
class Affine:
    def __init__(self, scale: float, shift: Tensor):
        self.scale = scale
        self.shift = shift

    def apply(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift


class Restored(nn.Module):
    """Saves less than it holds, and computes the rest in __setstate__."""

    def __init__(self):
        super().__init__()
        self.base = torch.arange(3.0)
        self.doubled = self.base * 2

    @torch.jit.export
    def __getstate__(self):
        return (self.base, self.training)

    @torch.jit.export
    def __setstate__(self, state: Tuple[Tensor, bool]):
        self.base = state[0]
        self.doubled = state[0] * 2
        self.training = state[1]

    def forward(self, x):
        return x + self.doubled


class Typed(nn.Module):
    """Arguments, results and attributes of every type."""

    labels: List[str]
    weights: Dict[str, float]

    def __init__(self):
        super().__init__()
        self.labels = ["low", "high", "très haut"]
        self.weights = {"a": 0.5, "b": 2.0}
        self.restored = Restored()
        self.affine = Affine(3.0, torch.ones(3))

    def forward(
        self, x: Tensor, bias: Optional[Tensor] = None, scale: float = 1.5, mode: str = "sum"
    ) -> Dict[str, Tensor]:
        y = self.affine.apply(self.restored(x)) * scale
        if bias is not None:
            y = y + bias
        return {"y": y, mode: y.sum() if mode == "sum" else y.mean()}

    @torch.jit.export
    def combine(
        self, parts: List[Tensor], named: Dict[str, Tensor], pair: Tuple[int, bool] = (2, True)
    ) -> Tuple[Tensor, List[int], Optional[Tensor]]:
        total = torch.stack(parts).sum(0)
        for key, value in named.items():
            total = total + value * self.weights[key]
        extra = total * pair[0] if pair[1] else None
        return total, list(total.shape), extra

    @torch.jit.export
    def summarize(self, parts: List[Tensor]) -> Summary:
        return Summary(torch.stack(parts).mean(), len(parts))

    @torch.jit.export
    def label(self, scores: Tensor) -> str:
        return f"{int(scores.argmax())}: {self.labels[int(scores.argmax())]}"


class Layouts(nn.Module):
    """Tensors with strides, offsets and shared storage, of several element types."""

    def __init__(self):
        super().__init__()
        self.whole = torch.arange(24.0).reshape(4, 6)
        self.window = self.whole[1:3, ::2].t()
        self.spread = torch.arange(3.0).expand(2, 3)
        self.last = torch.randn(1, 3, 2, 2).contiguous(memory_format=torch.channels_last)
        self.empty = torch.zeros(0, 3)
        self.others = [torch.arange(-2, 2).to(t) for t in (torch.bool, torch.int8, torch.half)]
        self.coarse = torch.quantize_per_tensor(torch.randn(2, 3), 0.05, 120, torch.quint8)
        scales, zeros = torch.tensor([0.1, 0.02, 0.3]), torch.tensor([0, 3, -2])
        self.fine = torch.quantize_per_channel(torch.randn(2, 3), scales, zeros, 1, torch.qint8)

    def forward(self, x):
        self.window.add_(x)
        real = self.coarse.dequantize() + self.fine.dequantize()
        return self.whole, self.spread + real, self.last, self.empty, self.others


class Accumulating(nn.Module):
    """A trace makes the attribute a constant, and still writes to it."""

    def __init__(self):
        super().__init__()
        self.total = torch.zeros(3)

    def forward(self, x):
        return self.total.add_(x) * 2


class Dividing(nn.Module):
    """Operators whose arguments or meaning have changed."""

    def forward(self, a, b):
        return a / b, nn.functional.gelu(a.float()), torch.full([2], 3)
