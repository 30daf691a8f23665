"""Reads the .pt2 files that torch.export.save writes."""

import re
import zipfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exporting.exporter import quietly
from rushlight.compiler.frontend.libraries.loading import define, is_defined
from rushlight.errors import CompileError
from rushlight.format.container import MAGIC
from rushlight.format.recognition import first_bytes

_CONTAINER = re.compile(r'\\"type\\": \\"([\w.]+)\\"')
"""In the descriptions of arguments and results, which are JSON within a JSON string."""
_OPERATOR = re.compile(r'"torch\.ops\.(?!aten\.|higher_order\.)(\w+)\.(\w+)\.\w+"')


def load_archive(path: Path) -> ExportedProgram:
    if first_bytes(path) == MAGIC:
        raise CompileError(
            f"{str(path)!r} is a .rush file, which is already compiled. Give the model that it was "
            "compiled from. To run it with no Python, use the runtime that `rushlight sdk` builds."
        )
    unknown: list[str] = []
    operators: list[str] = []
    try:
        with quietly(), path.open("rb") as file:
            graphs = _graphs(path)
            operators = sorted({"::".join(found) for found in _OPERATOR.findall(graphs)})
            define(operators)
            unknown = sorted(
                name for name in set(_CONTAINER.findall(graphs)) if not _is_known(name)
            )
            return torch.export.load(file)
    except PermissionError as error:
        raise CompileError(f"Cannot read {str(path)!r}. Check its permissions.") from error
    except Exception as error:
        if missing := [name for name in operators if not is_defined(name)]:
            raise CompileError(
                f"{str(path)!r} uses the operator {missing[0]}, which PyTorch does not know here. "
                "Import the package that defines it and call rushlight.compile from Python."
            ) from error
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


def _graphs(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        models = [name for name in archive.namelist() if re.search(r"models/[^/]+\.json$", name)]
        return "".join(archive.read(name).decode() for name in models)


def _is_known(container: str) -> bool:
    """Importing its module registers a class. A file may not ask for any but transformers'."""
    if container.startswith("transformers."):
        with suppress(ImportError):
            import_module(container.rpartition(".")[0])
    return container in pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE
