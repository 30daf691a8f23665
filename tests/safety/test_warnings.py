import subprocess

from rushlight import core
from rushlight.compiler.backends.native.built_in import _own_files
from rushlight.format.levels import levels_of
from rushlight.runtime.cpu import host_platform
from rushlight.sdk.code import c_text
from rushlight.sdk.library import LINKAGE
from tests.needs import need_program


def test_the_cores_own_files_draw_no_warning():
    sources = (
        _own_files(levels_of(host_platform())).text,
        LINKAGE + c_text(core.__name__, "meter.c"),
    )
    need_program("gcc")
    options = "-std=gnu11 -Wall -Wextra -Wno-unknown-pragmas -fsyntax-only -x c -".split()
    for source in sources:
        outcome = subprocess.run(["gcc", *options], input=source, capture_output=True, text=True)
        assert outcome.stderr == ""
