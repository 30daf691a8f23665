"""Indexing operators, in terms of gather, scatter and nonzero."""

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from rushlight.compiler.frontend.decompositions.idioms import (
    aten,
    dense,
    indexed,
    require,
    segment_numbers,
    size_from,
)
from rushlight.compiler.frontend.decompositions.registry import decomposes

_BAG_MEAN, _BAG_MAX = 1, 2


def _put_slices(x: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    rows, source = torch.atleast_1d(x, source)
    # index_put would count a negative index from the end, where these operators refuse it.
    checked = torch.arange(rows.shape[dim]).index_select(0, index.flatten())
    indices = [*[None] * (dim % rows.dim()), checked]
    result: Tensor = aten.index_put(rows, indices, source, accumulate)
    return result if x.dim() else result.squeeze(0)


@decomposes("index_copy")
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _put_slices(x, dim, index, source, accumulate=False)


@decomposes("index_add")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    scaled = source if alpha == 1 else (source * alpha).to(x.dtype)
    return _put_slices(x, dim, index, scaled, accumulate=True)


@decomposes("index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    rows, source = torch.atleast_1d(x, source)
    shape = [1] * source.dim()
    shape[dim] = source.shape[dim]
    spread = index.long().reshape(shape).expand(source.shape)
    result: Tensor = rows.scatter_reduce(dim, spread, source, reduce, include_self=include_self)
    return result if x.dim() else result.squeeze(0)


@decomposes("scatter.reduce", "scatter.value_reduce")
def scatter_combining(
    x: Tensor, dim: int, index: Tensor, source: Tensor | float, *, reduce: str
) -> Tensor:
    if not isinstance(source, Tensor):
        source = x.new_full(index.shape, source)
    return x.scatter_reduce(dim, index, source, "sum" if reduce == "add" else "prod")


@decomposes("take")
def take(x: Tensor, index: Tensor) -> Tensor:
    return dense(indexed(x.flatten(), [index]))


@decomposes("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape)


@decomposes("diagonal_scatter")
def diagonal_scatter(
    x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    steps = torch.arange(source.shape[-1])
    indices = [*[None] * (x.dim() - 2), steps + max(-offset, 0), steps + max(offset, 0)]
    result: Tensor = aten.index_put(x.movedim((dim1, dim2), (-2, -1)), indices, source.to(x.dtype))
    return result.movedim((-2, -1), (dim1, dim2))


@decomposes("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    # A spare first element gives the unmasked places something to read, even in an empty source.
    padded = torch.constant_pad_nd(source.flatten(), [1, 0])
    taken = padded.index_select(0, mask.flatten().cumsum(0)).view(x.shape)
    return dense(torch.where(mask, taken, x))


@decomposes("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    spread: Tensor
    spread, mask = torch.broadcast_tensors(x, mask)
    if statically_known_true(spread.numel() > x.numel()):
        raise ValueError(
            "torch.export wrongly assumes that masked_select gives no more elements than its "
            "input has. Expand the input to the mask's shape first."
        )
    return spread.flatten().index_select(0, mask.flatten().nonzero().select(1, 0))


@decomposes("nonzero_static")
def nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    if x.dim() == 0:
        return torch.zeros(size, 0, dtype=torch.int64)
    # The k-th nonzero element comes after all the places whose running count is k or less.
    places = segment_numbers((x.flatten() != 0).cumsum(0).clamp(max=size), size)
    coordinates, rest = [], places
    for extent in reversed(x.shape):
        coordinates.append(rest % torch.sym_max(extent, 1))
        rest = rest // torch.sym_max(extent, 1)
    found = (places < x.numel()).unsqueeze(1)
    return torch.where(found, torch.stack(coordinates[::-1], 1), fill_value)


@decomposes("repeat_interleave.Tensor")
def repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    require((repeats >= 0).all(), "repeat_interleave was given a negative count")
    if output_size is None:
        output_size = size_from(repeats.sum())
    else:
        message = "repeat_interleave's counts do not add up to its output_size"
        require(repeats.sum() == output_size, message)
    return segment_numbers(repeats.cumsum(0), output_size).to(repeats.dtype)


@decomposes("bincount")
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    x = x.long()
    length = size_from(torch.constant_pad_nd(x + 1, [0, 1], minlength).amax())
    if weights is None:
        weights = torch.ones_like(x)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    return weights.new_zeros(length).scatter_add(0, x, weights)


@decomposes("histc")
def histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values = x.flatten()
    low, high = x.new_full((), min), x.new_full((), max)
    if min == max and x.numel() != 0:
        low, high = values.amin(), values.amax()
    low, high = torch.where(low == high, low - 1, low), torch.where(low == high, high + 1, high)
    inside = (values >= low) & (values <= high)
    bin_number = torch.where(inside, (values - low) * bins / (high - low), 0).long()
    counts = torch.zeros(bins, dtype=torch.int64)
    return counts.scatter_add(0, bin_number.clamp(0, bins - 1), inside.long()).to(x.dtype)


@decomposes("embedding_renorm")
def embedding_renorm(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    rows = weight[indices.flatten()]
    norms = torch.linalg.vector_norm(rows, norm_type, 1, keepdim=True)
    shrunk = torch.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return weight.index_put((indices.flatten(),), shrunk)


@decomposes("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The last three results serve only the backward pass."""
    count = offsets.shape[0] - include_last_offset
    rows = aten.embedding(weight, indices)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.unsqueeze(1)
    # Padding goes to a spare bag at the end.
    bags = segment_numbers(offsets, indices.shape[0]) - 1
    bags = torch.where(indices == padding_idx, count, bags)
    reduce = {_BAG_MEAN: "mean", _BAG_MAX: "amax"}.get(mode, "sum")
    pooled = rows.new_zeros(count + 1, weight.shape[1]).scatter_reduce(
        0, bags.unsqueeze(1).expand(rows.shape), rows, reduce, include_self=False
    )
    sizes = bags.new_zeros(count + 1).scatter_add(0, bags, torch.ones_like(bags))
    sizes = sizes.narrow(0, 0, count).to(offsets.dtype)
    return pooled.narrow(0, 0, count), bags.to(offsets.dtype), sizes, torch.zeros_like(sizes)
