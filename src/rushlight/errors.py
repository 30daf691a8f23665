"""Every failure that a user can cause. A message names the cause and the remedy."""


class RushlightError(Exception):
    """The base of all of Rushlight's errors."""


class MissingDependencyError(RushlightError):
    """A feature needs an extra or a program that is not installed."""


class CompileError(RushlightError):
    """A model, or an option given with it, cannot be compiled."""


class UnsupportedOperatorError(CompileError):
    """A model uses operators that no backend implements."""


class MismatchError(CompileError):
    """The compiled program disagrees with eager PyTorch on the example inputs."""


class FileError(RushlightError):
    """A file cannot be read or written, is damaged, or is newer than this release."""


class BackendError(RushlightError):
    """A region cannot be bound to its backend, and may not fall back."""


class InputError(RushlightError):
    """A call's arguments do not fit the model."""


class ExecutionError(RushlightError):
    """A check failed while the model ran, such as an index out of range."""


class CancelledError(ExecutionError):
    """Another thread stopped the call with `Model.cancel`."""


class StateError(RushlightError):
    """The model is closed, or a failed call left its state half written."""


class CompileWarning(UserWarning):
    """A model was compiled with a caveat, such as a part that could not be checked here."""


class FallbackWarning(UserWarning):
    """A region runs on a slower backend than it was compiled for."""
