"""The core's statuses as exceptions, and exceptions on their way through the core."""

import threading

from rushlight import errors
from rushlight.runtime.library import ffi

_ERRORS: dict[str, type[errors.RushlightError]] = {
    "BAD_ARGUMENT": errors.InputError,
    "BAD_INPUT": errors.InputError,
    "CANNOT_READ": errors.FileError,
    "DAMAGED_WEIGHTS": errors.FileError,
    "TOO_NEW": errors.FileError,
    "NEEDS_RESET": errors.StateError,
    "CANCELLED": errors.CancelledError,
    "CANNOT_BIND": errors.BackendError,
}
STATUSES: dict[str, int] = {
    name.removeprefix("RUSHLIGHT_"): number
    for name, number in ffi.typeof("rushlight_status").relements.items()
}
_ERROR_OF = {STATUSES[name]: kind for name, kind in _ERRORS.items()}
_this_thread = threading.local()


def note_failure(_kind: object, error: BaseException, _traceback: object) -> None:
    """For a callback that raises. The core then fails, and this is raised in place of its error."""
    _this_thread.failure = error


def note_cause(error: BaseException) -> None:
    """For a callback that has told the core what went wrong."""
    _this_thread.cause = error


def error_for(status: int, message: str) -> BaseException:
    noted = vars(_this_thread)
    failure: BaseException | None = noted.pop("failure", None)
    kind = _ERROR_OF.get(status, errors.ExecutionError)
    if failure is None and kind is errors.CancelledError:
        return KeyboardInterrupt()  # a second Ctrl-C came before the first was noted
    error = kind(message)
    error.__cause__ = noted.pop("cause", None)
    return failure or error
