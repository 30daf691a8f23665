"""Inputs unlike the example, since zeros hide much and one size hides more.

Nothing says which inputs are valid. So each variation is a ladder, from bold to timid, of which
the first rung that eager accepts is taken.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from rushlight.compiler.capture import MASKED
from rushlight.compiler.flops import total_flops
from rushlight.compiler.frontend.eager.subject import Subject
from rushlight.compiler.frontend.exported.entry import Call
from rushlight.compiler.frontend.exported.resizing import resized, stretched
from rushlight.compiler.ir.graph import Method
from rushlight.compiler.ir.symbolic import bounds, to_size
from rushlight.format.program import TreeKind
from rushlight.format.sizes import evaluate, meets

_CHEAP_FLOPS = 2 * 10**8
_MORE_CALLS_WITH_STATE = 4
"""So that a short cycle comes round."""
_MASKING = 1e4
"""A float as large as this, in a tensor of two values, hides something."""

_Change = Callable[[Tensor, Generator], Tensor]


class Rung(NamedTuple):
    variation: str
    is_typical: bool
    make: Callable[[], Call]


class Ladder(NamedTuple):
    subject: Subject
    rungs: list[Rung]


class _Wish(NamedTuple):
    growth: int = 0
    """Whether sizes are to be larger, smaller or the same."""
    centre: int = 1
    """A multiple of the example's mean. Across zero, a branch on a sum goes the other way."""
    is_large: bool = False


def plan_sequels(subjects: Sequence[Subject]) -> list[Ladder]:
    """A large model can afford only a call or two of each method, at smaller sizes."""
    has_state = any(subject.states for subject in subjects)
    if sum(total_flops(subject.method) for subject in subjects) <= _CHEAP_FLOPS:
        wishes = [_Wish(), _Wish(growth=1, centre=0), _Wish(growth=-1)]
        wishes += [_Wish(centre=0)] * _MORE_CALLS_WITH_STATE * has_state
        wishes += [_Wish(centre=-1, is_large=True)]
    else:
        wishes = [_Wish(growth=-1)] * (1 + has_state)
    varied = [
        Ladder(subject, list(_rungs(subject, wish, seed)))
        for seed, wish in enumerate(wishes)
        for subject in subjects
    ]
    return varied + [
        Ladder(subject, [Rung(variation, False, call.copy)])
        for subject in subjects
        for variation, call in subject.probes.items()
    ]


def _rungs(subject: Subject, wish: _Wish, seed: int) -> Iterator[Rung]:
    redrawn = partial(_redrawn, wish=wish)
    # Each has a change for real numbers, and one for ids, masks and the like.
    changes: list[tuple[_Change, _Change]] = [
        (redrawn, _rearranged),
        (_within_range, _rearranged),
        (_within_range, _unchanged),
        (_scaled, _unchanged),
    ]
    changes[:0] = [(redrawn, partial(_rearranged, most=3))] * wish.is_large
    if wish.growth and (moved := _resized(subject, wish.growth)):
        for change in changes:
            yield Rung("other sizes and values", True, partial(_varied, moved, *change, seed))
    example = subject.example
    for change in changes:
        yield Rung("other values", not wish.is_large, partial(_varied, example, *change, seed))
    yield Rung("the example inputs again", True, example.copy)


def _varied(call: Call, real: _Change, discrete: _Change, seed: int) -> Call:
    generator = Generator().manual_seed(seed)

    def vary(x: Tensor) -> Tensor:
        if not x.numel():
            return x
        if x.is_complex():
            return torch.complex(vary(x.real), vary(x.imag))
        if not x.is_floating_point() or _is_mask(x):
            return discrete(x, generator).to(x.dtype)
        is_ordinary = x.isfinite() & (x.double() > MASKED)
        varied = real(torch.where(is_ordinary, x, 0).double(), generator).to(x.dtype)
        return torch.where(is_ordinary, varied, x)

    return call.with_leaves([vary(x) if isinstance(x, Tensor) else x for x in call.leaves])


