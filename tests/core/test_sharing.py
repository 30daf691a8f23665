"""Whether a brief call is shared among threads, by made-up times."""

import cffi
import pytest

from rushlight.sdk.code import c_text
from rushlight.sdk.toolchain import Source
from tests.core import building
from tests.needs import need_program

TRIAL, ROUND = 5, 512
_CALL = """
__attribute__((visibility("default"))) int call(void *own, int sizes, int shared, int alone) {
  const int is_alone = goes_alone(own, sizes);
  learn_from_call(own, is_alone, 1000ll * (is_alone ? alone : shared));
  return is_alone;
}"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    need_program("clang")
    source = Source(f"#include <stdint.h>\n{c_text('rushlight.core', 'run/sharing.c')}{_CALL}")
    path = tmp_path_factory.mktemp("sharing") / "sharing.so"
    (ffi := cffi.FFI()).cdef("int call(void *, int, int, int);")
    return ffi, ffi.dlopen(str(building.link(path, [building.SHIPPED.compile(source)], "-shared")))


@pytest.fixture
def count_alone(library):
    """Of so many calls, which take these microseconds when shared and when alone."""
    state = library[0].new("int64_t[8]")
    return lambda calls, *times, sizes=0: sum(
        library[1].call(state, sizes, *times) for _ in range(calls)
    )


@pytest.mark.parametrize(
    ("shared", "alone", "expected"),
    [(120, 90, 500 - TRIAL), (60, 90, TRIAL), (20, 90, 1), (2000, 1500, 0)],
)
def test_a_brief_call_takes_the_faster_way(shared, alone, expected, count_alone):
    assert count_alone(500, shared, alone) == expected


def test_it_follows_the_system_as_that_moves_the_threads(count_alone):
    count_alone(ROUND, 120, 90)
    assert count_alone(ROUND, 60, 90) == TRIAL


def test_other_sizes_or_more_work_bring_the_threads_back(count_alone):
    assert count_alone(3 * TRIAL, 120, 90) == 2 * TRIAL
    assert count_alone(ROUND, 5000, 9000) == 1
    count_alone(ROUND, 120, 90)
    assert count_alone(TRIAL, 120, 90, sizes=1) == 0
