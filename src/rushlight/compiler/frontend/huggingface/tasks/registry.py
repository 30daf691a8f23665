"""Each task's builder, by its key in the table of tasks."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from rushlight.compiler.frontend.huggingface.plan import Plan, Subject

Build: TypeAlias = Callable[[Subject], Plan]


class Builder(NamedTuple):
    suits: Callable[[Subject], bool]
    build: Build


BUILDERS: dict[str, Builder] = {}


def builds(key: str, suits: Callable[[Subject], bool]) -> Callable[[Build], Build]:
    """The builder raises UnfollowedError for a model that it suits but cannot reproduce."""

    def register(build: Build) -> Build:
        BUILDERS[key] = Builder(suits, build)
        return build

    return register
