"""A recording in any of the forms that people give, as blocks of float32 samples."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, BinaryIO

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.tasks.sound.files import Progress, SoundFile
from rushlight.tasks.sound.rates import RATES

_BLOCK = 1 << 16
_SILENCE_AND_PEAK = {"uint8": (2**7, 2**7), "int16": (0, 2**15), "int32": (0, 2**31)}
_FORMS = 'Give a path, the bytes of a file, or {"raw": samples, "sampling_rate": rate}.'


@dataclass(frozen=True)
class Recording:
    rate: int | None
    """None for bare samples, which are taken to have the model's."""
    blocks: Callable[[], Iterator[Array]]
    """From the start, each time. A block has a column for each channel."""


def name_of(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    return "The recording"


@contextmanager
def open_recording(source: object, progress: Progress | None = None) -> Iterator[Recording]:
    name, progress = name_of(source), progress or (lambda share: None)
    if isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        with _open(name, source) as stream:
            file = SoundFile(name, stream)
            yield Recording(_checked_rate(name, file.rate), partial(file.blocks, progress))
        return
    rate = None
    if isinstance(source, Mapping):
        rate = _checked_rate(name, source.get("sampling_rate"))
        source = source.get("raw", source.get("array"))
    elif isinstance(source, tuple | list) and len(source) == 2:
        source, rate = source[0], _checked_rate(name, source[1])
    yield Recording(rate, partial(_array_blocks, source, progress))


def _open(name: str, source: Any) -> BinaryIO:
    if not isinstance(source, str | os.PathLike):
        return io.BytesIO(source)
    try:
        stream = open(source, "rb")  # noqa: SIM115
        if stream.seekable():
            return stream
        with stream:
            return io.BytesIO(stream.read())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from error


def _checked_rate(name: str, rate: Any) -> int:
    if not (isinstance(rate, Real) and float(rate).is_integer() and int(float(rate)) in RATES):
        raise InputError(
            f"{name} needs a sampling_rate that is a whole number from {RATES[0]:,} to "
            f"{RATES[-1]:,}, not {rate!r}."
        )
    return int(float(rate))


def _array_blocks(source: object, progress: Progress) -> Iterator[Array]:
    if not hasattr(source, "__array__"):
        raise InputError(f"Cannot take a {type(source).__name__} as a recording. {_FORMS}")
    samples = np.asarray(source)
    if samples.dtype.kind != "f" and samples.dtype.name not in _SILENCE_AND_PEAK:
        raise InputError(
            f"The recording's samples are {samples.dtype}. Give floats between -1 and 1, or "
            f"{', '.join(_SILENCE_AND_PEAK)}."
        )
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and min(samples.shape) > 2):
        raise InputError(
            f"The recording's samples have the shape {samples.shape}. Give one channel or two, "
            "and several recordings as a list."
        )
    channels = np.atleast_2d(samples if len(samples) <= 2 else samples.T)
    silence, peak = _SILENCE_AND_PEAK.get(samples.dtype.name, (0, 1))
    for start in range(0, channels.shape[1] if channels.size else 0, _BLOCK):
        yield (channels[:, start : start + _BLOCK].astype(np.float32).T - silence) / peak
        progress(min((start + _BLOCK) / channels.shape[1], 1))
