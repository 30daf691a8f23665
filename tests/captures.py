"""Tracing a model costs far more than building it, so its builds in one run share a capture."""

import os
import warnings
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from unittest.mock import patch

from rushlight.compiler import frontend
from rushlight.compiler.frontend import capture

BUILD_PARAMETERS = {"backend", "level", "platform", "quantize", "xnnpack_library"}
"""Tests that differ only in parameters of these names share their captures."""


def copy_of(captured):
    """A build rewrites the graph that it is given."""
    return replace(captured, module=captured.module.copy())


class Captures:
    def __init__(self):
        self._made = {}

    def in_use(self):
        """In this block, the n-th request of a kind gets what the n-th got in an earlier block."""
        asked = Counter()

        def answer(source, *inputs, progress=None, **options):
            kind = repr((_described(source), inputs, options))
            asked[kind] += 1
            if (key := (kind, asked[kind])) not in self._made:
                with warnings.catch_warnings(record=True, action="always") as heard:
                    self._made[key] = capture(source, *inputs, progress=progress, **options), heard
            captured, heard = self._made[key]
            for each in heard:
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
            return copy_of(captured)

        return patch.object(frontend, "capture", answer)


class CapturedOnce(Captures):
    """A source for the harness, which compiles it any number of times from one capture."""

    def __init__(self, source):
        super().__init__()
        self.source = source


def captures_for(test):
    """Those of the tests that differ from this one only in how they build, if there are any."""
    parameters = test.callspec.params if hasattr(test, "callspec") else {}
    if not BUILD_PARAMETERS & parameters.keys():
        return None
    others = tuple(
        value if isinstance(value, str | int) else id(value)
        for name, value in parameters.items()
        if name not in BUILD_PARAMETERS
    )
    return _of_function(test.function).setdefault(others, Captures())


@lru_cache(1)
def _of_function(function):
    return {}


def _described(source):
    """Enough to tell apart the models that one test may make."""
    if isinstance(source, dict):
        return {name: _described(method) for name, method in source.items()}
    if isinstance(source, str | os.PathLike):
        return os.path.basename(source)  # each test has its own folder
    if hasattr(source, "graph_signature"):
        return [(node.target, node.args, node.kwargs) for node in source.graph.nodes]
    return source, getattr(getattr(source, "function", None), "__code__", None)
