"""Spares torch's tracing work whose outcome is known. The graph is the same.

Each shortcut replaces a private function of torch's, and is left out where a release lacks that.
So each must save 3% of some real compile.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rushlight.compiler.frontend.exporting.shortcuts import composites, fakes, sizes


@contextmanager
def taking_shortcuts() -> Iterator[None]:
    with ExitStack() as stack:
        for module in (composites, fakes, sizes):
            for replacement in module.replacements():
                stack.enter_context(replacement)
        yield
