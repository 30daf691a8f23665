"""With `pytest -p tests.native.widest`, a CPU that has AVX2 seems to have AVX-512 and VNNI.

Those levels' own sources then run, in models and in the core, with their lanes, tiles and branches.
Only the instructions are stood in for. Tests that start another process cannot use it.
"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from rushlight.compiler.backends.native import headers
from rushlight.compiler.wheels import compile_core, host_tag
from rushlight.core import built
from rushlight.format.levels import LEVELS
from rushlight.runtime import cpu, library
from rushlight.sdk.toolchain import Source

VNNI, AVX512, AVX_VNNI, AVX2, _ = LEVELS["x86_64"]

INSTRUCTIONS = """
#define __AVX512F__ 1
#define STAND_IN static __attribute__((noinline, unused))
#define EACH_LANE(mask) for (int lane = 0; lane < 16; lane++) if ((mask) >> lane & 1)
typedef float floats __attribute__((vector_size(64)));
typedef int half_of_words __attribute__((vector_size(32)));

STAND_IN floats loadups512_mask(const float *from, floats x, unsigned short mask) {
  EACH_LANE(mask) x[lane] = from[lane];
  return x;
}

STAND_IN void storeups512_mask(float *to, floats x, unsigned short mask) {
  EACH_LANE(mask) to[lane] = x[lane];
}

STAND_IN unsigned short cmpps512_mask(floats a, floats b, int test, unsigned short mask, int mode) {
  unsigned short differing = 0;
  EACH_LANE(mask) differing |= (a[lane] != b[lane]) << lane;
  if (test != 4) __builtin_trap();
  return differing;
}
"""
DOTS = """
#define STAND_IN static __attribute__((noinline, unused))

STAND_IN words vpdpbusd(words sum, words u, words s) {
  for (int bit = 0; bit < 32; bit += 8) sum += (u >> bit & 255) * (s << (24 - bit) >> 24);
  return sum;
}

STAND_IN words vpdpwssd(words sum, words a, words b) {
  return sum + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
}
"""
# AVX2's own loads would accept half the alignment.
_ALIGNED = "-fsanitize=alignment", "-fsanitize-trap=alignment"
_DOT = r'__asm__\(RL_VNNI "(vpdp\w+) %2, %1, %0" : "\+v"\((\S+)\) : "v"\((\S+)\), "v"\((\S+)\)\);'


def _on_each_half(assembly):
    """AVX2 has the same instructions, in which lanes do not mix."""
    text = re.sub(r'("[+=&]+v")\(([*\w[\]]+)\)', r"\1(((half_of_words *)&\2)[half])", assembly[0])
    text = re.sub(
        r'"v"\(([*\w[\]]+(\(\w+\))?)\)', r'"v"(((half_of_words *)(words[]){\1})[half])', text
    )
    return f"RL_UNROLLED for (int half = 0; half < 2; half++) {text}"


def _stand_in(text, flags):
    if not {"-mavx512f", "-mavxvnni"} & set(flags):
        return Source(text, flags)
    words = f"typedef int words __attribute__((vector_size({64 if '-mavx512f' in flags else 32})));"
    text = words + DOTS + re.sub(_DOT, r"\2 = \1(\2, \3, \4);", text)
    if "-mavxvnni" in flags:
        return Source(text, (*AVX2.flags, "-D__AVXVNNI__"))
    text = re.sub(r"__builtin_ia32_(\w+512_mask)", r"\1", text)
    text = re.sub(r'(?s)__asm__( volatile)?\("vp.*?\);', _on_each_half, text)
    dots = ("-D__AVX512VNNI__",) if "-mavx512vnni" in flags else ()
    return Source(INSTRUCTIONS + text, (*AVX2.flags, *_ALIGNED, *dots))


def pytest_addoption(parser):
    parser.addoption("--no-vnni", action="store_true")
    parser.addoption("--avx-vnni", action="store_true", help="in place of AVX-512")


def pytest_configure(config):
    patch, folder = pytest.MonkeyPatch(), TemporaryDirectory(prefix="rushlight-")
    config.add_cleanup(folder.cleanup)
    best = AVX512 if config.getoption("--no-vnni") else VNNI
    best = AVX_VNNI if config.getoption("--avx-vnni") else best
    features = cpu.host_features() | {x.name for x in best.features}
    core = Path(folder.name, "core")
    patch.setattr(headers, "Source", _stand_in)
    core.write_bytes(compile_core(host_tag()))
    patch.setattr(built, "library_path", lambda _: core)
    patch.setattr(library, "_builder", lambda: None)
    patch.setattr(cpu, "host_features", lambda: features)
