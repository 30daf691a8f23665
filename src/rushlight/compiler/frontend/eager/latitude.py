"""Eager PyTorch, taking the liberties that any right implementation may take.

It rounds otherwise, chooses another of equal values, and gives an eigenvector the other sign. What
these do to a result is what they can explain of a difference from eager.
"""

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.decompositions.ordering import mode
from rushlight.compiler.frontend.decompositions.registry import Decompositions
from rushlight.compiler.frontend.eager.steering import Steering, aten
from rushlight.compiler.frontend.exported.operations import Operation
from rushlight.compiler.frontend.exported.tensors import is_inexact
from rushlight.format.dtypes import Array
from rushlight.reference.draws import mixed

# How far a value may move, in steps of its type. Sums are taken in another order, and Winograd's
# convolution loses more. Types of 16 bits are summed in 32.
_POINTWISE_STEPS, _SUM_STEPS, _CONVOLUTION_STEPS, _NARROW_STEPS = 4, 32, 256, 1.5
_LEAST_NORMAL = torch.finfo(torch.float32).tiny

# These move, choose or make values, and round none.
_EXACT = frozenset(
    """
    _local_scalar_dense _unique2 _unsafe_index _unsafe_view abs adaptive_max_pool2d
    adaptive_max_pool3d amax amin aminmax argmax argmin bucketize cat ceil clamp clamp_max clamp_min
    clone constant_pad_nd copy copysign cummax cummin embedding empty empty_like eye fill flip floor
    full full_like gather hardtanh index index_copy index_fill index_put index_select isin kthvalue
    masked_fill masked_scatter masked_select max max_pool2d_with_indices max_pool3d_with_indices
    maximum median min minimum mode nan_to_num nanmedian neg new_empty new_full new_ones new_zeros
    nonzero ones ones_like relu repeat roll round scalar_tensor scatter searchsorted select_scatter
    sgn sign slice_scatter sort stack topk tril triu trunc unique_consecutive unique_dim
    unsafe_split where zero zeros zeros_like
    """.split()
)


def _is_exact(operation: Operation) -> bool:
    op, args, _ = operation
    if op is aten._to_copy.default:
        dtype = operation.named["dtype"] or args[0].dtype
        return bool(torch.promote_types(args[0].dtype, dtype) == dtype)
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    return op.namespace == "aten" and (is_view or op._opname.removesuffix("_") in _EXACT)


class Latitude(Steering):
    """Seed 0 only breaks ties as Rushlight does, in favour of the first."""

    def __init__(self, seed: int, fixes_draws: bool) -> None:
        super().__init__(fixes_draws)
        self._seed, self._random = seed, np.random.default_rng(seed)

    def apply(self, operation: Operation) -> object:
        op, args, kwargs = operation
        if op is aten.topk.default:
            return _first_of_equals(*operation.named.values())
        if op in (aten.sort.default, aten.sort.stable):
            return aten.sort.stable(**operation.named | {"stable": True})
        if op in _CHOOSERS:
            values, indices = operation.run()
            ours, our_indices = pytree.tree_leaves(_CHOOSERS[op](*args, **kwargs))
            return values, torch.where(ours == values, our_indices, indices)
        if op.name().startswith(("aten::empty", "aten::new_empty")):
            return operation.run().zero_()
        if not self._seed or _is_exact(operation):
            return operation.run()
        if torch.Tag.pointwise in op.tags or op is aten._to_copy.default:
            return self._apply_pointwise(operation)
        return self._apply_to_moved(operation)

    def _apply_pointwise(self, operation: Operation) -> object:
        """The error is a function of the operands, so that what was equal stays equal."""
        key = self._random.integers(1 << 63, size=1, dtype=np.uint64)
        for operand in filter(torch.is_tensor, operation.operands):
            real = operand.real if operand.is_complex() else operand
            key = mixed(key + real.double().numpy(force=True).view(np.uint64))
        result = operation.run()
        if is_inexact(result):
            shares = np.broadcast_to(key / 2.0**63 - 1, result.shape or (1,)).reshape(result.shape)
            result.copy_(_moved(result, shares, _POINTWISE_STEPS))
        return result

    def _apply_to_moved(self, operation: Operation) -> object:
        """Moving the terms of a sum shows how much of it cancels."""
        op, args, kwargs = operation
        steps = _CONVOLUTION_STEPS if op is aten.convolution.default else _SUM_STEPS

        def move(x: Tensor) -> Tensor:
            return _moved(x, self._random.random(x.shape, np.float32) * 2 - 1, steps)

        if not op._schema.is_mutable:
            # Batch norm writes to its statistics without saying so, and a weight is only a factor.
            count = 1 if "batch_norm" in op.name() or op is aten.convolution.default else len(args)
            args = [move(x) if n < count and is_inexact(x) else x for n, x in enumerate(args)]
        result = op(*args, **kwargs)
        for tensor in filter(is_inexact, pytree.tree_leaves(result)):
            tensor.copy_(move(tensor))
        if op in (aten._linalg_eigh.default, aten._linalg_svd.default):
            self._flip_vectors(*((result[1], None) if len(result) == 2 else result[::2]))
        return result

    def _flip_vectors(self, columns: Tensor, rows: Tensor | None) -> None:
        if columns.ndim >= 2:
            count = max(columns.shape[-1], 0 if rows is None else rows.shape[-2])
            signs = torch.from_numpy(self._random.choice([-1, 1], (*columns.shape[:-2], count)))
            columns *= signs[..., None, : columns.shape[-1]]
            if rows is not None:
                rows *= signs[..., : rows.shape[-2], None]


def _first_of_equals(x: Tensor, k: int, dim: int, largest: bool, _: bool) -> tuple[Tensor, ...]:
    ranked = x.sort(dim=dim, descending=largest, stable=True)
    return tuple(part.narrow(dim, 0, k).contiguous() if x.ndim else part for part in ranked)


def _kth_of_equals(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    ranked = x.sort(dim=dim, stable=True)
    chosen = (part.narrow(dim, k - 1, 1) if x.ndim else part for part in ranked)
    return tuple(part if keepdim else part.squeeze(dim) for part in chosen)


_CHOOSERS: Decompositions = {aten.kthvalue.default: _kth_of_equals, aten.mode.default: mode}
"""Eager may give the index of any equal value. These give ours."""


def _moved(x: Tensor, shares: Array, steps: float) -> Tensor:
    """Each element moves by its share, from -1 to 1, of that many steps. None overflows."""
    limits = torch.finfo(x.dtype)
    reach = limits.eps * (_NARROW_STEPS if limits.bits == 16 else steps)
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    moved = (wide * torch.as_tensor(shares * reach)).add_(wide)
    # Tensors may be large, so a reduction rules out each rare case before a mask is made.
    may_underflow = x.numel() and not x.is_complex() and not wide.abs().min() >= _LEAST_NORMAL
    if may_underflow and ((is_tiny := wide.abs() < _LEAST_NORMAL) & (wide != 0)).any():
        # What underflows keeps few of its bits, or none.
        moved = torch.where(is_tiny, torch.tensor(shares).clamp(min=0) * _LEAST_NORMAL, moved)
    moved = moved.to(x.dtype)
    return moved if moved.sum().isfinite() else torch.where(moved.isfinite(), moved, x)
