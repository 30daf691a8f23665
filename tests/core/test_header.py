"""Runs the cases in c/, which hold the core to what rushlight.h promises."""

import re
import shutil
import subprocess
from functools import cache
from random import Random

import pytest

from rushlight.format.reader import read_program
from rushlight.format.writer import write_program
from tests.compatibility.write import FIXTURES
from tests.core import building, models
from tests.core.sources import CASES, PLATFORM, SAMPLES, WRAPPED_BY_CASES, cases_source
from tests.core.toolbox import toolbox
from tests.needs import need_backend, need_program
from tests.safety.samples import Sample

pytestmark = pytest.mark.slow

PROMISED_STACK, ROOMY_STACK = 256 << 10, 8 << 20
WITH_THREADS = [
    *(name for name, file in CASES.items() if file == "threads"),
    "every_kind_of_step_runs",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("header")
    for make in (*models.SMALL, models.large, models.wordy, models.scaled_on_xnnpack, toolbox):
        write_program(make(), folder / f"{make.__name__}.rush")
    for name, kind in SAMPLES.items():
        write_program(Sample(kind, Random(0)).program(), folder / name)
    for name in ("mixed", "xnnpack-int8-static"):
        shutil.copy(FIXTURES / f"format-2/{name}.rush", folder)
    old = shutil.copy(FIXTURES / "format-1/native.rush", folder / "format-1.rush")
    (library,) = (x for x in read_program(old).libraries if x.platform == PLATFORM)
    (folder / "kernels.so").write_bytes(library.code)
    return folder


@cache
def program_of(build, folder):
    need_program("clang")
    objects = [*build.core().values(), build.compile(cases_source())]
    return building.link(folder / build.name, objects, *build.flags, wrapped=WRAPPED_BY_CASES)


def assert_passes(case, build, folder, stack=ROOMY_STACK):
    need_backend(case)
    command = program_of(build, folder), str([*CASES].index(case)), str(stack)
    outcome = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert (outcome.returncode, outcome.stdout, outcome.stderr) == (0, "", ""), outcome.stderr


@pytest.mark.parametrize("case", CASES)
def test_under_the_address_and_undefined_behaviour_sanitisers(case, folder):
    assert_passes(case, building.ADDRESSES, folder)


@pytest.mark.parametrize("case", WITH_THREADS)
def test_under_the_thread_sanitiser(case, folder):
    assert_passes(case, building.THREADS, folder)


@pytest.mark.parametrize("case", [name for name, file in CASES.items() if file != "faults"])
def test_as_it_is_shipped_on_the_stack_that_is_promised(case, folder):
    assert_passes(case, building.SHIPPED, folder, PROMISED_STACK)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    for name, data in building.shipped_core().items():
        (folder / f"{name}.o").write_bytes(data)
    return sorted(folder.iterdir())


def test_the_library_cannot_print_exit_or_abort(shipped):
    need_program("nm")
    imports = set(re.findall(r" U (\w+)", subprocess.check_output(["nm", *shipped], text=True)))
    forbidden = (
        r"abort|exit|assert|raise|kill|(?<!sn)printf|put[sc]|(?<!p)write|perror|syslog|std(out|err)"
    )
    assert "mmap64" in imports
    assert not [name for name in imports if re.search(forbidden, name)]


def test_the_library_has_no_writable_global(shipped):
    need_program("size")
    listing = subprocess.check_output(["size", "-A", *shipped], text=True)
    sections = {name for name, size in re.findall(r"(?m)^(\.\S+) +(\d+)", listing) if int(size)}
    assert ".text" in sections
    assert not [name for name in sections if re.match(r"\.[ts]?(bss|data(?!\.rel\.ro))", name)]
