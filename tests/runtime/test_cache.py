"""The build cache stays within its limit."""

import os

import pytest

import rushlight
from rushlight.runtime.cache import LIMIT_VARIABLE, DiskCache

ENTRY = bytes(100_000)
NATIVE, VULKAN = DiskCache("native"), DiskCache("vulkan")


@pytest.fixture(autouse=True)
def one_megabyte(monkeypatch, tmp_path):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv(LIMIT_VARIABLE, "1")


def age(folder):
    for path in folder.glob("*/*"):
        os.utime(path, (path.stat().st_mtime - 1000,) * 2)


def test_what_has_gone_longest_unused_is_evicted(tmp_path):
    VULKAN.write(b"never read", ENTRY)
    for n in range(30):
        age(tmp_path)
        NATIVE.write(b"%d" % n, ENTRY)
        assert NATIVE.read(b"0") == ENTRY
        assert sum(path.stat().st_size for path in tmp_path.glob("*/*")) <= 1_000_000
    assert [NATIVE.read(key) for key in (b"1", b"28", b"29")] == [None, ENTRY, ENTRY]
    assert VULKAN.read(b"never read") is None


def test_a_tools_folder_goes_once_it_is_idle_and_the_users_files_stay(tmp_path):
    tool, notes = NATIVE.workspace("zig"), NATIVE.folder() / "notes.txt"
    (tool / "o").mkdir(parents=True)
    for path in (tool / "o" / "libc.a", notes):
        path.write_bytes(ENTRY * 20)
    NATIVE.write(b"first", ENTRY * 2)
    assert tool.exists()
    age(tmp_path)
    NATIVE.write(b"second", ENTRY * 2)
    assert (tool.exists(), notes.exists(), NATIVE.read(b"second")) == (False, True, ENTRY * 2)


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "2G")
    with pytest.raises(rushlight.InputError, match=f"{LIMIT_VARIABLE} must be a whole number"):
        NATIVE.write(b"key", ENTRY)
