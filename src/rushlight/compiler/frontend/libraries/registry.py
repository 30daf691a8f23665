"""Decompositions by name, for operators that exist only once their library is imported."""

from collections.abc import Callable

from rushlight.compiler.frontend.decompositions.registry import Decomposition, Function

LIBRARY_DECOMPOSITIONS: dict[str, Decomposition] = {}


def implements(namespace: str, *names: str) -> Callable[[Function], Function]:
    def register(decomposition: Function) -> Function:
        LIBRARY_DECOMPOSITIONS.update({f"{namespace}::{name}": decomposition for name in names})
        return decomposition

    return register
