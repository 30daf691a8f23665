"""A tensor that stays in a GPU's memory between calls."""

import threading
from typing import Any

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import CODE_OF_DTYPE, Array, DType
from rushlight.runtime.backends.base import DeviceMemory, Unavailable
from rushlight.runtime.tensors import view_as_array


class DeviceArray:
    """What a model takes and returns if it was compiled with "vulkan-transfers" disabled.

    DeviceArray(array) uploads a copy, and numpy() downloads one. With no GPU, the copy stays on
    the host, so that a model which has fallen back still takes it.
    """

    def __init__(self, array: Any) -> None:
        view = view_as_array(array)
        host = np.asarray(array) if view is None else view
        if host.dtype.newbyteorder("=") not in CODE_OF_DTYPE:
            raise InputError(
                f"A DeviceArray holds numbers, not {host.dtype}. Give it a NumPy array."
            )
        self._hold(
            np.array(host, host.dtype.newbyteorder("="), order="C"),
            host.shape,
            host.dtype.newbyteorder("="),
        )
        try:
            self.on_device()
        except Unavailable:
            return

    @classmethod
    def adopt(
        cls, contents: Array | DeviceMemory, shape: tuple[int, ...], dtype: DType
    ) -> "DeviceArray":
        """Internal: takes over an array or a GPU's buffer, and leaves it where it is."""
        made = cls.__new__(cls)
        made._hold(contents, shape, dtype)
        return made

    def _hold(self, contents: Array | DeviceMemory, shape: tuple[int, ...], dtype: DType) -> None:
        self._contents, self.shape, self.dtype = contents, shape, dtype
        self._lock = threading.Lock()

    def numpy(self) -> Array:
        contents = self._contents
        return (
            contents.copy()
            if isinstance(contents, np.ndarray)
            else contents.download(self.shape, self.dtype)
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<rushlight.DeviceArray {self.dtype} {list(self.shape)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceArray, (self.numpy(),)

    def on_device(self) -> DeviceMemory:
        """Internal: moves it to the GPU if need be, and gives its buffer."""
        with self._lock:
            if isinstance(self._contents, np.ndarray):
                from rushlight.runtime.backends.vulkan import upload

                self._contents = upload(self._contents)
            return self._contents

    def on_host(self) -> Array:
        """Internal: moves it to the host if need be, and gives the array that then holds it."""
        with self._lock:
            if not isinstance(self._contents, np.ndarray):
                self._contents = self.numpy()
            return self._contents
