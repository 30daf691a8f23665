"""Changes how torch reasons about sizes while it traces, and keeps what it does not."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeAlias
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import _meta_registrations
from torch._decomp import decompositions
from torch._subclasses import FakeTensorMode, fake_impls
from torch.export import ExportedProgram, _trace
from torch.fx.experimental import _config
from torch.fx.experimental.symbolic_shapes import (
    ConstraintViolationError,
    DimConstraints,
    ShapeEnv,
    guard_or_false,
    statically_known_true,
)
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.fakes import expr_of
from rushlight.compiler.frontend.exported.fx import user_inputs
from rushlight.compiler.frontend.stand_ins.replacing import replaced_method
from rushlight.format.windows import Axis

_Size: TypeAlias = int | torch.SymInt

_DISPUTED: WeakSet[ShapeEnv] = WeakSet()
_EXPORT_GUARD_COUNTS: WeakKeyDictionary[ShapeEnv, int] = WeakKeyDictionary()


def shape_env_of(program: ExportedProgram) -> ShapeEnv | None:
    """None if no input had a dynamic size."""
    fakes = [node.meta.get("val") for node in user_inputs(program)]
    numbers = (n for fake in fakes for n in getattr(fake, "shape", [fake]))
    return next((n.node.shape_env for n in numbers if isinstance(n, torch.SymInt)), None)


@contextmanager
def exporting_sizes() -> Iterator[None]:
    """Export goes on past a guard that narrows a named Dim, since the guard may prove needless."""

    def solve(original: Callable[..., None], fake_mode: FakeTensorMode, **options: object) -> None:
        try:
            original(fake_mode=fake_mode, **options)
        except ConstraintViolationError as error:
            complaints = [line for line in str(error).splitlines() if line.startswith("  - ")]
            if not complaints or not all("satisfy the generated guard" in c for c in complaints):
                raise
            assert fake_mode.shape_env is not None
            _DISPUTED.add(fake_mode.shape_env)

    def suggest(original: Callable[..., object], *args: object) -> object:
        """Torch's search for better ranges may itself fail, on guards that hold remainders."""
        with suppress(Exception):
            return original(*args)
        return ""

    with (
        _exact_shapes(),
        replaced_method(_trace, "produce_guards_and_solve_constraints", solve),
        replaced_method(DimConstraints, "solve", suggest),
        replaced_method(DimConstraints, "prettify_results", suggest),
    ):
        yield


def was_disputed(shape_env: ShapeEnv) -> bool:
    """Whether export would have refused the declared ranges."""
    return shape_env in _DISPUTED


@contextmanager
def decomposing_sizes(program: ExportedProgram) -> Iterator[None]:
    """Only under `backed_size_oblivious` can a size be dynamic and yet 1 in the example."""
    if shape_env := shape_env_of(program):
        export_guard_count(shape_env)
    sizes = (n for x in user_inputs(program) for n in getattr(x.meta.get("val"), "shape", ()))
    is_oblivious = any(expr_of(size).is_Symbol and size.node.hint == 1 for size in sizes)
    settings = {"backed_size_oblivious": True} if is_oblivious else {}
    with _exact_shapes(), _config.patch(settings):  # type: ignore[attr-defined]
        yield


def export_guard_count(shape_env: ShapeEnv) -> int:
    """How many guards there were before the first decomposition added its own."""
    return _EXPORT_GUARD_COUNTS.setdefault(shape_env, len(shape_env.guards))


def exact_slices() -> AbstractContextManager[None]:
    """Has x[:8] take min(n, 8) elements, where torch would guard that n is on one side of 8.

    It makes every later size harder to simplify, so it is for when that guard does harm.
    """
    return replaced_method(fake_impls, "_compute_slice_index", _clamped_index)


def _clamped_index(original: Callable[..., object], size: _Size, index: _Size) -> object:
    if statically_known_true(index >= size):
        return size
    if not statically_known_true(index <= size) and guard_or_false(index >= 0):
        return torch.sym_min(index, size)
    if not statically_known_true(-index <= size) and guard_or_false(index < 0):
        return torch.sym_max(size + index, 0)
    return original(size, index)


@contextmanager
def _exact_shapes() -> Iterator[None]:
    with (
        replaced_method(fake_impls, "_view_has_unbacked_input", _is_symbolic_view),
        replaced_method(_meta_registrations, "pooling_output_shape_pad_lr", _pooled_size),
        replaced_method(decompositions, "_compute_scale", _resampling_step),
    ):
        yield


def _is_symbolic_view(original: Callable[..., bool], x: torch.Tensor, shape: object) -> bool:
    """Has a view take the shape that it is given, as torch does for sizes that depend on data.

    Otherwise it derives the shape anew, so that the 4 in view(h // 4, 4) becomes h // (h // 4).
    """
    return any(isinstance(n, torch.SymInt) for n in (*x.shape, *pytree.tree_leaves(shape)))


def _pooled_size(
    original: Callable[..., object],
    size: _Size,
    kernel: int,
    before: int,
    after: int,
    stride: int,
    dilation: int,
    rounds_up: bool,
) -> object:
    """Rounding up adds no window that would start past the input. Torch branches on that."""
    if not rounds_up or isinstance(size, int):
        return original(size, kernel, before, after, stride, dilation, rounds_up)
    return Axis(kernel, stride, dilation, before, after).positions(size, ceil_mode=True)


def _resampling_step(
    original: Callable[..., object],
    size: _Size,
    count: _Size,
    aligns_corners: bool,
    scale: object = None,
) -> object:
    """Torch branches on whether there is a second position, without which no step is taken."""
    if aligns_corners and isinstance(count, torch.SymInt):
        return (torch.sym_float(size) - 1.0) / torch.sym_max(count - 1, 1)
    return original(size, count, aligns_corners, scale)
