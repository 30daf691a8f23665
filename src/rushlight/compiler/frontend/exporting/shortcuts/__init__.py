"""Spares torch's tracing work whose outcome is known, or is never read. The graph is the same.

Each shortcut replaces a private function of torch's, and is left out where a release lacks that.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rushlight.compiler.frontend.exporting.shortcuts import bookkeeping, fakes, rehearsal, sizes


@contextmanager
def taking_shortcuts() -> Iterator[None]:
    with ExitStack() as stack:
        for module in (bookkeeping, fakes, rehearsal, sizes):
            for replacement in module.replacements():
                stack.enter_context(replacement)
        yield
