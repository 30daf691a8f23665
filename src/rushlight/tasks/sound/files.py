"""Decodes a file of sound with libsndfile, a block at a time.

That library gives what it can of a damaged file and says nothing, so the rest is looked for here.
"""

import os
import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO, TypeAlias

from rushlight.errors import InputError, MissingDependencyError
from rushlight.format.dtypes import Array
from rushlight.tasks.assets import import_extra

Progress: TypeAlias = Callable[[float], None]
"""Is told the share of a recording that has been read."""

_BLOCK = 1 << 16
_SLACK_SECONDS = 0.1
"""Encoders count their own padding in different ways."""
_SLACK_BYTES = 4096
_UNKNOWN_SIZE = 0x7F00_0000
"""A program that writes to a pipe cannot go back to its header, and states this much or more."""
_WRONG_SIZE = re.compile(r"(?:data|SSND|Riff size|Data Size) +: (\d+) \(should be (\d+)\)")
_UNFINISHED_OGG = "Junk after the last page", "lacks an end-of-stream bit"


class SoundFile:
    def __init__(self, name: str, stream: BinaryIO) -> None:
        self._name, self._stream = name, stream
        self._size = stream.seek(0, os.SEEK_END)
        if not self._size:
            raise InputError(f"{name} is empty.")
        self._is_uncounted = _is_uncounted_mp3(stream)
        self._unread: Any = self._open()
        self.rate: int = self._unread.samplerate

    def blocks(self, progress: Progress) -> Iterator[Array]:
        """From the start, each time. Each has a column for each channel."""
        file, self._unread, count = self._open() if self._unread is None else self._unread, None, 0
        with file:
            self._require_whole(not _is_cut_short(file.extra_info))
            try:
                while len(block := _read_block(file)):
                    count += len(block)
                    yield block
                    progress(min(self._stream.tell() / self._size, 1))
            except RuntimeError:
                self._require_whole(False)
            is_counted = not self._is_uncounted and file.frames < _UNKNOWN_SIZE
            self._require_whole(not is_counted or file.frames - count < _SLACK_SECONDS * self.rate)
            if file.format in ("MP3", "OGG") and self._has_more_sound():
                raise InputError(
                    f"{self._name} holds several recordings that were joined end to end, and only "
                    "the first can be read. Give them apart, or encode them again as one."
                )

    def _open(self) -> Any:
        self._stream.seek(0)
        source = _Overstated(self._stream, self._size) if self._is_uncounted else self._stream
        try:
            with _deferring_interrupts():
                return _decoder()(source)
        except RuntimeError as error:
            raise InputError(
                f"{self._name} is damaged, or is not a recording that Rushlight reads. Give WAV, "
                "FLAC, MP3, Ogg or AIFF."
            ) from error

    def _require_whole(self, is_whole: bool) -> None:
        if not is_whole:
            raise InputError(f"{self._name} is damaged or cut short. Copy or export it again.")

    def _has_more_sound(self) -> bool:
        """Only an APE tag, which may hold a picture, is so long and follows the sound."""
        if self._size - self._stream.tell() <= _SLACK_BYTES:
            return False
        self._stream.seek(-_SLACK_BYTES, os.SEEK_END)
        return b"APETAGEX" not in self._stream.read()


def _read_block(file: Any) -> Array:
    with _deferring_interrupts():
        block: Array = file.read(_BLOCK, "float32", always_2d=True)
    return block


@contextmanager
def _deferring_interrupts() -> Iterator[None]:
    """In one of soundfile's callbacks a Ctrl-C would be lost, and taken for the end of the file."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    heard: list[tuple[Any, ...]] = []
    signal.signal(signal.SIGINT, lambda *arguments: heard.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if heard:
            usual(*heard[0])


def _is_cut_short(log: str) -> bool:
    sizes = ((int(stated), int(found)) for stated, found in _WRONG_SIZE.findall(log))
    is_short = any(found + 8 < stated < _UNKNOWN_SIZE for stated, found in sizes)
    return is_short or all(sign in log for sign in _UNFINISHED_OGG)


def _is_uncounted_mp3(stream: BinaryIO) -> bool:
    """Whether it is an MP3 whose first frame does not give the number of the others."""
    stream.seek(0)
    while (start := stream.read(10)).startswith(b"ID3"):
        tag_size = sum(byte << 7 * place for place, byte in enumerate(reversed(start[6:])))
        stream.seek(tag_size, os.SEEK_CUR)
    is_mp3 = len(start) > 1 and start[0] == 0xFF and start[1] >= 0xE0
    return is_mp3 and not re.search(b"Xing|Info", stream.read(40))


class _Overstated:
    """A stream that seems far longer than it is.

    libsndfile guesses the length of an uncounted MP3 from its first frame, and reads no further.
    """

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size, self.tell = stream, size, stream.tell

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        beyond = 100 * self._size if whence == os.SEEK_END else 0
        return self._stream.seek(offset + beyond, whence)

    def read(self, count: int) -> bytes:
        """The decoder looks for a tag at the seeming end, but stops at the true one."""
        return bytes(count) if self.tell() > self._size else self._stream.read(count)


@cache
def _decoder() -> Any:
    try:
        soundfile: Any = import_extra("soundfile", "Reading a recording")
    except OSError as error:
        raise MissingDependencyError(
            "Reading a recording needs libsndfile, which the soundfile package does not bring for "
            "this platform. Install it with the system's package manager."
        ) from error

    class ForwardOnly(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Or it seeks after each block, and an MP3 loses the bits that its frames share."""
            return False

    return ForwardOnly
