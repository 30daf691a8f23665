"""Writes the kernel ABI to the given path as cffi's tables, so that no load has to parse C."""

import sys

import cffi

from rushlight.core import declarations, header

DYNAMIC_LINKER = """
void *dlopen(const char *path, int flags);
void *dlsym(void *library, const char *name);
int dlclose(void *library);
const char *dlerror(void);
"""
GLUE = "int32_t rl_xnn_run(void *state, const rl_tensor *tensors);"

ffi = cffi.FFI()
ffi.cdef(declarations() + DYNAMIC_LINKER + header("steps.h") + GLUE)
ffi.set_source("kernel_ffi", None)
ffi.emit_python_code(sys.argv[1])
