"""Finds an XNNPACK library, and says what it offers."""

import ctypes.util
import importlib.util
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cffi

from rushlight import core
from rushlight.runtime.backends.base import Pointer, Unavailable

VARIABLE = "RUSHLIGHT_XNNPACK"

# Debian 13's, then Debian 12's and Ubuntu 24.04's, then that of a build from source.
_SYSTEM_NAMES = ("libXNNPACK.so.0.20241108", "libXNNPACK.so.0", "libXNNPACK.so")
_IN_EXECUTORCH = "lib/libexecutorch_backend_xnnpack.so"
# DEEPBIND: other packages export functions of the same names, and a library must call its own
# pool's. NODELETE: cffi closes the library at exit, when the pool's workers may still be in it.
_OPEN_FLAGS = sum(
    getattr(os, f"RTLD_{name}", 0) for name in ("NOW", "LOCAL", "DEEPBIND", "NODELETE")
)

_UNARY = (
    "abs bankers_rounding ceiling convert floor gelu hardswish negate sigmoid softmax square "
    "square_root tanh"
)
_CLAMP, _ID = "float, float", "uint32_t"


def _defines(names: str, *parameters: str) -> str:
    """Every node's function takes the subgraph first, and its output and flags last."""
    listed = ", ".join(("void *", *parameters, _ID, _ID))
    return "".join(f"int xnn_define_{name}({listed});" for name in names.split())


# Only named functions: the enums of the generic ones have been renumbered between releases.
ffi = cffi.FFI()
ffi.cdef(
    core.header("xnnpack.h")
    + """
    int xnn_initialize(const void *allocator);
    int xnn_create_subgraph(uint32_t external_ids, uint32_t flags, void **subgraph);
    int xnn_delete_subgraph(void *subgraph);
    int xnn_define_tensor_value(void *subgraph, int datatype, size_t rank, const size_t *shape,
                                const void *data, uint32_t external_id, uint32_t flags,
                                uint32_t *id);
    int xnn_define_quantized_tensor_value(void *subgraph, int datatype, int32_t zero_point,
                                          float scale, size_t rank, const size_t *shape,
                                          const void *data, uint32_t external_id, uint32_t flags,
                                          uint32_t *id);
    int xnn_define_channelwise_quantized_tensor_value(
        void *subgraph, int datatype, const float *scales, size_t rank, size_t axis,
        const size_t *shape, const void *data, uint32_t external_id, uint32_t flags, uint32_t *id);
    int xnn_create_runtime_v2(void *subgraph, void *pool, uint32_t flags, void **runtime);
    int xnn_setup_runtime(void *runtime, size_t count, const rl_xnn_binding *bindings);
    int xnn_invoke_runtime(void *runtime);
    int xnn_delete_runtime(void *runtime);

    int xnn_create_weights_cache(void **cache);
    int xnn_finalize_weights_cache(void *cache, int kind);
    int xnn_delete_weights_cache(void *cache);
    int xnn_create_runtime_v3(void *subgraph, void *cache, void *pool, uint32_t flags,
                              void **runtime);

    int xnn_reshape_external_value(void *runtime, uint32_t id, size_t rank, const size_t *shape);
    int xnn_get_external_value_shape(void *runtime, uint32_t id, size_t *rank, size_t *shape);
    int xnn_reshape_runtime(void *runtime);
    int xnn_setup_runtime_v2(void *runtime, size_t count, const rl_xnn_binding *bindings);

    void *pthreadpool_create(size_t threads);
    void pthreadpool_destroy(void *pool);
    void pthreadpool_parallelize_1d(void *pool, void (*task)(void *, size_t), void *argument,
                                    size_t count, uint32_t flags);
    """
    + _defines(_UNARY, _ID)
    + _defines("elu leaky_relu", "float", _ID)
    + _defines("clamp global_average_pooling_2d", _CLAMP, _ID)
    + _defines("maximum2 minimum2 batch_matrix_multiply", _ID, _ID)
    + _defines("add2 subtract multiply2 divide", _CLAMP, _ID, _ID)
    + _defines("fully_connected", _CLAMP, *[_ID] * 3)
    + _defines("convolution_2d", *["uint32_t"] * 11, "size_t, size_t", _CLAMP, *[_ID] * 3)
    + _defines("deconvolution_2d", *["uint32_t"] * 13, "size_t, size_t", _CLAMP, *[_ID] * 3)
    + _defines("max_pooling_2d", *["uint32_t"] * 10, _CLAMP, _ID)
    + _defines("average_pooling_2d", *["uint32_t"] * 8, _CLAMP, _ID)
    + _defines("static_resize_bilinear_2d", "size_t, size_t", _ID)
    + _defines("static_reshape", "size_t, const size_t *", _ID)
    + _defines("static_constant_pad", "const size_t *, const size_t *, float", _ID)
)

