"""The steps that a random model is made of. Each returns a function and its operands."""

import math

import torch
from torch.nn import functional

RECIPES = []


def recipe(weight=1, is_exact=False):
    """`is_exact` says that exact operands give the same bits on every backend."""

    def register(function):
        function.is_exact = is_exact
        RECIPES.extend([function] * weight)
        return function

    return register


@recipe(weight=4)
def activation(draft):
    functions = [
        torch.relu,
        torch.sigmoid,
        torch.tanh,
        torch.sin,
        torch.erf,
        torch.neg,
        functional.gelu,
        functional.silu,
        functional.hardswish,
        functional.relu6,
        functional.leaky_relu,
        lambda x: (-x.abs()).exp(),
        lambda x: (x * x + 1).rsqrt(),
        lambda x: (x.abs() + 1).log(),
        lambda x: functional.dropout(x, training=False),
    ]
    return draft.random.choice(functions), draft.pick(real=True)


def _arithmetic(draft):
    return draft.random.choice(
        [
            torch.add,
            torch.add,
            torch.mul,
            torch.maximum,
            lambda a, b: torch.sub(a, b, alpha=3),
            lambda a, b: a / (b * b + 1),
        ]
    )


@recipe(weight=5)
def combine(draft):
    return _arithmetic(draft), draft.pick(), draft.random.choice(draft.values)


@recipe(weight=2)
def combine_with_constant(draft):
    x, function = draft.pick(), _arithmetic(draft)
    shape = [size if size and draft.random.random() < 0.4 else 1 for size in x.shape]
    constant = draft.tensor(shape[draft.random.randint(0, x.rank) :], x.dtype)
    return (lambda x: function(x, constant)), x


@recipe(weight=4, is_exact=True)
def alike(draft):
    """A tensor that has another's sizes, and is the same along some or all of them."""
    x = draft.pick()
    axis = draft.axis(x)
    functions = [
        torch.ones_like,
        lambda x: torch.full_like(x, 2),
        lambda x: torch.zeros_like(x) + 1,
        lambda x: x.new_full(x.shape[-1:], 3),
        lambda x: torch.full_like(x, x.shape[axis]),
        lambda x: torch.arange(x.shape[-1]).expand_as(x),
        lambda x: torch.arange(x.shape[axis], dtype=torch.float32).unsqueeze(-1),
        lambda x: x.narrow(axis, 0, 1).expand_as(x),
        lambda x: torch.eye(x.shape[-2], x.shape[-1]),
        lambda x: torch.ones_like(x).tril(1),
    ]
    return draft.random.choice(functions), x


@recipe(weight=4)
def share(draft):
    """A value that is computed, and then read more than once."""
    rng, other = draft.random, draft.pick(real=True)
    compute = rng.choice([torch.tanh, torch.cos, lambda x: (-x * x).exp(), torch.sigmoid])
    read = rng.choice(
        [
            lambda m, y: torch.maximum(m, y) + m,
            lambda m, y: m * y + m.flip(-1),
            lambda m, y: m + y * m.sum(-1, keepdim=True),
            lambda m, y: torch.cat([m, y * m]),
            lambda m, y: m @ m.transpose(-1, -2),
        ]
    )
    return (lambda x, y: read(compute(x.to(y.dtype)), y)), draft.pick(), other


