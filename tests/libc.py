"""Links Arm's programs against Debian's glibc, since zig takes over a minute to build each musl.

The host's programs still have musl, and under `-m large` so do these.
"""

from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

from rushlight.sdk.targets import OLDEST_SYSTEMS
from rushlight.sdk.toolchain import Toolchain

_ARM, _LIBRARIES = "aarch64-linux", Path("/usr/aarch64-linux-gnu/lib")
_LOADER = _LIBRARIES / "ld-linux-aarch64.so.1"


def sparing_arms_musl(config):
    is_wanted = "not large" in config.option.markexpr and _LOADER.exists()
    return _with_glibc() if is_wanted else nullcontext()


@contextmanager
def _with_glibc():
    for_programs, link_program = Toolchain.for_programs, Toolchain.link_program

    def choose(toolchain):
        chosen = for_programs(toolchain)
        return Toolchain.zig(_ARM, OLDEST_SYSTEMS[_ARM]) if chosen.platform == _ARM else chosen

    def link(toolchain, objects):
        if toolchain.platform != _ARM:
            return link_program(toolchain, objects)
        # An old kind of path, which serves the libraries' own needs too.
        places = f"-Wl,--dynamic-linker={_LOADER},--disable-new-dtags,-rpath,{_LIBRARIES}"
        return toolchain._link([places, *toolchain._linux_libraries()], objects)

    with patch.multiple(Toolchain, for_programs=choose, link_program=link):
        yield
