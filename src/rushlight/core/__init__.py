"""The runtime's C: its sources, and the interfaces that it shares with generated kernels."""

from pathlib import Path

FOLDER = Path(__file__).parent


def header(name: str) -> str:
    return (FOLDER / "include" / name).read_text("utf-8")


def declarations() -> str:
    """The calling convention, in C."""
    return "\n".join(map(header, ("operator_abi.h", "kernel_abi.h")))


def xnnpack_glue() -> str:
    """What a library needs in order to call XNNPACK's regions."""
    glue = (FOLDER / "c" / "xnnpack.c").read_text("utf-8")
    return "\n".join(("#include <stddef.h>", header("xnnpack.h"), glue))
