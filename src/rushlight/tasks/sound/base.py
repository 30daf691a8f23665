"""What the tasks share that take sound: the core asks for a recording a block at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from rushlight.runtime.binding.failures import STATUSES, note_failure
from rushlight.runtime.c_tensors import Tensors
from rushlight.runtime.library import ffi
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.predictions import RawInput
from rushlight.tasks.sound.files import Progress
from rushlight.tasks.sound.recording import Recording, name_of, open_recording


class SoundTask(Task):
    TAKES = "sound"
    READS_AHEAD: ClassVar[bool] = False
    """Whether it reads all of a recording first, so that only the core can tell its progress."""

    @contextmanager
    def raw(self, model: Any, input: Any, progress: Progress | None) -> Iterator[RawInput]:
        with open_recording(input, None if self.READS_AHEAD else progress) as recording:
            yield {
                "name": name_of(input).encode(errors="backslashreplace"),
                "sample_rate": recording.rate or 0,
                "context": ffi.new_handle(_Reader(recording, progress)),
                **_CALLBACKS,
            }

    def ask(
        self,
        subject: Model | Session,
        key: str,
        inputs: Sequence[Any],
        options: Mapping[str, Any],
        **answers: Callable[..., object],
    ) -> list[Any]:
        """The pipeline gives each pair of times as a tuple."""
        results = super().ask(subject, key, inputs, options, lower=str.lower, **answers)
        for result in (x for x in results if isinstance(x, dict)):
            for part in (*result.get("chunks", ()), *result.get("segments", ())):
                if "timestamp" in part:
                    part["timestamp"] = tuple(part["timestamp"])
        return results


class _Reader:
    def __init__(self, recording: Recording, progress: Progress | None) -> None:
        self._recording, self._progress = recording, progress
        self._blocks = recording.blocks()

    def read(self, block: Any) -> None:
        if (samples := next(self._blocks, None)) is not None:
            self._samples = np.ascontiguousarray(samples)
            self._tensors = Tensors.over([self._samples])
            block[0] = self._tensors.each[0]

    def rewind(self) -> None:
        self._blocks = self._recording.blocks()

    def progress(self, share: float) -> None:
        if self._progress:
            self._progress(share)


def _callback(name: str) -> Any:
    def call(handle: Any, *arguments: object) -> int:
        getattr(ffi.from_handle(handle), name)(*arguments)
        return 0

    kind = dict(ffi.typeof("rushlight_input").fields)[name].type
    failed = STATUSES["BAD_INPUT"]
    return ffi.callback(kind, call, error=failed, onerror=note_failure)


_CALLBACKS = {name: _callback(name) for name in ("read", "rewind", "progress")}
