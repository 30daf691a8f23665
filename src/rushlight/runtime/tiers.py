"""Where `load` would run a file's regions, on this machine and for this account.

It opens each backend as `load` does, and binds no region, so nothing of the file's is run.
"""

from functools import cache, partial
from typing import NamedTuple

from rushlight.errors import BackendError
from rushlight.format.program import Handle, ProgramFile
from rushlight.format.steps import PORTABLE
from rushlight.runtime.backends.base import Unavailable
from rushlight.runtime.loader import Request, open_backend
from rushlight.runtime.trust import decide

_REFERENCE = "reference"


class Tier(NamedTuple):
    backend: str
    """The one that some regions were compiled for."""
    runs_on: str
    reason: str


def foresee(program: ProgramFile) -> list[Tier]:
    request = Request(program, trust=decide(program, None))
    obstacle = cache(partial(_obstacle, request))

    def tier_of(handle: Handle) -> Tier:
        if reason := obstacle(handle.backend):
            return Tier(
                handle.backend,
                PORTABLE if handle.steps is not None and not obstacle(PORTABLE) else _REFERENCE,
                reason,
            )
        return Tier(handle.backend, handle.backend, _why_it_runs(handle.backend, request))

    tiers = [tier_of(function.handle) for function in program.functions if function.handle]
    if any(share.backend == _REFERENCE for each in program.methods for share in each.placement):
        tiers.append(Tier(_REFERENCE, _REFERENCE, "some operators were compiled for NumPy alone."))
    return list(dict.fromkeys(tiers))


def _obstacle(request: Request, backend: str) -> str | None:
    try:
        open_backend(request, backend)
    except (Unavailable, BackendError) as reason:
        return str(reason)
    return None


def _why_it_runs(backend: str, request: Request) -> str:
    match backend:
        case "native" if all(library.code is None for library in request.program.libraries):
            return f"{request.trust.reason} Give its library with kernels= or --kernels."
        case "native" | "vulkan":
            return request.trust.reason
        case "custom":
            return "the application must register its C operators."
    return "this machine has that backend, which runs no code from the file."