def _is_mask(x: Tensor) -> bool:
    low, high = x.min(), x.max()
    is_pair = ((x == low) | (x == high)).all()
    return bool(is_pair and ((low == 0 and high == 1) or (low <= -_MASKING and high == 0)))


def _unchanged(x: Tensor, _: Generator) -> Tensor:
    return x


def _scaled(x: Tensor, generator: Generator) -> Tensor:
    """It keeps order, symmetry, definiteness and a bound of one."""
    return x * (0.5 + 0.4 * torch.rand((), generator=generator))


def _within_range(x: Tensor, generator: Generator) -> Tensor:
    low, high = float(x.min()), float(x.max())
    if low == high:
        low, high = (0.1, 0.9) if low == 0 else (low / 2, low)
    return low + (high - low) * torch.rand(x.shape, generator=generator, dtype=x.dtype)


def _redrawn(x: Tensor, generator: Generator, wish: _Wish) -> Tensor:
    size = float(x.square().mean().sqrt()) or 1.0
    spread = 4 * max(size, 1) if wish.is_large else size
    noise = torch.randn(x.shape, generator=generator, dtype=x.dtype)
    return wish.centre * x.mean() + spread * noise


def _rearranged(x: Tensor, generator: Generator, most: int = 1) -> Tensor:
    """Rows are shuffled, unless they are in order, as offsets and masks of padding must stay.

    A constant keeps its order too: the end of each row moves, up from zero or else towards it.
    """
    rows = torch.atleast_1d(x if x.is_floating_point() else x.long())
    first, length = rows.flatten()[0], rows.shape[-1]
    if (rows == first).all():
        starts = torch.randint(int(length > 1), length, (*rows.shape[:-1], 1), generator=generator)
        past = (torch.arange(length) + 1 - starts).clamp(min=0)
        rows = past.clamp(max=most) if first == 0 else rows - first.sign() * past.clamp(max=1)
    elif (rows[..., 1:] > rows[..., :-1]).any() and (rows[..., 1:] < rows[..., :-1]).any():
        rows = rows.gather(-1, torch.rand(rows.shape, generator=generator).argsort())
    return torch.reshape(rows, x.shape)


def _resized(subject: Subject, growth: int) -> Call | None:
    """The example, stretched to larger or smaller sizes that the method takes."""
    method = subject.method
    sizes = _other_sizes(method, growth) or _other_sizes(method, -growth)
    if sizes is None:
        return None
    leaves = subject.example.leaves
    for position, (tree, leaf) in enumerate(zip(method.arguments.leaves(), leaves, strict=False)):
        if tree.kind is TreeKind.SIZE:
            leaves[position] = evaluate(tree.size, sizes)
        elif tree.kind is TreeKind.TENSOR and isinstance(leaf, Tensor):
            shape = [evaluate(to_size(dim), sizes) for dim in method.inputs[tree.index].shape]
            # An example of another rank is left for eager or the check to refuse.
            leaves[position] = resized(leaf, shape, stretched) if leaf.ndim == len(shape) else leaf
    return subject.example.with_leaves(leaves)


def _other_sizes(method: Method, growth: int) -> dict[str, int] | None:
    """Each symbol moves in turn, as far as its bounds and the guards allow. None if none can."""
    symbols = method.body.symbols
    sizes = traced = {symbol.name: symbol.hint for symbol in symbols}
    for number, symbol in enumerate(symbols):
        low, high = bounds(symbol.dim)
        hint = symbol.hint
        # Each by its own amount, so that two sizes which were equal are no longer.
        wanted = hint + hint // 2 + 1 + number if growth > 0 else hint - hint // 3 - 1
        nearest = sorted(range(max(wanted - 32, 1), wanted + 33), key=lambda n: abs(n - wanted))
        allowed = (n for n in nearest if low <= n <= high and (n - hint) * growth > 0)
        trials = (sizes | {symbol.name: n} for n in allowed)
        sizes = next((trial for trial in trials if meets(method.guards, trial)), sizes)
    return None if sizes == traced else sizes