@recipe(weight=2, is_exact=True)
def resize(draft):
    """Sizes that are arithmetic on other sizes."""
    x = draft.pick()
    axis = draft.axis(x)
    functions = [
        lambda x: x.narrow(axis, 0, x.shape[axis] // 2),
        lambda x: x.movedim(axis, 0)[x.shape[axis] // 3 :],
        lambda x: x.movedim(axis, 0)[-3:],
        lambda x: functional.pad(x, [0, -x.shape[-1] % 4]),
        lambda x: x.repeat_interleave(2, axis),
        lambda x: x.repeat(2, *[1] * (x.dim() - 1)),
        lambda x: x.unfold(axis, 2, 1),
        lambda x: x.diagonal(0, -2, -1),
        lambda x: x.flatten(),
        lambda x: x.unsqueeze(-1).expand(*x.shape, x.shape[axis]),
    ]
    return draft.random.choice(functions), x


@recipe(weight=2, is_exact=True)
def update(draft):
    def write(x, y):
        x = x.clone()
        x[places] = y[places].to(x.dtype)
        return x

    places = (..., draft.random.choice([slice(1, None), slice(None, None, 2), slice(-2, None), 0]))
    return write, draft.pick(), draft.pick()


@recipe(weight=2, is_exact=True)
def look_up(draft):
    """Places, and counts, that come from data."""
    x, keys = draft.pick(), draft.pick(exact=True)
    axis = draft.axis(x)
    functions = [
        lambda x, keys: x.gather(axis, keys.long() % x.shape[axis]),
        lambda x, keys: x.index_select(axis, keys.long().flatten() % x.shape[axis]),
        lambda x, keys: x.gather(axis, keys.sort(dim=axis, stable=True).indices),
        lambda x, keys: x[keys > 0].unsqueeze(0),
    ]
    return draft.random.choice(functions), x, keys


@recipe(is_exact=True)
def jump(draft):
    functions = [
        lambda x: x > 0.25,
        lambda x: x.floor(),
        lambda x: x.to(torch.int32),
        lambda x: x.long() // 3,
        lambda x: x.long() % -4,
        lambda x: x.argmax(-1),
        lambda x: x.sort(dim=-1, stable=True).indices,
    ]
    return draft.random.choice(functions), draft.pick(exact=True)


@recipe(is_exact=True)
def where(draft):
    return (
        (lambda c, a, b: torch.where(c > 0, a, b)),
        draft.pick(exact=True),
        draft.pick(),
        draft.pick(),
    )


@recipe(is_exact=True)
def cast(draft):
    dtype = draft.random.choice([torch.float32, torch.float32, torch.float64])
    return (lambda x: x.to(dtype)), draft.pick()


@recipe(weight=2, is_exact=True)
def permute(draft):
    x = draft.pick(ranks=range(2, 7))
    axes = draft.random.sample(range(x.rank), x.rank)
    return (lambda x: x.permute(axes)), x


@recipe(weight=3, is_exact=True)
def reshape(draft):
    x = draft.pick()
    axis, factor = draft.axis(x, static=True), draft.random.choice([2, 3, 4])
    functions = [
        lambda x: x.flatten(axis, axis + 1),
        lambda x: x.unflatten(axis, (factor, -1)),
        lambda x: x.unsqueeze(axis),
        lambda x: x.reshape(-1, x.shape[axis]),
        lambda x: x.unsqueeze(0).expand(factor, *x.shape),
    ]
    return draft.random.choice(functions), x


@recipe(weight=3, is_exact=True)
def cut(draft):
    x, rng = draft.pick(), draft.random
    axis, start, step = draft.axis(x), rng.randint(0, 1), rng.randint(1, 3)
    cuts = (*[slice(None)] * (axis % x.rank), slice(start, rng.choice([None, -1]), step))
    functions = [
        lambda x: x[cuts],
        lambda x: x.select(axis, -start),
        lambda x: x.flip(axis),
        lambda x: x.roll(step, axis),
    ]
    return rng.choice(functions), x


@recipe(weight=2, is_exact=True)
def concatenate(draft):
    x = draft.pick()
    axis, join = draft.axis(x), draft.random.choice([torch.cat, torch.cat, torch.stack])
    return (lambda a, b: join([a, b], axis)), x, draft.pick(ranks=[x.rank])


@recipe(is_exact=True)
def pad(draft):
    x, rng = draft.pick(ranks=range(2, 7)), draft.random
    widths = rng.choice([[rng.randint(-1, 2) for _ in range(4)], [1, 1, 1, 1], [2, 2]])
    fill = rng.choice([0, 0, 1])
    return (lambda x: functional.pad(x, widths, value=fill)), x


@recipe(weight=2, is_exact=True)
def index(draft):
    x, rng = draft.pick(), draft.random
    axis = draft.axis(x, static=True)
    at = torch.tensor(rng.sample(range(x.shape[axis]), rng.randint(1, x.shape[axis])))
    functions = [
        lambda x: x.index_select(axis, at),
        lambda x: x.movedim(axis, 0)[-1 - at],
        lambda x: x.index_fill(axis, at, 1),
        lambda x: x.index_copy(axis, at, x.index_select(axis, at.flip(0))),
    ]
    return rng.choice(functions), x


@recipe(weight=3)
def reduce(draft):
    x, rng = draft.pick(), draft.random
    axes, keep = sorted({draft.axis(x) % x.rank for _ in range(2)}), rng.random() < 0.6
    functions = [
        lambda x: x.sum(axes, keep),
        lambda x: x.sum(axes[-1], keep) + x.sum(),
        lambda x: x.mean(axes, keep),
        lambda x: x.amax(axes, keep),
        lambda x: x.var(axes, correction=0, keepdim=keep),
        lambda x: x.cumsum(axes[0]),
    ]
    return rng.choice(functions), x


@recipe(weight=3)
def normalise(draft):
    x = draft.pick(ranks=range(2, 7), real=True)
    axis, width = draft.axis(x), x.shape[-1]
    gain, shift = (draft.tensor([width], x.dtype) for _ in range(2))
    functions = [
        lambda x: x.softmax(axis),
        lambda x: x.log_softmax(axis),
        lambda x: functional.layer_norm(x, (width,), gain, shift, eps=1e-2),
        lambda x: functional.rms_norm(x, (width,), gain, eps=1e-2),
        lambda x: functional.group_norm(x, 2, eps=1e-2),
    ]
    return draft.random.choice(functions), x


@recipe(weight=2)
def batch_norm(draft):
    x = draft.pick(ranks=range(2, 6), real=True)
    mean, spread, gain, shift = (draft.tensor([x.shape[1]], x.dtype) for _ in range(4))
    variance = spread.abs() + 0.5
    return (lambda x: functional.batch_norm(x, mean, variance, gain, shift)), x


@recipe(weight=3)
def linear(draft):
    x, rng = draft.pick(real=True), draft.random
    outputs = rng.choice([1, 5, 16, 23, 48, x.shape[-1]])
    weight = draft.tensor([outputs, x.shape[-1]], x.dtype) / math.sqrt(x.shape[-1])
    bias = draft.tensor([outputs], x.dtype) if rng.random() < 0.6 else None
    return rng.choice([lambda x: functional.linear(x, weight, bias), lambda x: x @ weight.T]), x


@recipe(weight=2)
def product(draft):
    functions = [
        lambda a, b: a @ b.transpose(-1, -2),
        lambda a, b: a.transpose(-1, -2) @ b,
        lambda a, b: functional.scaled_dot_product_attention(a, b, b),
        lambda a, b: functional.scaled_dot_product_attention(a, b, b, is_causal=True),
    ]
    operands = [draft.pick(ranks=range(2, 6), real=True) for _ in range(2)]
    return draft.random.choice(functions), *operands


@recipe(weight=5)
def convolution(draft):
    x, rng = draft.pick(ranks=range(3, 6), real=True), draft.random
    rank, channels, size = x.rank - 2, x.shape[1], rng.choice([1, 1, 2, 3, 3])
    groups = rng.choice([1, 1, 2, channels])
    outputs = rng.choice([channels, groups * 3, groups * 16])
    is_transposed = rng.random() < 0.2
    shape = (channels, outputs // groups) if is_transposed else (outputs, channels // groups)
    weight = draft.tensor([*shape, *[size] * rank], x.dtype) / math.sqrt(
        channels * size**rank / groups
    )
    bias = draft.tensor([outputs], x.dtype) if rng.random() < 0.6 else None
    function = getattr(functional, f"conv{'_transpose' * is_transposed}{rank}d")
    options = {
        "stride": rng.choice([1, 1, 2]),
        "padding": rng.choice([0, size // 2]),
        "dilation": rng.choice([1, 1, 2]),
        "groups": groups,
    }
    return (lambda x: function(x, weight, bias, **options)), x


@recipe(weight=2)
def pool(draft):
    x, rng = draft.pick(ranks=range(3, 6), real=True), draft.random
    kind, size = rng.choice(["max", "avg", "adaptive_avg"]), rng.randint(1, 3)
    function = getattr(functional, f"{kind}_pool{x.rank - 2}d")
    options = {
        "stride": rng.randint(1, 2),
        "padding": rng.randint(0, size // 2),
        "ceil_mode": rng.random() < 0.3,
    }
    return (lambda x: function(x, size, **({} if kind == "adaptive_avg" else options))), x
