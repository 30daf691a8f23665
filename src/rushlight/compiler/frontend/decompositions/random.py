"""Random distributions, in terms of rand and randn."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.idioms import require
from rushlight.compiler.frontend.decompositions.registry import Decompositions, decomposes
from rushlight.compiler.frontend.exported.fx import all_nodes, bind_schema, named_arguments

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default

# `**_` takes the schemas' layout, device and generator, which mean nothing here.


def _uniform(shape: Sequence[int]) -> Tensor:
    return torch.rand(shape, dtype=torch.float64)


def _exponential(shape: Sequence[int]) -> Tensor:
    return -torch.log1p(-_uniform(shape))


@decomposes("randint.low")
def randint(
    low: int, high: int, size: Sequence[int], dtype: torch.dtype | None = None, **_: object
) -> Tensor:
    return ((_uniform(size) * (high - low)).long() + low).to(dtype or torch.int64)


@decomposes("randint_like.low_dtype")
def randint_like(
    x: Tensor, low: int, high: int, dtype: torch.dtype | None = None, **_: object
) -> Tensor:
    return randint(low, high, x.shape, dtype or x.dtype)


decomposes("randint")(partial(randint, 0))
decomposes("randint_like")(lambda x, high, **options: randint_like(x, 0, high, **options))


@decomposes("randperm")
def randperm(n: int, dtype: torch.dtype | None = None, **_: object) -> Tensor:
    return _uniform([n]).argsort().to(dtype or torch.int64)


@decomposes("uniform")
def uniform(x: Tensor, low: float = 0, high: float = 1, **_: object) -> Tensor:
    return torch.rand_like(x) * (high - low) + low


@decomposes("normal_functional")
def normal_like(x: Tensor, mean: float = 0, std: float = 1, **_: object) -> Tensor:
    return torch.randn_like(x) * std + mean


@decomposes("normal.Tensor_Tensor", "normal.Tensor_float", "normal.float_Tensor")
def normal(mean: Tensor | float, std: Tensor | float = 1, **_: object) -> Tensor:
    broadcast = mean + std
    assert isinstance(broadcast, Tensor)
    return torch.randn_like(broadcast) * std + mean


@decomposes("normal.float_float")
def normal_of_size(
    mean: float, std: float, size: list[int], dtype: torch.dtype | None = None, **_: object
) -> Tensor:
    return torch.randn(size, dtype=dtype) * std + mean


@decomposes("log_normal")
def log_normal(x: Tensor, mean: float = 1, std: float = 2, **_: object) -> Tensor:
    return normal_like(x, mean, std).exp()


@decomposes("exponential")
def exponential(x: Tensor, lambd: float = 1, **_: object) -> Tensor:
    return (_exponential(x.shape) / lambd).to(x.dtype)


@decomposes("cauchy")
def cauchy(x: Tensor, median: float = 0, sigma: float = 1, **_: object) -> Tensor:
    return (median + sigma * torch.tan(math.pi * (_uniform(x.shape) - 0.5))).to(x.dtype)


@decomposes("geometric")
def geometric(x: Tensor, p: float, **_: object) -> Tensor:
    return ((_exponential(x.shape) / -math.log1p(-p)).floor() + 1).to(x.dtype)


@decomposes("bernoulli.p", "bernoulli.Tensor")
def bernoulli(x: Tensor, p: Tensor | float = 0.5, **_: object) -> Tensor:
    return (_uniform(x.shape) < p).to(x.dtype)


@decomposes("multinomial")
def multinomial(weights: Tensor, count: int, replacement: bool = False, **_: object) -> Tensor:
    """Each category waits an exponential time, at its weight's rate, and the first to fire wins."""
    valid = (weights.isfinite() & (weights >= 0)).all() & (weights.sum(-1) > 0).all()
    message = "multinomial's weights must be finite, not negative and not all zero"
    require(valid, message)
    if not replacement:
        return (weights / _exponential(weights.shape)).topk(count).indices
    *batch, categories = weights.shape
    return (weights.unsqueeze(-2) / _exponential([*batch, count, categories])).argmax(-1)


@decomposes("rrelu_with_noise_functional")
def randomized_relu(
    x: Tensor,
    noise: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: object = None,
) -> tuple[Tensor, Tensor]:
    if not training:
        return torch.nn.functional.leaky_relu(x, (lower + upper) / 2), noise.clone()
    slopes = torch.where(x <= 0, uniform(x, lower, upper), 1)
    return x * slopes, slopes


def attention_decompositions(program: torch.export.ExportedProgram) -> Decompositions:
    """Opens up the attention that has dropout, if there is any, and no other."""
    calls = (node for node in all_nodes(program) if node.target is _ATTENTION)
    has_dropout = any(named_arguments(node)["dropout_p"] for node in calls)
    return {_ATTENTION: _attention_with_dropout} if has_dropout else {}


def _attention_with_dropout(*args: object, **kwargs: object) -> object:
    bound = bind_schema(_ATTENTION, args, kwargs)
    if not bound["dropout_p"]:
        return NotImplemented
    mask = bound["attn_mask"]
    if mask is not None and mask.dtype == torch.bool:
        bound["attn_mask"] = torch.where(mask, 0.0, -torch.inf).to(bound["query"].dtype)
    return torch.ops.aten._scaled_dot_product_attention_math(**bound)[0]
