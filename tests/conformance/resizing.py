"""A sample's tensors at other sizes: larger, smaller, 1 and 0."""

import random
from itertools import chain

import torch

_MOST_SINGLE_AXES = 4
_MOST_ELEMENTS = 4096


def other_shapes(shapes, seed):
    """Axes move all at once, in groups that are equal and so may have to be, and one at a time."""
    axes = [(tensor, axis) for tensor, shape in enumerate(shapes) for axis in range(len(shape))]
    equals = {}
    for tensor, axis in axes:
        equals.setdefault(shapes[tensor][axis], []).append((tensor, axis))
    singles = random.Random(seed).sample(axes, min(len(axes), _MOST_SINGLE_AXES))
    longer_than_one = [(tensor, axis) for tensor, axis in axes if shapes[tensor][axis] > 1]
    groups = [axes, longer_than_one, *equals.values(), *([axis] for axis in singles)]
    moves = (
        lambda n: n + 1,
        lambda n: 2 * n + 14,
        lambda n: max(n - 1, 0),
        lambda n: 1,
        lambda n: 0,
    )
    found = dict.fromkeys(
        tuple(
            tuple(move(n) if (tensor, axis) in group else n for axis, n in enumerate(shape))
            for tensor, shape in enumerate(shapes)
        )
        for group in groups
        for move in moves
    )
    return [each for each in found if each != tuple(shapes) and _is_small(each, shapes)]


def _is_small(shapes, originals):
    sizes = zip(map(torch.Size, shapes), map(torch.Size, originals), strict=True)
    return all(new.numel() <= max(old.numel(), _MOST_ELEMENTS) for new, old in sizes)


def passes_an_edge(shapes, originals):
    """Whether a tensor is empty, or some axis moves from or to a size of 0 or 1."""
    moves = zip(chain(*originals), chain(*shapes), strict=True)
    return any(not new or (new != old and min(new, old) < 2) for old, new in moves)


def resized(tensor, shape):
    """Keeps the elements that fit. New ones are like them, but floats are new, so as not to tie."""
    if tensor.shape == shape:
        return tensor
    generator = torch.Generator().manual_seed(0)
    if tensor.is_floating_point():
        finite = tensor[tensor.isfinite()]
        low, high = (finite.min(), finite.max()) if finite.numel() > 1 else (0.1, 0.9)
        shares = torch.rand(shape, generator=generator, dtype=torch.float64)
        result = (low + (high - low) * shares).to(tensor.dtype)
    elif tensor.numel():
        result = tensor.flatten()[torch.randint(tensor.numel(), shape, generator=generator)]
    else:
        result = tensor.new_zeros(shape)
    kept = tuple(slice(min(pair)) for pair in zip(shape, tensor.shape, strict=True))
    result[kept] = tensor[kept]
    return result
