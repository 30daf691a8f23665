"""Makes operands' shapes agree as the IR needs, where only a literal 1 broadcasts.

Torch also broadcasts a dynamic size that was 1 in the example. And some of its shape rules never
compare their operands, so nothing else would stop a call in which they differ.
"""

from collections.abc import Sequence
from typing import Any

import torch

from rushlight.compiler.frontend.importing import expressions, scalars
from rushlight.compiler.frontend.importing.scope import Scope
from rushlight.compiler.ir.graph import Value
from rushlight.compiler.ir.symbolic import Dim, Shape, hint, minimum, symbols_of


def broadcastable(scope: Scope, x: Any, shape: Sequence[Dim | None]) -> Any:
    """The operand, with each last axis a literal 1 or checked to equal `shape`'s. None is any."""
    if not isinstance(x, Value):
        return x
    for axis, wanted in zip(reversed(range(x.rank)), reversed(shape), strict=False):
        size = x.shape[axis]
        if wanted is not None and size not in (1, wanted):
            if was_one(scope, size) and not was_one(scope, wanted):
                x = expressions.fit(scope, x, axis, 1)
            else:
                _require_equal(scope, size, wanted)
    return x


def common_shape(scope: Scope, operands: Sequence[Value]) -> Shape:
    rank = max(x.rank for x in operands)
    shapes = [(1,) * (rank - x.rank) + x.shape for x in operands]
    return tuple(
        min(sizes, key=lambda size: (size == 1, was_one(scope, size)))
        for sizes in zip(*shapes, strict=True)
    )


def agreeing(scope: Scope, target: Any, args: list[Any], fake: Any) -> list[Any]:
    """An operator's arguments, made to agree with each other and with its result."""
    name = target._schema.name.removeprefix("aten::")

    def result() -> Shape:
        return expressions.shape_of(scope, fake)

    if name == "lu_unpack" and args[3]:
        *batch, rows, columns = args[0].shape
        for size, wanted in zip(args[1].shape, (*batch, minimum(rows, columns)), strict=False):
            _require_equal(scope, size, wanted)
    if not isinstance(fake, torch.Tensor):
        return args
    if torch.Tag.pointwise in target.tags:
        return [broadcastable(scope, x, result()) for x in args]
    if name in ("matmul", "bmm") and min(x.rank for x in args) >= 2:
        return [broadcastable(scope, x, (*result()[:-2], None, None)) for x in args]
    if name in ("addmm", "baddbmm"):
        return [broadcastable(scope, args[0], result()), *args[1:]]
    if name == "linear":
        return [*args[:2], broadcastable(scope, args[2], result())]
    if name == "scaled_dot_product_attention":
        return _attention_arguments(scope, result(), *args)
    if name in ("slice_scatter", "select_scatter"):
        source, axis = args[1], args[2] % args[0].rank
        others = [size for k, size in enumerate(args[0].shape) if k != axis]
        given = [s for k, s in enumerate(source.shape) if k != axis or name == "select_scatter"]
        for size, wanted in zip(given, others, strict=True):
            _require_equal(scope, size, wanted)
    return args


def _attention_arguments(
    scope: Scope, result: Shape, query: Value, key: Value, value: Value, mask: Any, *options: Any
) -> list[Any]:
    _require_equal(scope, value.shape[-2], key.shape[-2])
    shares_heads = options[-1]
    leading = (*result[:-3], None) if shares_heads else result[:-2]
    return [
        broadcastable(scope, query, (*result[:-2], None, None)),
        *(broadcastable(scope, x, (*leading, None, None)) for x in (key, value)),
        broadcastable(scope, mask, (*result[:-1], key.shape[-2])),
        *options,
    ]


def was_one(scope: Scope, size: Dim) -> bool:
    return symbols_of(size) <= scope.context.input_symbols and hint(size) == 1


def _require_equal(scope: Scope, size: Dim, wanted: Dim) -> None:
    is_same = scalars.compare("eq", size, wanted)
    scalars.require(scope, is_same, f"the size {size} must equal {wanted}")
