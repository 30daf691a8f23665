import errno
import os

import pytest

from rushlight import FileError
from rushlight.format.atomic import atomic_write


def write(path, data):
    with atomic_write(path) as file:
        file.write(data)


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(OSError(errno.ENOSPC, "No space"), FileError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, failure, seen):
    write(tmp_path / "m", b"old")
    with pytest.raises(seen), atomic_write(tmp_path / "m") as file:
        file.write(b"new")
        raise failure
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_reader_of_the_earlier_file_is_undisturbed(tmp_path):
    write(tmp_path / "m", b"old")
    with open(tmp_path / "m", "rb") as reader:
        write(tmp_path / "m", b"new")
        assert (reader.read(), (tmp_path / "m").read_bytes()) == (b"old", b"new")


def test_a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_mode(tmp_path):
    earlier = os.umask(0o027)
    try:
        write(tmp_path / "m", b"")
    finally:
        os.umask(earlier)
    assert (tmp_path / "m").stat().st_mode & 0o777 == 0o640
    (tmp_path / "m").chmod(0o600)
    write(tmp_path / "m", b"")
    assert (tmp_path / "m").stat().st_mode & 0o777 == 0o600


def test_a_link_is_followed(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == b"new"


def test_bad_destinations_are_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, message in [
        (tmp_path, "folder"),
        (f"{tmp_path}/new/", "folder"),
        (tmp_path / "absent" / "m", "No such file"),
        (tmp_path / "pipe", "not a regular file"),
        (None, "not a path"),
    ]:
        with pytest.raises(FileError, match=message):
            write(path, b"")
    assert [path.name for path in tmp_path.iterdir()] == ["pipe"]
