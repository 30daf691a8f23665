"""Traces one layer of each kind, since tracing an operator costs far more than copying its node.

Every layer's Python code still runs. In a later layer of a kind, each call to torch is only held
to the first layer's, symbolic sizes included, and one node stands for them all. It becomes a copy
of the first layer's nodes once those are decomposed. At any difference the kind is traced in full.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial, wraps

import torch
from torch.export import ExportedProgram

from rushlight.compiler.frontend.exporting.repeats.forms import outline_of
from rushlight.compiler.frontend.exporting.repeats.kinds import likely_repeats
from rushlight.compiler.frontend.exporting.repeats.marks import RepeatError
from rushlight.compiler.frontend.exporting.repeats.recording import Recording
from rushlight.compiler.frontend.exporting.repeats.replaying import Replay
from rushlight.compiler.frontend.stand_ins.replacing import ReplacedOperators, replaced_attributes

_is_wanted = ContextVar("repeats", default=True)


@contextmanager
def tracing_every_layer() -> Iterator[None]:
    token = _is_wanted.set(False)
    try:
        yield
    finally:
        _is_wanted.reset(token)


def _calls_are_rewritten() -> bool:
    """A mode of the model's own may make different things of calls that look alike."""
    modes: list[object] = torch.overrides._get_current_function_mode_stack()
    others = (mode for mode in modes if not isinstance(mode, ReplacedOperators))
    return any(not type(mode).__module__.startswith("torch.") for mode in others)


class Repeats:
    def __init__(self, module: torch.nn.Module) -> None:
        self._kinds = likely_repeats(module) if _is_wanted.get() else {}
        self._firsts: list[tuple[Hashable, object, Recording]] = []
        """Each with its kind, and the outline of its arguments."""
        self._disproved: set[Hashable] = set()
        self._is_in_layer = False

    def trace(self, export: Callable[[], ExportedProgram]) -> ExportedProgram:
        """After a RepeatError it is to be called again, and then takes less for granted."""
        self._firsts, self._disproved = [], set()
        try:
            with ExitStack() as stack:
                for layer, kind in self._kinds.items():
                    forward = wraps(layer.forward)(partial(self._call, kind, layer.forward))
                    stack.enter_context(replaced_attributes(layer, forward=forward))
                program = export()
        except Exception:
            if not self._firsts:
                raise
            # If the fault is the model's own, a plain trace will say so best.
            self._disproved = self._disproved or set(self._kinds.values())
        if not self._disproved:
            return program
        self._kinds = {x: kind for x, kind in self._kinds.items() if kind not in self._disproved}
        raise RepeatError

    def _call(
        self, kind: Hashable, forward: Callable[..., object], /, *args: object, **kwargs: object
    ) -> object:
        if torch.compiler.is_dynamo_compiling() or self._is_in_layer or _calls_are_rewritten():
            return forward(*args, **kwargs)
        key, call = (kind, outline_of((args, kwargs))), partial(forward, *args, **kwargs)
        first = next((each[2] for each in self._firsts if each[:2] == key), None)
        self._is_in_layer = True
        try:
            if first is None:
                self._firsts.append((*key, first := Recording(len(self._firsts))))
                return first.record(call)
            if not first.is_repeatable:
                return call()
            return Replay(first, partial(self._disproved.add, kind)).follow(call)
        finally:
            self._is_in_layer = False
