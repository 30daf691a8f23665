"""Registers the C operator. The workstation and the device both call `register`."""

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rushlight


def register(library_path: Path) -> type[rushlight.COperator]:
    library = ctypes.CDLL(str(library_path.resolve()))
    library.curve_pack.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_float, ctypes.c_float]
    library.curve_pack.restype = ctypes.c_void_p
    library.curve_free.argtypes = [ctypes.c_void_p]

    @rushlight.register_op("example::curve")
    class Curve(rushlight.COperator):
        function = library.curve_run

        def __init__(self, knots: Any, low: float, high: float) -> None:
            self.state = {"knots": knots, "range": [low, high]}

        def get_state(self) -> Mapping[str, Any]:
            return self.state

        def set_state(self, state: Mapping[str, Any]) -> None:
            self.state, knots = dict(state), state["knots"]
            if knots.dtype != "float32" or knots.ndim != 1 or len(knots) < 2:
                raise ValueError("the knots must be a row of two or more float32s")
            self.pointer = library.curve_pack(knots.ctypes.data, len(knots), *state["range"])
            if not self.pointer:
                raise MemoryError

        def close(self) -> None:
            library.curve_free(self.pointer)

    return Curve
