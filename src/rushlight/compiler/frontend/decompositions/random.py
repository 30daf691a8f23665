"""Random distributions, in terms of rand and randn."""

import math
from typing import Any

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.registry import Decomposition, decomposes
from rushlight.compiler.frontend.exported.fx import all_nodes, bind_schema

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default

# `options` takes the schemas' dtype, with the layout, device and generator that mean nothing here.


def _uniform(shape: Any) -> Tensor:
    return torch.rand(shape, dtype=torch.float64)


def _exponential(shape: Any) -> Tensor:
    return -torch.log1p(-_uniform(shape))


@decomposes("randint.low")
def randint_between(low: int, high: int, size: list[int], **options: Any) -> Tensor:
    drawn = (_uniform(size) * (high - low)).long() + low
    return drawn.to(options.get("dtype") or torch.int64)


@decomposes("randint")
def randint(high: int, size: list[int], **options: Any) -> Tensor:
    return randint_between(0, high, size, **options)


@decomposes("randint_like.low_dtype")
def randint_like_between(x: Tensor, low: int, high: int, **options: Any) -> Tensor:
    return randint_between(low, high, x.shape, dtype=options.get("dtype") or x.dtype)


@decomposes("randint_like")
def randint_like(x: Tensor, high: int, **options: Any) -> Tensor:
    return randint_like_between(x, 0, high, **options)


@decomposes("randperm")
def randperm(n: int, **options: Any) -> Tensor:
    return _uniform([n]).argsort().to(options.get("dtype") or torch.int64)


@decomposes("uniform")
def uniform(x: Tensor, low: float = 0, high: float = 1, **options: Any) -> Tensor:
    return torch.rand_like(x) * (high - low) + low


@decomposes("normal_functional")
def normal_like(x: Tensor, mean: float = 0, std: float = 1, **options: Any) -> Tensor:
    return torch.randn_like(x) * std + mean


@decomposes("normal.Tensor_Tensor", "normal.Tensor_float", "normal.float_Tensor")
def normal(mean: Any, std: Any = 1, **options: Any) -> Tensor:
    return torch.randn_like(mean + std) * std + mean


@decomposes("normal.float_float")
def normal_of_size(mean: float, std: float, size: list[int], **options: Any) -> Tensor:
    return torch.randn(size, dtype=options.get("dtype")) * std + mean


@decomposes("log_normal")
def log_normal(x: Tensor, mean: float = 1, std: float = 2, **options: Any) -> Tensor:
    return normal_like(x, mean, std).exp()


@decomposes("exponential")
def exponential(x: Tensor, lambd: float = 1, **options: Any) -> Tensor:
    return (_exponential(x.shape) / lambd).to(x.dtype)


@decomposes("cauchy")
def cauchy(x: Tensor, median: float = 0, sigma: float = 1, **options: Any) -> Tensor:
    return (median + sigma * torch.tan(math.pi * (_uniform(x.shape) - 0.5))).to(x.dtype)


@decomposes("geometric")
def geometric(x: Tensor, p: float, **options: Any) -> Tensor:
    return ((_exponential(x.shape) / -math.log1p(-p)).floor() + 1).to(x.dtype)


@decomposes("bernoulli.p", "bernoulli.Tensor")
def bernoulli(x: Tensor, p: Any = 0.5, **options: Any) -> Tensor:
    return (_uniform(x.shape) < p).to(x.dtype)


@decomposes("multinomial")
def multinomial(weights: Tensor, count: int, replacement: bool = False, **options: Any) -> Tensor:
    """Each category waits an exponential time, at its weight's rate, and the first to fire wins."""
    valid = (weights.isfinite() & (weights >= 0)).all() & (weights.sum(-1) > 0).all()
    message = "multinomial's weights must be finite, not negative and not all zero"
    torch.ops.aten._assert_async.msg(valid, message)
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
    generator: Any = None,
) -> tuple[Tensor, Tensor]:
    if not training:
        return torch.nn.functional.leaky_relu(x, (lower + upper) / 2), noise.clone()
    slopes = torch.where(x <= 0, uniform(x, lower, upper), 1)
    return x * slopes, slopes


def attention_decompositions(
    program: torch.export.ExportedProgram,
) -> dict[Any, Decomposition]:
    """Opens up the attention that has dropout, if there is any, and no other."""
    has_dropout = any(
        bind_schema(node.target, node.args, node.kwargs)["dropout_p"]
        for node in all_nodes(program)
        if node.target is _ATTENTION
    )
    return {_ATTENTION: _attention_with_dropout} if has_dropout else {}


def _attention_with_dropout(*args: Any, **kwargs: Any) -> Any:
    bound = bind_schema(_ATTENTION, args, kwargs)
    if not bound["dropout_p"]:
        return NotImplemented
    mask = bound["attn_mask"]
    if mask is not None and mask.dtype == torch.bool:
        bound["attn_mask"] = torch.where(mask, 0.0, -torch.inf).to(bound["query"].dtype)
    return torch.ops.aten._scaled_dot_product_attention_math(**bound)[0]
