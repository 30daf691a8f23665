"""kernel_abi.h as cffi sees it. Importing this module parses the header."""

from typing import Any

import cffi

from rushlight.runtime.delegates.native import declarations

_DYNAMIC_LINKER = """
void *dlopen(const char *path, int flags);
void *dlsym(void *library, const char *name);
int dlclose(void *library);
const char *dlerror(void);
"""

ffi: Any = cffi.FFI()
ffi.cdef(declarations() + _DYNAMIC_LINKER)

process: Any = ffi.dlopen(None)
"""The header's constants, and the dynamic linker. cffi's own dlopen never unloads a library."""

ABI_VERSION: int = process.RL_ABI_VERSION
OK: int = process.RL_OK
OUT_OF_MEMORY: int = process.RL_OUT_OF_MEMORY
