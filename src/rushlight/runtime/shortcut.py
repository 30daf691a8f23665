"""The usual call, prepared once: plain arrays into one native kernel, and its arrays out."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, runtime_checkable

from rushlight.format.program import Method, TreeKind
from rushlight.reference.cancellation import Cancellation
from rushlight.reference.interpreter import Stack
from rushlight.runtime.dispatcher import Dispatcher

Direct: TypeAlias = Callable[[Sequence[object], Cancellation], object]
"""Gives None, and does nothing, unless the arguments are exactly what the kernel takes."""


@runtime_checkable
class HasDirectCall(Protocol):
    def direct(self) -> Callable[[Sequence[object], Cancellation], Stack | None] | None: ...


def prepare_shortcut(interpreter: Dispatcher, method: Method) -> Direct | None:
    """For a method of fixed shapes and no state, that takes tensors and gives one or a tuple."""
    _, region = interpreter.regions.get(method.function, (None, None))
    if interpreter.is_watched or interpreter.program.states or method.guards:
        return None
    result = method.result
    is_single = result.kind is TreeKind.TENSOR
    outputs = [result] if is_single else result.children
    sides = (
        (method.arguments.children, method.signature.inputs),
        (outputs, method.signature.outputs),
    )
    are_flat = all(
        [(tree.kind, tree.index) for tree in trees]
        == [(TreeKind.TENSOR, n) for n in range(len(specs))]
        for trees, specs in sides
    )
    if not (are_flat and isinstance(region, HasDirectCall) and (direct := region.direct())):
        return None
    if is_single:
        return lambda given, cancellation: (results := direct(given, cancellation)) and results[0]
    if result.kind is TreeKind.TUPLE:
        return lambda given, cancellation: (results := direct(given, cancellation)) and (*results,)
    return None
