"""Functions that take a size as a plain integer, which would fix a dynamic one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from rushlight.compiler.frontend.decompositions.idioms import require, tensor_of
from rushlight.compiler.frontend.decompositions.resampling import adaptive_max_pool
from rushlight.compiler.frontend.decompositions.windows import WINDOWS
from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.frontend.stand_ins.replacing import stands_in_for

Number: TypeAlias = Tensor | float
DType: TypeAlias = torch.dtype | None


def _any_symbolic(*numbers: object) -> bool:
    return any(isinstance(number, SYMBOLIC) for number in numbers)


def _evenly_spaced(start: Number, end: Number, steps: int, dtype: torch.dtype) -> Tensor:
    """As eager does, each half counts from its own end, so that both ends are exact."""
    start, end = tensor_of(start, dtype), tensor_of(end, dtype)
    step = (end - start) / tensor_of(steps - 1, dtype).clamp(min=1)
    position = torch.arange(steps)
    is_early = (position < steps // 2) | (position == 0)
    return torch.where(is_early, start + step * position, end - step * position.flip(0))


@stands_in_for(torch.linspace)
def linspace(
    start: Number, end: Number, steps: int, *, dtype: DType = None, **placement: object
) -> Tensor | None:
    dtype = dtype or torch.get_default_dtype()
    if not _any_symbolic(start, end, steps) or dtype.is_complex or placement.get("out") is not None:
        return None
    wide = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else torch.float64
    if not dtype.is_floating_point:
        start, end = (tensor_of(number, wide).trunc() for number in (start, end))
    return _evenly_spaced(start, end, steps, wide).to(dtype)


@stands_in_for(torch.logspace)
def logspace(
    start: Number,
    end: Number,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DType = None,
    **placement: object,
) -> Tensor | None:
    dtype = dtype or torch.get_default_dtype()
    is_plain = dtype.is_floating_point and placement.get("out") is None
    if not (_any_symbolic(start, end, steps) and is_plain):
        return None
    return torch.pow(base, _evenly_spaced(start, end, steps, torch.float64)).to(dtype)


def _window(
    make: Callable[..., Tensor], window_length: int, *args: object, **kwargs: object
) -> Tensor | None:
    return make(window_length, *args, **kwargs) if _any_symbolic(window_length) else None


for _name, _make in WINDOWS.items():
    stands_in_for(getattr(torch, _name))(partial(_window, _make))


def _frequencies(
    is_real: bool, n: int, d: float = 1.0, *, dtype: DType = None, **_: object
) -> Tensor | None:
    if not _any_symbolic(n, d):
        return None
    cycles = torch.arange(n // 2 + 1 if is_real else n)
    if not is_real:
        cycles = torch.where(cycles < (n + 1) // 2, cycles, cycles - n)
    duration = tensor_of(n, torch.float64) * tensor_of(d, torch.float64)
    return (cycles / duration).to(dtype or torch.get_default_dtype())


stands_in_for(torch.fft.fftfreq)(partial(_frequencies, False))
stands_in_for(torch.fft.rfftfreq)(partial(_frequencies, True))


@stands_in_for(functional.affine_grid)
def affine_grid(
    theta: Tensor, size: Sequence[int], align_corners: bool | None = None
) -> Tensor | None:
    rank = len(size) - 2
    if not _any_symbolic(*size) or rank not in (2, 3) or theta.shape[1:] != (rank, rank + 1):
        return None
    torch._check(size[0] == theta.shape[0])
    columns = theta.transpose(1, 2)[:, *[None] * rank]
    grid = columns[..., rank, :]
    for axis, count in enumerate(reversed(size[2:])):
        span = tensor_of(count - 1 if align_corners else count, theta.dtype).clamp(min=1)
        places = (2 * torch.arange(count) - (count - 1)) / span
        grid = grid + places.view(-1, *[1] * (axis + 1)) * columns[..., axis, :]
    return grid.contiguous()


@stands_in_for(functional.one_hot)
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor | None:
    if _any_symbolic(num_classes):
        return input.new_zeros(*input.shape, num_classes).scatter(-1, input.unsqueeze(-1), 1)
    if not isinstance(num_classes, int) or num_classes != -1:
        return None
    require((input >= 0).all(), "one_hot was given a negative class")
    count = input.amax().item() + 1
    torch._check(count >= 1)
    return (input.unsqueeze(-1) == torch.arange(count)).long()


@stands_in_for(torch.max_pool1d, functional.max_pool1d)
def max_pool1d(
    input: Tensor, *args: Any, return_indices: bool = False, **kwargs: Any
) -> Tensor | None:
    if return_indices or not _any_symbolic(*input.shape):
        return None
    options = {name: value for name, value in kwargs.items() if value is not None}
    return torch.max_pool1d_with_indices(input, *args, **options)[0]


def _adaptive_max_pool(
    rank: int, gives_indices: bool, input: Tensor, output_size: Any, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor] | None:
    counts = output_size if isinstance(output_size, Sequence) else [output_size] * rank
    counts = [s if n is None else n for n, s in zip(counts, input.shape[-rank:], strict=False)]
    if not _any_symbolic(*counts):
        return None
    values, indices = adaptive_max_pool(input, counts)
    return (values, indices) if gives_indices or return_indices else values


for _rank in (1, 2, 3):
    for _suffix in ("", "_with_indices"):
        _function = getattr(functional, f"adaptive_max_pool{_rank}d{_suffix}")
        stands_in_for(_function)(partial(_adaptive_max_pool, _rank, bool(_suffix)))


@stands_in_for(torch.tensor_split, torch.Tensor.tensor_split)
def tensor_split(
    input: Tensor, sections: object = None, dim: int = 0, **others: object
) -> tuple[Tensor, ...] | None:
    if others or type(sections) is not int or sections < 1 or not _any_symbolic(input.shape[dim]):
        return None
    pieces, start = [], 0
    for piece in range(sections):
        length = (input.shape[dim] + sections - 1 - piece) // sections
        pieces.append(input.narrow(dim, start, length))
        start += length
    return tuple(pieces)


@stands_in_for(torch.kron, torch.Tensor.kron)
def kron(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor | None:
    if out is not None or not _any_symbolic(*input.shape, *other.shape):
        return None
    rank = max(input.ndim, other.ndim)
    left, right = ([1] * (rank - x.ndim) + list(x.shape) for x in (input, other))
    blocks = input.reshape([n for size in left for n in (size, 1)])
    within = other.reshape([n for size in right for n in (1, size)])
    return (blocks * within).reshape([a * b for a, b in zip(left, right, strict=True)])
