"""Writes the core's headers to the given path as cffi's tables, so that no load has to parse C."""

import re
import sys

import cffi

from rushlight.core import declarations, header

text = (
    header("rushlight.h")
    + declarations()
    + "".join(map(header, ("host.h", "tasks.h", "gpu.h", "python.h")))
)
text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.S)
# cffi stumbles on a function type that a struct of its own argument holds too.
text = re.sub(r"\((struct )?rl_context \*context", "(void *context", text)
ffi = cffi.FFI()
ffi.cdef(re.sub(r"^#.*|RUSHLIGHT_API|RL_HOST_API", "", text, flags=re.M))
ffi.set_source("core_ffi", None)
ffi.emit_python_code(sys.argv[1])
