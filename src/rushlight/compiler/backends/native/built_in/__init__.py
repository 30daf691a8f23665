"""The C of the core library, with the kernels that are built into it."""

from rushlight.sdk.library import LINKAGE, POOL
from rushlight.sdk.toolchain import Source


def core_sources(platform: str) -> list[Source]:
    """Each stands alone. Making them needs only numpy, flatbuffers and cffi."""
    version = "RL_EXPORT int32_t rl_core_abi_version(void) { return RL_ABI_VERSION; }\n"
    return [Source(POOL), Source(LINKAGE + version)]
