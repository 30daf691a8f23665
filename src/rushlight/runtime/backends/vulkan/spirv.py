"""The little that the host reads and changes of a shader's SPIR-V."""

import struct

import numpy as np

_MAGIC = b"\x03\x02\x23\x07"
_HEADER_WORDS = 5
_OP_EXTENSION, _OP_ENTRY_POINT, _OP_EXECUTION_MODE, _OP_CAPABILITY = 10, 15, 16, 17
_PRESERVING_CAPABILITY, _PRESERVING_MODE = 4466, 4461


def is_spirv(code: bytes) -> bool:
    return code[:4] == _MAGIC and len(code) % 4 == 0


def preserving_nan(spirv: bytes) -> bytes:
    """Adds the execution mode SignedZeroInfNanPreserve, which GLSL cannot ask for conditionally."""
    words, position = np.frombuffer(spirv, np.uint32), _HEADER_WORDS
    while words[position] & 0xFFFF == _OP_CAPABILITY:
        position += 2
    first = 4 * position
    while words[position] & 0xFFFF != _OP_ENTRY_POINT:
        position += int(words[position]) >> 16 or len(words)
    second, entry = 4 * (position + (int(words[position]) >> 16)), words[position + 2]
    capability = struct.pack("<2I", 2 << 16 | _OP_CAPABILITY, _PRESERVING_CAPABILITY)
    extension = struct.pack("<I24s", 7 << 16 | _OP_EXTENSION, b"SPV_KHR_float_controls")
    mode = struct.pack("<4I", 4 << 16 | _OP_EXECUTION_MODE, entry, _PRESERVING_MODE, 32)
    return spirv[:first] + capability + extension + spirv[first:second] + mode + spirv[second:]
