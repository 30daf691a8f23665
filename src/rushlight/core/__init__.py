"""The runtime's C: its sources, and the interfaces that it shares with apps and kernels."""

from pathlib import Path

FOLDER = Path(__file__).parent


def header(name: str) -> str:
    return (FOLDER / "include" / name).read_text("utf-8")


def declarations() -> str:
    """The calling convention of kernels, in C."""
    return "\n".join(map(header, ("operator_abi.h", "kernel_abi.h")))
