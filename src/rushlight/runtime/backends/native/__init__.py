"""The run half of the native backend."""

from pathlib import Path


def declarations() -> str:
    """The calling convention, in C."""
    headers = ("operator_abi.h", "kernel_abi.h")
    return "\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in headers)
