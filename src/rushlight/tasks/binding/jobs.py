"""Calls of the core's tasks. They run the model through `Model`, so that every engine serves."""

import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from rushlight.errors import ExecutionError, InputError
from rushlight.reference.cancellation import NEVER
from rushlight.runtime.binding.failures import STATUSES, error_for, note_cause, note_failure
from rushlight.runtime.c_tensors import Tensors, view_of
from rushlight.runtime.engines.base import Engine
from rushlight.runtime.library import ffi, open_core, text_of
from rushlight.runtime.locks import ForkSafeLock
from rushlight.runtime.model import Model
from rushlight.tasks.binding.hosted import HostedText
from rushlight.tasks.binding.ports import run_ports
from rushlight.tasks.binding.values import Value, from_value
from rushlight.tasks.options import OptionError

_BAD_ARGUMENT, _BAD_INPUT, _FAILED = (
    STATUSES["BAD_ARGUMENT"],
    STATUSES["BAD_INPUT"],
    STATUSES["FAILED_CHECK"],
)
_STATUS_OF_ERROR = {InputError: _BAD_INPUT, ExecutionError: _FAILED}
"""A task sees these as it would from C, so that it can put them in its own words."""
_sessions: weakref.WeakKeyDictionary[Engine, "Session"] = weakref.WeakKeyDictionary()


class Session:
    """What the core has read of a model's assets, or of assets alone."""

    def __init__(self, assets: Mapping[str, bytes], engine: Engine | None = None) -> None:
        model = engine and engine.description
        self.assets, self.hosted = assets, HostedText(assets)
        self.turn: AbstractContextManager[object] = nullcontext()
        if engine and engine.program.states:
            self.turn = ForkSafeLock()
        made = open_core().rl_open_session(model.pointer if model else ffi.NULL, _SERVICES)
        self.pointer = _owned(made, open_core().rl_close_session, model)

    @staticmethod
    def of(model: Model) -> "Session":
        engine = model.engine
        if engine not in _sessions:
            _sessions.setdefault(engine, Session(engine.program.assets, engine))
        return _sessions[engine]


class Job:
    """What the core gives it lasts as long as it does. `answers` serve the core's `ask_host`."""

    def __init__(self, subject: Model | Session, **answers: Callable[..., object]) -> None:
        self._context = context = _Context(subject, answers)
        handle = ffi.new_handle(context)
        context.job = made = open_core().rl_begin_job(context.session.pointer, handle)
        self._pointer = _owned(made, open_core().rl_end_job, (context.session.pointer, handle))

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Of a function that takes a job first. It raises any failure, and may then go on."""
        with self._context.session.turn:
            result = function(self._pointer, *arguments)
        message = ffi.new("char **")
        if status := open_core().rl_take_failure(self._pointer, message):
            if self._context.model:
                self._context.cancellation = self._context.model.cancellation
            raise _error_for(status, text_of(message[0]))
        return result

    def warnings(self) -> list[str]:
        return list(from_value(self.call(open_core().rl_warnings_of)))


class _Context:
    def __init__(
        self, subject: Model | Session, answers: Mapping[str, Callable[..., object]]
    ) -> None:
        self.model = model = subject if isinstance(subject, Model) else None
        self.session = Session.of(subject) if isinstance(subject, Model) else subject
        self.cancellation = model.cancellation if model else NEVER
        self.answers = answers
        self.job: Any = None
        self.last_outputs: object = None
        self.last_answer: Value | None = None


def _error_for(status: int, message: str) -> BaseException:
    """A frame that named the error which it raised would be a cycle, and keep the file open."""
    error = error_for(status, message)
    return OptionError(str(error)) if status == _BAD_ARGUMENT else error


def _owned(pointer: Any, release: Callable[[Any], None], needed: object) -> Any:
    """What it needs outlives it, even in a cycle of garbage."""
    if not pointer:
        raise ExecutionError("The model ran out of memory. Load it with a larger max_memory.")
    return ffi.gc(pointer, lambda own, _needed=needed: release(own))


def _read_asset(handle: Any, name: Any, buffer: Any) -> int:
    asset = ffi.from_handle(handle).session.assets.get(text_of(name))
    if asset is not None and buffer:
        ffi.memmove(buffer, asset, len(asset))
    return -1 if asset is None else len(asset)


def _run(handle: Any, method: Any, inputs: Any, outputs: Any) -> int:
    context = ffi.from_handle(handle)
    context.cancellation.check()
    given = (view_of(inputs[n]) for n in range(method.input_count))
    try:
        arrays = run_ports(context.model, text_of(method.name), given)
    except (InputError, ExecutionError) as error:
        if (status := _STATUS_OF_ERROR.get(type(error))) is None:
            raise
        note_cause(error)
        open_core().rl_fail_job(context.job, status, str(error).encode(errors="replace"))
        return int(status)
    context.last_outputs = arrays, (tensors := Tensors.over(arrays))
    outputs[0 : method.output_count] = tensors.each
    return 0


def _reset(handle: Any) -> int:
    ffi.from_handle(handle).model.reset()
    return 0


def _revision(handle: Any) -> int:
    return int(ffi.from_handle(handle).model.revision)


def _must_stop(handle: Any) -> int:
    ffi.from_handle(handle).cancellation.check()
    return 0


def _ask(handle: Any, question: Any, arguments: Any) -> Any:
    context, name = ffi.from_handle(handle), text_of(question)
    answer = context.answers.get(name) or getattr(context.session.hosted, name)
    context.last_answer = Value(answer(*from_value(arguments)))
    return context.last_answer.pointer


_TYPES = {name: field.type for name, field in ffi.typeof("rl_services").fields}
_CALLBACKS = {
    name: ffi.callback(_TYPES[name], function, error=failure, onerror=note_failure)
    for name, function, failure in (
        ("read_asset", _read_asset, -2),
        ("run", _run, _FAILED),
        ("reset", _reset, _FAILED),
        ("revision", _revision, -2),
        ("must_stop", _must_stop, 1),
        ("ask", _ask, ffi.NULL),
    )
}
_SERVICES = ffi.new("rl_services *", _CALLBACKS)
