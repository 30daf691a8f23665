"""Makes operands' shapes agree as the IR needs, where only a literal 1 broadcasts.

Torch also broadcasts a dynamic size that was 1 in the example. And some of its shape rules never
compare their operands, so nothing else would stop a call in which they differ.
"""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch._ops import OpOverload

from rushlight.compiler.frontend.importing import expressions, scalars
from rushlight.compiler.frontend.importing.scope import Scope
from rushlight.compiler.ir.graph import Argument, Value
from rushlight.compiler.ir.symbolic import Dim, Shape, hint, minimum, symbols_of

_Operand = TypeVar("_Operand")


def broadcastable(scope: Scope, x: _Operand, shape: Sequence[Dim | None]) -> _Operand | Value:
    """The operand, with each last axis a literal 1 or checked to equal `shape`'s. None is any."""
    if not isinstance(x, Value):
        return x
    fitted: Value = x
    for axis, wanted in zip(reversed(range(x.rank)), reversed(shape), strict=False):
        size = x.shape[axis]
        if wanted is not None and size not in (1, wanted):
            if was_one(scope, size) and not was_one(scope, wanted):
                fitted = expressions.fit(scope, fitted, axis, 1)
            else:
                scalars.require_equal(scope, size, wanted)
    return fitted


def common_shape(scope: Scope, operands: Sequence[Value]) -> Shape:
    rank = max(x.rank for x in operands)
    shapes = [(1,) * (rank - x.rank) + x.shape for x in operands]
    return tuple(
        min(sizes, key=lambda size: (size == 1, was_one(scope, size)))
        for sizes in zip(*shapes, strict=True)
    )


def agreeing(scope: Scope, op: OpOverload, args: list[Argument], fake: object) -> list[Argument]:
    """An operator's arguments, made to agree with each other and with its result."""

    def fitted(x: Argument, *last_sizes: Dim | None) -> Argument:
        """To the result's shape, with other sizes for its last axes."""
        assert isinstance(fake, torch.Tensor)
        shape = expressions.shape_of(scope, fake)
        return broadcastable(scope, x, (*shape[: -len(last_sizes) or None], *last_sizes))

    if torch.Tag.pointwise in op.tags and isinstance(fake, torch.Tensor):
        return [fitted(x) for x in args]
    match op._schema.name.removeprefix("aten::"), args:
        case "matmul" | "bmm", [Value() as a, Value() as b] if min(a.rank, b.rank) >= 2:
            return [fitted(a, None, None), fitted(b, None, None)]
        case "addmm" | "baddbmm", [bias, *others]:
            return [fitted(bias), *others]
        case "linear", [*others, bias]:
            return [*others, fitted(bias)]
        case "scaled_dot_product_attention", [query, Value() as key, Value() as value, mask, *rest]:
            scalars.require_equal(scope, value.shape[-2], key.shape[-2])
            shares_heads = rest[-1]
            free = [None] * (3 if shares_heads else 2)
            tensors = [fitted(query, None, None), fitted(key, *free), fitted(value, *free)]
            return [*tensors, fitted(mask, key.shape[-2]), *rest]
        case "lu_unpack", [Value() as factors, Value() as pivots, _, unpacks] if unpacks:
            *batch, rows, columns = factors.shape
            _require_shape(scope, pivots.shape, (*batch, minimum(rows, columns)))
        case "slice_scatter", [Value() as x, Value() as source, int(axis), *_]:
            _require_shape(scope, _without(source.shape, axis), _without(x.shape, axis))
        case "select_scatter", [Value() as x, Value() as source, int(axis), _]:
            _require_shape(scope, source.shape, _without(x.shape, axis))
    return args


def was_one(scope: Scope, size: Dim) -> bool:
    return symbols_of(size) <= scope.context.input_symbols and hint(size) == 1


def _without(shape: Shape, axis: int) -> Shape:
    return tuple(size for k, size in enumerate(shape) if k != axis % len(shape))


def _require_shape(scope: Scope, shape: Shape, wanted: Shape) -> None:
    for size, other in zip(shape, wanted, strict=False):
        scalars.require_equal(scope, size, other)
