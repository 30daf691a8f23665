"""In a checkout, the core library follows its sources."""

import os
import shutil
import subprocess
import sys

import pytest

from rushlight.core import built
from rushlight.runtime import cpu
from tests.needs import need_program
from tests.packaging.support import build, copy_project, core_of

GENERATOR = """
from pathlib import Path

from rushlight.sdk.toolchain import Source


def core_sources(platform):
    here = Path(__file__)
    with open(here.parents[6] / "builds", "a") as log:
        log.write("x")
    return [Source("#define FACTOR 1\\n" + here.with_name("answer.c").read_text())]
"""
ANSWER = '__attribute__((visibility("default"))) int answer(void) { return 6 * FACTOR; }'
ASK = """
import ctypes

from rushlight.core.built import library_path
from rushlight.errors import MissingDependencyError
from rushlight.runtime import cpu
from rushlight.runtime.library import open_core

for _ in range(2):
    try:
        open_core()
        outcome = ctypes.CDLL(library_path(cpu.host_platform())).answer()
    except MissingDependencyError as error:
        outcome = error
print(outcome, end="")
"""


class Checkout:
    """Its core is one function, which compiles in a moment."""

    def __init__(self, root):
        self.root, self.package = copy_project(root), root / "src/rushlight"
        generator = self.package / "compiler/backends/native/built_in/__init__.py"
        self.python, self.c = generator, generator.with_name("answer.c")
        self.python.write_text(GENERATOR)
        self.c.write_text(ANSWER)
        self.library = self.package / "core/lib" / built.library_path(cpu.host_platform()).name

    def start(self, compiler="no-such-compiler"):
        variables = {**os.environ, "PYTHONPATH": str(self.package.parent), "CC": compiler}
        command = [sys.executable, "-c", ASK]
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)

    def answer(self, *compiler):
        return self.start(*compiler).communicate()[0]

    def builds(self):
        return len((self.root / "builds").read_text())


def edit(path, old, new):
    """Keeps the file's time, as a quick second edit or an unpacked archive may."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_processes_that_start_together_share_one_build(checkout):
    processes = [checkout.start() for _ in range(3)]
    assert [process.communicate()[0] for process in processes] == ["6"] * 3
    assert checkout.builds() == 1


def test_only_a_change_to_what_feeds_the_core_builds_it_again(checkout):
    assert checkout.answer() == "6"
    edit(checkout.package / "runtime/model.py", "\nclass ", "\n\nclass ")
    checkout.c.touch()
    assert (checkout.answer(), checkout.builds()) == ("6", 1)
    edit(checkout.c, "6", "7")
    assert checkout.answer() == "7"
    edit(checkout.python, "FACTOR 1", "FACTOR 2")
    assert checkout.answer() == "14"
    checkout.library.unlink()
    assert (checkout.answer(), checkout.builds()) == ("14", 4)


def test_a_failed_build_is_tried_once_and_shows_why_instead_of_running_stale_code(checkout):
    assert checkout.answer() == "6"
    edit(checkout.c, "6", "misspelt")
    assert "undeclared identifier 'misspelt'" in checkout.answer()
    assert checkout.builds() == 2


def test_a_machine_that_no_wheel_suits_uses_its_own_compiler(checkout, tmp_path):
    need_program("gcc")
    edit(checkout.package / "compiler/wheels.py", "\ndef host_tag", "WHEELS.clear()\ndef host_tag")
    assert "Install Clang or GCC" in checkout.answer()
    assert checkout.answer("gcc") == "6"
    wheel = build(checkout.root, tmp_path / "dist", "--wheel", CC="gcc")
    assert b"GCC" in core_of(wheel)


def test_outside_a_checkout_nothing_is_built(checkout):
    shutil.rmtree(checkout.root / "scripts")
    assert "Install Rushlight with pip" in checkout.answer()
    assert not (checkout.root / "builds").exists()
