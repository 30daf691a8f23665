"""Tracing a model costs far more than building it, so its builds in one run share a capture."""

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

        def answer(*arguments, progress=None, **options):
            kind = _kind_of(*arguments, **options)
            asked[kind] += 1
            if (key := (kind, asked[kind])) not in self._made:
                with warnings.catch_warnings(record=True, action="always") as heard:
                    self._made[key] = capture(*arguments, progress=progress, **options), heard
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
    others = repr([value for name, value in parameters.items() if name not in BUILD_PARAMETERS])
    return _of_function(test.function).setdefault(others, Captures())


@lru_cache(1)
def _of_function(function):
    return {}


def _kind_of(source, *inputs, **options):
    """It leaves out paths, since each test has its own folder."""
    model = source if hasattr(source, "forward") else type(source)
    function = getattr(getattr(source, "function", None), "__code__", None)
    return repr((model, function, inputs, options))
