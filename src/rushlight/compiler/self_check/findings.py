"""What a check has to say, whether it passes or not."""

from dataclasses import dataclass, field

from rushlight.compiler.capture import Example
from rushlight.errors import MismatchError

_REMEDY = (
    "`rushlight compare SOURCE --bisect` names the layer and the pass at fault (torch.export.save "
    "makes a source of any model). Please report it. To do without the check, pass check=False."
)


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)
    caveats: dict[object, str] = field(default_factory=dict)
    """What the caller is warned of, each under its subject so that it is said once."""

    def warn(self, caveat: str, subject: object = None) -> None:
        self.caveats.setdefault(subject or caveat, caveat)


class DisagreementError(MismatchError):
    """It remembers the call, so that `rushlight compare` can look into that one."""

    call: Example
    problem: str
    machine: str

    @classmethod
    def at(
        cls, call: Example, problem: str, remedy: str = "", machine: str = ""
    ) -> "DisagreementError":
        error = cls(f"{problem} {remedy}".rstrip())
        error.call, error.problem, error.machine = call, problem, machine
        return error


def disagreement(call: Example, oracle: str, machine: str, problem: str) -> DisagreementError:
    when = f"in a later call, with {call.variation}" if call.variation else "on the example inputs"
    summary = f"The compiled method {call.method!r} disagrees with {oracle} {when}, on {machine}"
    return DisagreementError.at(call, f"{summary}: {problem}.", _REMEDY, machine)


def unrepeatable(call: Example, place: str) -> DisagreementError:
    return DisagreementError.at(
        call,
        f"In eager PyTorch, {place} of {call.method!r} changes when the same calls are made again. "
        "The model depends on something outside itself, which compiling would freeze: a global, "
        "Python's or NumPy's random numbers, the time, or memory that was never written.",
        "Keep state in a buffer, draw with torch.rand, and pass anything else as an input.",
    )
