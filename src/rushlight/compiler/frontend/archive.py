"""Reads the .pt2 files that torch.export.save writes."""

import re
import zipfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exporting import quietly
from rushlight.errors import CompileError

_CONTAINER = re.compile(r'\\"type\\": \\"([\w.]+)\\"')
"""In the descriptions of arguments and results, which are JSON within a JSON string."""


def load_archive(path: Path) -> ExportedProgram:
    unknown: list[str] = []
    try:
        with quietly(), path.open("rb") as file:
            unknown = [name for name in _containers(path) if not _is_known(name)]
            return torch.export.load(file)
    except PermissionError as error:
        raise CompileError(f"Cannot read {str(path)!r}. Check its permissions.") from error
    except Exception as error:
        if unknown:
            raise CompileError(
                f"{str(path)!r} uses the class {unknown[0]}, which PyTorch does not know here. "
                "Import the package that defines it and call rushlight.compile from Python, "
                "or export the model with tuples and dicts."
            ) from error
        raise CompileError(
            f"{str(path)!r} is damaged, or is not a .pt2 file that PyTorch {torch.__version__} "
            "reads. Write it again with torch.export.save."
        ) from error


def _containers(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        models = [name for name in archive.namelist() if re.search(r"models/[^/]+\.json$", name)]
        found = (_CONTAINER.findall(archive.read(name).decode()) for name in models)
        return sorted(set().union(*found))


def _is_known(container: str) -> bool:
    """Importing its module registers a class. A file may not ask for any but transformers'."""
    if container.startswith("transformers."):
        with suppress(ImportError):
            import_module(container.rpartition(".")[0])
    return container in pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE
