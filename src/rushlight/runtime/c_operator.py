"""The base class of custom operators that are written in C."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from rushlight import core


class COperator:
    """A torch.library operator in C, with state of its own. Give a subclass to register_op.

    The compiler makes an instance for each use of the operator and saves its get_state(). Loading
    makes one without calling __init__, and calls set_state() once. Generated kernels then call
    `function` with `pointer`, from any thread and with no Python in between. The state, and each
    tensor's dtype and shape, are whatever the file says: check them.
    """

    header: ClassVar[Path] = core.FOLDER / "include" / "operator_abi.h"
    """Declares rl_operator and rl_tensor."""
    inputs: ClassVar[int] = 1
    """How many leading arguments are tensors of the call. The rest must be constants."""
    outputs: ClassVar[int] = 1
    """How many results `function` writes. A file that gives it fewer is refused."""
    function: Any = None
    """An rl_operator: a function from ctypes or cffi, or its address."""
    pointer: Any = None
    """The packed state: a pointer from ctypes or cffi, an address, or None."""

    def __init__(self, *constants: Any) -> None:
        """Takes the arguments after the inputs, with NumPy arrays for tensors."""

    def get_state(self) -> Mapping[str, Any]:
        """Portable state, by name: arrays, and values that JSON can hold."""
        return {}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Packs the state for this machine, and sets `pointer`. The arrays are read-only."""

    def close(self) -> None:
        """Frees what set_state() made."""
