"""Stops a trial short of the eager kernels that crash on arguments that they do not check."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from torch import Tensor
from torch.export import ExportedProgram

from rushlight.compiler.frontend.exported.fx import all_nodes, operator_name
from rushlight.compiler.frontend.exported.operations import Intercepting, Operation


def _are_bags(indices: Tensor, offsets: Tensor, include_last_offset: bool, **_: object) -> bool:
    has_a_bag = offsets.numel() > include_last_offset or not indices.numel()
    return has_a_bag and bool((offsets.diff() >= 0).all())


def _are_pivots(LU_data: Tensor, LU_pivots: Tensor, unpack_pivots: bool, **_: object) -> bool:
    wanted = (*LU_data.shape[:-2], min(LU_data.shape[-2:]))
    return not unpack_pivots or LU_pivots.shape == wanted


def _are_statistics(input: Tensor, **others: object) -> bool:
    tensors = (x for x in others.values() if isinstance(x, Tensor))
    return input.numel() > 0 and all(x.shape == input.shape[1:2] for x in tensors)


_PRECONDITIONS: dict[str, Callable[..., bool]] = {
    "embedding_bag": _are_bags,
    "lu_unpack": _are_pivots,
    "native_batch_norm": _are_statistics,
    "batch_norm_with_update": _are_statistics,
    "segment_reduce": lambda **_: False,  # no backend has it, so nothing is lost
}


def _precondition(target: object) -> Callable[..., bool] | None:
    name = operator_name(target)
    return next((check for part, check in _PRECONDITIONS.items() if part in name), None)


class CheckedKernels(Intercepting):
    def intercept(self, operation: Operation) -> object:
        if (check := _precondition(operation.op)) and not check(**operation.named):
            raise ValueError(f"{operation.op} is not safe on these arguments")
        return operation.run()


def checking_for(program: ExportedProgram) -> AbstractContextManager[object]:
    """A context to run the program's source in."""
    targets = {node.target for node in all_nodes(program)}
    is_needed = any(_precondition(t) and operator_name(t).startswith("aten::") for t in targets)
    return CheckedKernels() if is_needed else nullcontext()
