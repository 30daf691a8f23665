"""NAME.weights: a header, and then each tensor as the kernels read it, on a 64-byte boundary."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np

from rushlight.format.alignment import TENSOR_ALIGNMENT, round_up
from rushlight.format.dtypes import Array, raw_bytes
from rushlight.format.program import ProgramFile
from rushlight.sdk.code import Code, braced

_MAGIC = b"RUSHWTS1"
_FIELDS = {"identity": "40u1", "bytes": "<u8", "sum": "<u8", "sum_of_sums": "<u8"}
"""The identity is the magic, and then a SHA-256 of the tensors."""
_HEADER = np.dtype(list(_FIELDS.items()))
_WORDS_AT_ONCE = 1 << 20


class WeightsFile:
    def __init__(self, program: ProgramFile, used: Iterable[int]) -> None:
        kernels = [str(function.handle.kernel) for function in program.functions if function.handle]
        hasher = hashlib.sha256(repr(kernels).encode())
        self._tensors: list[Array] = []
        self.offsets: dict[int, int] = {}
        """By the weight's number in the program."""
        self.nbytes = _HEADER.itemsize
        for index in dict.fromkeys(used):
            self._tensors.append(raw_bytes(program.weights[index].stored))
            self.offsets[index] = self.nbytes
            self.nbytes += round_up(self._tensors[-1].size, TENSOR_ALIGNMENT)
            hasher.update(self._tensors[-1].data)
        self._identity = list(_MAGIC + hasher.digest())

    def declare(self, code: Code) -> None:
        """Tells a bundle's C what to expect."""
        code.line(f"typedef struct {{ {' '.join(map(_member, _FIELDS))} }} weights_header;")
        code.line(f"static const uint64_t WEIGHTS_BYTES = {self.nbytes};")
        code.line(f"static const uint8_t IDENTITY[] = {braced(self._identity)};")

    def pieces(self) -> Iterator[bytes | memoryview]:
        total = sum_of_sums = 0
        for words in self._words():
            running = np.cumsum(words, dtype=np.uint64)
            sum_of_sums += int(running.sum(dtype=np.uint64)) + total * len(words)
            total += int(running[-1])
        header = self._identity, self.nbytes, total % 2**64, sum_of_sums % 2**64
        yield np.array(header, _HEADER).tobytes()
        yield from (words.data for words in self._words())

    def _words(self) -> Iterator[Array]:
        for tensor in self._tensors:
            for start in range(0, tensor.size, 8 * _WORDS_AT_ONCE):
                part = tensor[start : start + 8 * _WORDS_AT_ONCE]
                yield np.pad(part, (0, -part.size % TENSOR_ALIGNMENT)).view("<u8")


def _member(name: str) -> str:
    element, lengths = _HEADER[name].base, "".join(f"[{n}]" for n in _HEADER[name].shape)
    return f"{element}_t {name}{lengths};"
