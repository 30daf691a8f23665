"""The runtime's C: its sources, and the interfaces that it shares with generated kernels."""

from pathlib import Path

FOLDER = Path(__file__).parent


def declarations() -> str:
    """The calling convention, in C."""
    headers = ("operator_abi.h", "kernel_abi.h")
    return "\n".join((FOLDER / "include" / name).read_text("utf-8") for name in headers)