_ESSENTIAL = (
    *("xnn_initialize", "xnn_create_subgraph", "xnn_delete_subgraph", "xnn_define_tensor_value"),
    *("xnn_create_runtime_v2", "xnn_setup_runtime", "xnn_invoke_runtime", "xnn_delete_runtime"),
    *("pthreadpool_create", "pthreadpool_destroy", "pthreadpool_parallelize_1d"),
)
_RESHAPING = (
    *("xnn_reshape_external_value", "xnn_get_external_value_shape"),
    *("xnn_reshape_runtime", "xnn_setup_runtime_v2"),
)
_CACHING = (
    *("xnn_create_weights_cache", "xnn_finalize_weights_cache"),
    *("xnn_delete_weights_cache", "xnn_create_runtime_v3"),
)
_STATUSES = {
    1: "it is not initialised",
    2: "a parameter is invalid",
    3: "its state is invalid",
    4: "a parameter is not supported",
    5: "this CPU is not supported",
    6: "it is out of memory",
}


class Refused(Exception):
    """A call into XNNPACK failed."""


class Library:
    """A loaded XNNPACK and, through its dependencies, its thread pool. It is never unloaded."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.c = ffi.dlopen(name, _OPEN_FLAGS)
        if missing := [function for function in _ESSENTIAL if not self.has(function)]:
            raise Refused(f"it lacks {missing[0]}")
        self.call("xnn_initialize", ffi.NULL)
        self.can_reshape = all(map(self.has, _RESHAPING))
        self.can_cache_weights = all(map(self.has, _CACHING))

    def has(self, function: str) -> bool:
        return hasattr(self.c, function)

    def require(self, function: str) -> None:
        if not self.has(function):
            raise Unavailable(
                f"{self.name} is too old to have {function}. Install a newer XNNPACK, such as "
                f"that in executorch 1.5 or later from PyPI, or name one in {VARIABLE}."
            )

    def call(self, function: str, *arguments: object) -> None:
        check(getattr(self.c, function)(*arguments), function)

    def create(self, function: str, *arguments: object) -> Pointer:
        """Calls a function whose last parameter receives a new object."""
        made = ffi.new("void **")
        self.call(function, *arguments, made)
        return Pointer(made[0])


def check(status: int, function: str) -> None:
    if status:
        raise Refused(f"{function} failed: {_STATUSES.get(status, f'status {status}')}")


def find_library() -> Library:
    if named := os.environ.get(VARIABLE):
        try:
            return _open(os.path.abspath(named) if os.path.isfile(named) else named)
        except (OSError, Refused) as error:
            cause = str(error).partition(".  Additionally")[0]
            raise Unavailable(
                f"{VARIABLE} is {named!r}, which is not a usable XNNPACK library ({cause}). "
                "Give the path of one, or unset the variable."
            ) from None
    found = _search()
    if isinstance(found, str):
        raise Unavailable(
            f"{found}. Install libxnnpack0 (on Debian 13, libxnnpack0.20241108), or give the path "
            f"of a library in {VARIABLE}."
        )
    return found


_open = cache(Library)


@cache
def _search() -> Library | str:
    """The library, or why there is none. A search that fails is slow, and every region asks."""
    problem = "XNNPACK is not installed"
    for name in _candidates():
        try:
            return _open(name)
        except OSError:
            continue
        except Refused as error:
            problem = f"{name} cannot be used ({error})"
    return problem


def _candidates() -> Iterator[str]:
    """Newest first."""
    package = importlib.util.find_spec("executorch")
    folders = package and package.submodule_search_locations
    paths = (Path(folder, _IN_EXECUTORCH) for folder in folders or ())
    yield from (str(path) for path in paths if path.is_file())
    yield from _SYSTEM_NAMES
    if name := ctypes.util.find_library("XNNPACK"):
        yield name
