"""Where in the user's modules and source files each traced node came from."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path, PureWindowsPath
from traceback import FrameSummary, StackSummary, walk_stack
from typing import Self
from unittest.mock import patch

import torch

from rushlight.compiler.ir.graph import Origin

_FRAME = re.compile(r'File "([^"]+)", line (\d+)[^\n]*(?:\n {4}([^\n]*))?')
_OWN_FOLDER = str(Path(__file__).parents[1])
_TORCH_FOLDER = f"{Path(torch.__file__).parent}{os.sep}"
_TORCH_FILE = re.compile(r"(^|-packages[/\\])torch[/\\]")


def owner_of(node: torch.fx.Node) -> tuple[str, str]:
    """The path and the qualified class name of the innermost module that was running."""
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    path, kind = stack[-1] if stack else ("", "")
    if isinstance(kind, type):
        kind = f"{kind.__module__}.{kind.__qualname__}"
    path = re.sub(r"^L\['self'\]\.?|^_empty_nn_module_stack.*", "", path)
    return path, str(kind)


@lru_cache(maxsize=1024)
def is_torch_file(path: str) -> bool:
    """The path may come from another machine, by way of a .pt2 file."""
    return path.startswith(_TORCH_FOLDER) or bool(_TORCH_FILE.search(path))


def is_own_file(path: str) -> bool:
    return path.startswith(_OWN_FOLDER)


@contextmanager
def recording_helper_frames() -> Iterator[None]:
    """Has export note the user's functions in each stack trace, and not only `forward` methods."""
    proxy = torch.fx.proxy
    with (
        patch.object(proxy, "CapturedTraceback", _UserFrames),
        patch.object(proxy.TracerBase, "_filter_traceback_frames", lambda _, x: x, create=True),
    ):
        yield


class _UserFrames:
    """In place of torch's class, which would describe a hundred of its own frames for each node."""

    @classmethod
    def extract(cls) -> Self:
        return cls()

    def summary(self) -> StackSummary:
        frames = reversed([(frame.f_code, line) for frame, line in walk_stack(sys._getframe(1))])
        inside = dropwhile(lambda frame: frame[0].co_name != "forward", frames)
        return StackSummary.from_list(
            FrameSummary(code.co_filename, line, code.co_name, lookup_line=False)
            for code, line in inside
            if code.co_name == "forward" or not is_torch_file(code.co_filename)
        )


def frames_of(trace: str) -> list[tuple[str, int, str]]:
    """The file, line number and text of each frame, outermost first."""
    return [(file, int(line), text) for file, line, text in _FRAME.findall(trace)]


@lru_cache(maxsize=1024)
def user_frame(trace: str | None) -> tuple[str, str]:
    """The innermost frame that is not torch's own, as "file.py:line", and that line's text."""
    frames = [
        frame
        for frame in frames_of(trace or "")
        if not frame[0].startswith((_OWN_FOLDER, "<eval_", "<string>"))
    ]
    users = [frame for frame in frames if not is_torch_file(frame[0])]
    layers = [frame for frame in frames if "nn" in PureWindowsPath(frame[0]).parts]
    if not users and not layers:
        return "", ""
    file, line, text = (users or layers)[-1]
    return f"{PureWindowsPath(file).name}:{line}", text


def origin_of(node: torch.fx.Node, around: Origin) -> Origin:
    module, source = owner_of(node)[0], user_frame(node.meta.get("stack_trace"))[0]
    return Origin(module or around.module, source or around.source)
