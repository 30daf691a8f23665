"""Reads and writes .npy and .npz files, never with pickle."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from tokenize import TokenError
from typing import IO, Any, Self

import numpy as np

from rushlight.errors import FileError, InputError
from rushlight.format.atomic import atomic_write
from rushlight.format.dtypes import Array

SUFFIXES = (".npy", ".npz")

_DAMAGE = (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error)


class Rows:
    """An array that is gathered on disk, a row at a time. Short rows get zeros on one side."""

    def __init__(self, folder: Path, pad_side: str = "right") -> None:
        self._folder, self._pad_side = folder, pad_side
        self._count = 0
        self._shape: tuple[int, ...] = ()
        self._dtype: np.dtype[Any] = np.dtype(bool)

    def __enter__(self) -> Self:
        with self._writing():
            self._file = TemporaryFile(dir=self._folder)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._file.close()

    def add(self, row: Array) -> None:
        if self._count:
            self._shape = tuple(map(max, self._shape, row.shape))
            self._dtype = np.promote_types(self._dtype, row.dtype)
        else:
            self._shape, self._dtype = row.shape, row.dtype
        with self._writing():
            np.save(self._file, row, allow_pickle=False)
        self._count += 1

    def save(self, file: IO[bytes]) -> None:
        shape = self._count, *self._shape
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        self._file.seek(0)
        for _ in range(self._count):
            row, whole = np.lib.format.read_array(self._file), np.zeros(self._shape, self._dtype)
            is_right = self._pad_side == "right"
            ends = zip(row.shape, self._shape, strict=True)
            whole[tuple(slice(n) if is_right else slice(end - n, end) for n, end in ends)] = row
            file.write(whole.tobytes())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(f"Cannot write in {self._folder}: {error.strerror}.") from error


def read_arrays(path: Path) -> Array | dict[str, Array]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {name: np.asarray(array) for name, array in loaded.items()}
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise FileError(
            f"{path} is damaged, or is not an array of numbers. Write it with numpy.save or "
            "numpy.savez. Pickled objects are never read."
        ) from error


def flatten_result(result: object) -> dict[str, Array]:
    """Names each array by its keys and positions, such as "logits", "0" or "states.2"."""
    flat: dict[str, Array] = {}
    for path, array in _leaves(result, ()):
        name = re.sub(r"[^\w.-]|^\.", "_", ".".join(path)) or "0"
        while name in flat:
            name += "_"
        flat[name] = array
    return flat


def _leaves(result: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Array]]:
    if isinstance(result, dict | tuple | list):
        for key, child in result.items() if isinstance(result, dict) else enumerate(result):
            yield from _leaves(child, (*path, str(key)))
    elif result is not None:
        yield path, np.asarray(result)


def write_arrays(arrays: Mapping[str, Array | Rows], path: Path) -> None:
    """One array in a .npy file, all of them in a .npz, or else a folder of .npy files."""
    suffix = path.suffix.lower()
    if suffix == ".npy" and len(arrays) != 1:
        raise InputError(
            f"A .npy file holds one array, and the model returned {len(arrays)} "
            f"({', '.join(arrays)}). Give -o a .npz file or a folder."
        )
    if suffix not in SUFFIXES:
        _write_folder(arrays, path)
        return
    with atomic_write(path) as file:
        if suffix == ".npy":
            _save(file, *arrays.values())
        else:
            _write_archive(arrays, file)


def _write_archive(arrays: Mapping[str, Array | Rows], file: IO[bytes]) -> None:
    # np.savez takes names as keywords, and so cannot store one that is also among its parameters.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _save(member, array)


def _write_folder(arrays: Mapping[str, Array | Rows], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    with ExitStack() as files:  # none takes its place until all are written
        for name, array in arrays.items():
            file = files.enter_context(atomic_write(folder / f"{name}.npy"))
            _save(file, array)


def _save(file: IO[bytes], array: Array | Rows) -> None:
    if isinstance(array, Rows):
        array.save(file)
    else:
        np.save(file, array, allow_pickle=False)
