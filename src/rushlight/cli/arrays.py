"""Reads and writes .npy and .npz files, never with pickle."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from rushlight.errors import FileError, InputError
from rushlight.format.atomic import atomic_write
from rushlight.format.dtypes import Array

SUFFIXES = (".npy", ".npz")

_DAMAGE = (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error)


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


def write_arrays(arrays: Mapping[str, Array], path: Path) -> None:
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
            np.save(file, next(iter(arrays.values())), allow_pickle=False)
        else:
            _write_archive(arrays, file)


def _write_archive(arrays: Mapping[str, Array], file: IO[bytes]) -> None:
    # np.savez takes names as keywords, and so cannot store one that is also among its parameters.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _write_folder(arrays: Mapping[str, Array], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    with ExitStack() as files:  # none takes its place until all are written
        for name, array in arrays.items():
            file = files.enter_context(atomic_write(folder / f"{name}.npy"))
            np.save(file, array, allow_pickle=False)
