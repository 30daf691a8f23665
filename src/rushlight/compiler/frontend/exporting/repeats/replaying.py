"""Runs a layer's Python code with nothing traced, and holds its calls to a recording."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.operations import Intercepting, Operation
from rushlight.compiler.frontend.exporting.repeats.forms import IndescribableError
from rushlight.compiler.frontend.exporting.repeats.marks import REPEAT, RepeatError
from rushlight.compiler.frontend.exporting.repeats.recording import Numbering, Recording, are_apart


class _Untraced(Tensor):
    """What a call gives in a replay. No node makes it, so it cannot be used afterwards."""

    fail: Callable[[], NoReturn]
    device = torch.device("cpu")  # a fake tensor answers this itself, so no recording has it

    @classmethod
    def __torch_dispatch__(cls, *details: object) -> NoReturn:
        next(x for x in pytree.tree_leaves(details) if isinstance(x, cls)).fail()

    __torch_function__ = __torch_dispatch__


class _Unrecorded(Intercepting):
    """Only an operator that no recording saw, such as an extension's, gets as far as this."""

    def __init__(self, fail: Callable[[], NoReturn]) -> None:
        super().__init__()
        self._fail = fail

    def intercept(self, operation: Operation) -> object:
        return operation.run() if operation.op is torch.ops.prim.device.default else self._fail()


class Replay(torch.overrides.TorchFunctionMode):
    def __init__(self, first: Recording, disprove: Callable[[], None]) -> None:
        """The model may catch an error, so a difference is also told to `disprove`."""
        super().__init__()
        self._first, self._disprove = first, disprove
        self._steps, self._seen = iter(first.steps), Numbering()

    def follow(self, call: Callable[[], object]) -> object:
        with self, _Unrecorded(self._fail):
            returned = call()
        first, seen = self._first, self._seen
        if next(self._steps, None) or seen.of_returned(returned) != first.returned:
            self._fail()
        written = [seen.tensors[number] for number in first.written]
        if not are_apart(written, seen.outers):
            self._fail()
        made = iter(REPEAT(first.changed(first.seen), seen.outers, first.number))
        results = {id(seen.tensors[number]): next(made) for number in first.results}
        for outer, value in zip(written, made, strict=True):
            outer.copy_(value)
        return pytree.tree_map_only(Tensor, lambda x: results.get(id(x), x), returned)

    def __torch_function__(
        self,
        func: object,
        types: object,
        args: Sequence[object] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        try:
            arguments = self._seen.of_call(args, kwargs or {})
        except IndescribableError:
            self._fail()
        step = next(self._steps, None)
        if step is None or (func, arguments) != step[:2]:
            self._fail()
        if isinstance(step.result, torch.Size):  # which the mapping would make a plain tuple
            return step.result
        return pytree.tree_map_only(Tensor, self._counterpart, step.result)

    def _counterpart(self, theirs: Tensor) -> Tensor:
        number = self._first.seen.numbers[id(theirs)]
        if number == len(self._seen.tensors):
            with torch._C.DisableTorchFunction():
                ours = Tensor._make_wrapper_subclass(_Untraced, ())
            ours.fail = self._fail
            self._seen.of_result(ours)
        return self._seen.tensors[number]

    def _fail(self) -> NoReturn:
        self._disprove()
        raise RepeatError
