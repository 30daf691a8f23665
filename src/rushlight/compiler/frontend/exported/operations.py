"""Meets the operators of eager PyTorch one at a time, as they run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch._ops import OpOverload
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from rushlight.compiler.frontend.exported.fx import Arguments, bind_schema


class Operation(NamedTuple):
    op: OpOverload
    """Or a branch or a loop, which has no schema."""
    args: Sequence[Any]
    kwargs: Mapping[str, object]

    @property
    def named(self) -> Arguments:
        return bind_schema(*self)

    @property
    def operands(self) -> list[object]:
        return pytree.tree_leaves((self.args, self.kwargs))

    def run(self) -> Any:
        return self.op(*self.args, **self.kwargs)


class Intercepting(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)  # mypy excuses torch's untyped calls only by name

    def intercept(self, operation: Operation) -> object:
        raise NotImplementedError

    def __torch_dispatch__(
        self,
        op: OpOverload,
        _: object,
        args: Sequence[object] = (),
        kwargs: Arguments | None = None,
    ) -> object:
        return self.intercept(Operation(op, args, kwargs or {}))
