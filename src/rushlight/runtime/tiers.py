"""Where `load` would run a file's regions, on this machine and for this account.

It opens each backend as `load` does, and binds no region, so nothing of the file's is run.
"""

from functools import cache, partial

from rushlight.errors import BackendError
from rushlight.format.program import Handle, ProgramFile
from rushlight.format.steps import PORTABLE
from rushlight.reference.interpreter import REFERENCE
from rushlight.runtime.backends.base import Unavailable
from rushlight.runtime.loader import Request, Tier, fallback_of, open_backend
from rushlight.runtime.trust import decide


def foresee(program: ProgramFile) -> list[Tier]:
    request = Request(program, trust=decide(program, None))
    obstacle = cache(partial(_obstacle, request))

    def tier_of(handle: Handle) -> Tier:
        if reason := obstacle(handle.backend):
            return fallback_of(request, handle, reason)
        return Tier(handle.backend, handle.backend, _why_it_runs(handle.backend, request))

    tiers = [tier_of(function.handle) for function in program.functions if function.handle]
    if any(share.backend == REFERENCE for each in program.methods for share in each.placement):
        tiers.append(Tier(REFERENCE, REFERENCE, "some operators were compiled for NumPy alone."))
    return list(dict.fromkeys(tiers))


def _obstacle(request: Request, backend: str) -> str | None:
    try:
        open_backend(request, backend)
    except (Unavailable, BackendError) as reason:
        return str(reason)
    return None


def _why_it_runs(backend: str, request: Request) -> str:
    if backend == PORTABLE:
        return "it was compiled to steps alone, which are data and need no trust."
    match backend:
        case "native" if all(library.code is None for library in request.program.libraries):
            return f"{request.trust.reason} Give its library with kernels= or --kernels."
        case "native" | "vulkan":
            return request.trust.reason
        case "custom":
            return "the application must register its C operators."
    return "this machine has that backend, which runs no code from the file."
