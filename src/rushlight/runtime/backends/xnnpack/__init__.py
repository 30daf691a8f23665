"""The XNNPACK backend's run half."""

from importlib import resources


def glue_declarations() -> str:
    return resources.files(__package__).joinpath("glue.h").read_text("utf-8")
