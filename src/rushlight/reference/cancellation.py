"""How one thread asks the calls that others are making to stop."""

from contextvars import ContextVar

from rushlight.errors import CancelledError


class Cancellation:
    """A call takes its model's at its start. Once that is requested, the model makes another."""

    __slots__ = ("is_requested",)

    def __init__(self) -> None:
        self.is_requested = False

    def check(self) -> None:
        if self.is_requested:
            raise CancelledError("The call was stopped by the model's cancel().")


NEVER = Cancellation()
of_this_call: ContextVar[Cancellation] = ContextVar("cancellation", default=NEVER)
