"""Runs eager PyTorch an operator at a time: on our random numbers, and only where it is defined."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count

import torch
from torch import Tensor
from torch._ops import HigherOrderOperator, OpOverload

from rushlight.compiler.frontend.decompositions import decomposition_table
from rushlight.compiler.frontend.exported.fx import draws_numbers
from rushlight.compiler.frontend.exported.operations import Intercepting, Operation
from rushlight.compiler.frontend.libraries.suppression import nms
from rushlight.reference import draws

aten = torch.ops.aten

_MOST_TRIPS = 1000
_FUNCTIONAL_FORMS = {
    aten.bernoulli_.float: aten.bernoulli.p,
    aten.bernoulli_.Tensor: aten.bernoulli.Tensor,
    aten.cauchy_.default: aten.cauchy.default,
    aten.exponential_.default: aten.exponential.default,
    aten.geometric_.default: aten.geometric.default,
    aten.log_normal_.default: aten.log_normal.default,
    aten.normal_.default: aten.normal_functional.default,
    aten.uniform_.default: aten.uniform.default,
}


class UndefinedError(Exception):
    """Eager would go on, but with no result that another implementation must share."""


class InfiniteCastError(UndefinedError):
    """An infinity became an integer, which a model may well do and then discard."""


class Steering(Intercepting):
    def __init__(
        self, fixes_draws: bool, *, rejects_undefined: bool = False, casts_infinity: bool = False
    ) -> None:
        super().__init__()
        self._fixes_draws, self._rejects_undefined = fixes_draws, rejects_undefined
        self._allowed = (InfiniteCastError,) if casts_infinity else ()

    def intercept(self, operation: Operation) -> object:
        op, args, kwargs = operation
        if isinstance(op, HigherOrderOperator):
            is_limited = self._rejects_undefined and op is torch.ops.higher_order.while_loop
            return op(*(self._steered(x, is_limited) if _is_body(x) else x for x in args), **kwargs)
        if self._rejects_undefined:
            with suppress(*self._allowed):
                _require_defined(operation)
        if self._fixes_draws and draws_numbers(op):
            return self._draw(operation)
        return self.apply(operation)

    def apply(self, operation: Operation) -> object:
        return operation.run()

    def _steered(self, body: Callable[..., object], is_limited: bool) -> Callable[..., object]:
        trips = count()

        def run(*args: object) -> object:
            if is_limited and next(trips) > _MOST_TRIPS:
                raise UndefinedError("a loop that may never end")
            with self:
                return body(*args)

        return run

    def _draw(self, operation: Operation) -> object:
        """Every distribution is made from rand and randn, as it is in the compiled graph."""
        op, args, kwargs = operation
        if op.overloadpacket in (aten.rand, aten.rand_like, aten.randn, aten.randn_like):
            return _fixed_like(operation.run(), is_normal="randn" in op.name())
        with self:
            if op in _FUNCTIONAL_FORMS:
                return args[0].copy_(_FUNCTIONAL_FORMS[op](**operation.named))
            if op.overloadpacket in (aten.rrelu_with_noise, aten.rrelu_with_noise_):
                result, _ = aten.rrelu_with_noise_functional(*args, **kwargs)
                return args[0].copy_(result) if op is aten.rrelu_with_noise_.default else result
            if op is aten.native_dropout.default and args[2] is not False and args[1] < 1:
                kept = aten.bernoulli.p(args[0], 1 - args[1])
                return args[0] * kept / (1 - args[1]), kept.bool()
            if decomposition := decomposition_table().get(op):
                return decomposition(*args, **kwargs)
        return operation.run()


def _is_body(argument: object) -> bool:
    return callable(argument) and not isinstance(argument, OpOverload)


def _fixed_like(drawn: Tensor, is_normal: bool) -> Tensor:
    # The compiled graph has float32 in place of bfloat16.
    dtype = torch.float32 if drawn.dtype == torch.bfloat16 else drawn.dtype
    bits = 1 - round(torch.tensor(torch.finfo(dtype).eps).log2().item())
    with draws.fixed_draws():
        numbers = draws.normal(drawn.shape) if is_normal else draws.uniform(drawn.shape, bits)
    return drawn.copy_(torch.from_numpy(numbers))


def _require_defined(operation: Operation) -> None:
    """The conditions that PyTorch documents, and does not check."""
    op, args, _ = operation
    if op.overloadpacket in (aten.searchsorted, aten.bucketize):
        bound = operation.named
        edges = bound["sorted_sequence" if "sorted_sequence" in bound else "boundaries"]
        edges = edges if bound.get("sorter") is None else edges.gather(-1, bound["sorter"])
        if (edges[..., 1:] < edges[..., :-1]).any():
            raise UndefinedError("a search among values that are not in order")
    elif op.name().startswith("aten::_embedding_bag"):
        _, indices, offsets, *_ = args
        is_last_an_end = operation.named["include_last_offset"]
        if (offsets.diff() < 0).any() or (is_last_an_end and offsets[-1] != len(indices)):
            raise UndefinedError("bags that overlap, or leave indices out")
    elif op.name() == "aten::_grouped_mm" and args[0].ndim == 2 and args[1].ndim == 3:
        ends = operation.named["offs"]
        if (ends.diff() < 0).any() or ends[-1] != len(args[0]):
            raise UndefinedError("rows that belong to no group")
    elif op.name() == "torchvision::nms":
        boxes, scores, _ = args
        is_open = (boxes[:, 2:] <= boxes[:, :2]).any() or len(scores.unique()) < len(scores)
        if is_open and not torch.equal(op(*args), nms(*args)):
            raise UndefinedError("empty boxes or equal scores, where implementations differ")
    elif op is aten.linalg_cholesky_ex.default:
        if operation.run()[1].any():
            raise UndefinedError("a matrix that is not positive definite")
    elif op is aten.polygamma.default:
        if ((args[1] <= 0) & (args[1] == args[1].round())).any():
            raise UndefinedError("a pole, where eager gives some large number")
    elif op is aten._to_copy.default and args[0].is_floating_point():
        dtype = operation.named["dtype"] or args[0].dtype
        if not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool):
            limits = torch.iinfo(dtype)
            misfits = args[0][~((args[0] > limits.min - 1.0) & (args[0] < limits.max + 1.0))]
            if misfits.numel():
                kind = InfiniteCastError if misfits.isinf().all() else UndefinedError
                raise kind("a float that the integer type cannot hold")
