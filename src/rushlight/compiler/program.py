"""What `compile` returns."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from rushlight.compiler.quantization.options import Quantization
from rushlight.errors import FileError
from rushlight.format import kernel_text
from rushlight.format.atomic import atomic_write
from rushlight.format.program import Library, Method, ProgramFile
from rushlight.format.writer import write_encoded, write_program
from rushlight.runtime import ledger
from rushlight.sdk.bundle.writer import Ingredients, write_bundle

_MOST_KEPT_BYTES = 512 << 20


class Program:
    """A compiled model. `str(program)` shows its graph and where each part runs."""

    def __init__(
        self,
        file: ProgramFile,
        graph: str,
        check_notes: Sequence[str],
        target_notes: Sequence[str] = (),
        ingredients: Ingredients | None = None,
        quantization: Quantization | None = None,
        caveats: Iterable[str] = (),
        encoded: memoryview | None = None,
    ) -> None:
        """`encoded` is the file as the self-check ran it, which the first `save` writes."""
        self.file, self.quantization = file, quantization
        self.check_notes, self.target_notes = list(check_notes), list(target_notes)
        self.caveats = list(caveats)
        self._graph, self._ingredients = graph, ingredients or Ingredients()
        self._encoded: tuple[ProgramFile, dict[str, bytes], memoryview] | None = None
        if encoded and len(encoded) <= _MOST_KEPT_BYTES:
            self._encoded = file, dict(file.assets), encoded

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_encoded": None}

    @property
    def notes(self) -> list[str]:
        return [*self.check_notes, *self.caveats, *self.target_notes]

    def save(
        self, path: str | os.PathLike[str], *, kernels: str | os.PathLike[str] | None = None
    ) -> None:
        """Writes the .rush file, and records that this account compiled it.

        Given `kernels`, the machine code goes into a shared library at that path instead, which
        the application passes to `load`.
        """
        digest = self._save_whole(path) if kernels is None else self._save_apart(path, kernels)
        # Saving again what was read from a file does not make it this account's work.
        if self.file.digest is None:
            ledger.add(digest)

    def _save_whole(self, path: str | os.PathLike[str]) -> bytes:
        if self._encoded:
            (file, assets, data), self._encoded = self._encoded, None
            if file is self.file and assets == file.assets:
                return write_encoded(file, data, path)
        return write_program(self.file, path)

    def _save_apart(self, path: str | os.PathLike[str], kernels: str | os.PathLike[str]) -> bytes:
        """Returns the model's digest."""
        library = self._only_library()
        assert library.code is not None
        are_paths = isinstance(path, str | os.PathLike) and isinstance(kernels, str | os.PathLike)
        if are_paths and os.path.realpath(path) == os.path.realpath(kernels):
            raise FileError(f"The model and its kernels cannot both be saved as {path}.")
        assets = {name: x for name, x in self.file.assets.items() if name != kernel_text.ASSET}
        model = replace(self.file, libraries=(replace(library, code=None),), assets=assets)
        # The library is on disk before the model replaces anything, and takes its name last.
        with atomic_write(kernels) as stream:
            stream.write(library.code)
            stream.flush()
            os.fsync(stream.fileno())
            return write_program(model, path)

    def bundle(self, folder: str | os.PathLike[str], name: str = "model") -> list[Path]:
        """Writes the model as a C library, with its header, weights, sources and a runner.

        `name` prefixes the files and the functions. With several platforms among the program's
        targets, each gets a folder of its own inside `folder`. Returns the files' paths.
        """
        return write_bundle(self.file, self._ingredients, folder, name)

    def _only_library(self) -> Library:
        libraries = self.file.libraries
        if not libraries:
            raise FileError(
                "This program has no machine code to save as kernels. "
                'Compile it with the "native" backend, or save it without `kernels`.'
            )
        if len(libraries) > 1:
            raise FileError(
                "A library of kernels serves one platform, but this program was compiled for "
                f"{', '.join(library.platform for library in libraries)}. "
                "Compile once for each, or save it without `kernels`."
            )
        return libraries[0]

    def __str__(self) -> str:
        summary = [*map(_describe_placement, self.file.methods), *self.notes]
        return "\n\n".join(
            (
                f"program {self.file.name}, version {self.file.version}",
                self._graph,
                "\n".join(summary),
            )
        )

    def __repr__(self) -> str:
        methods = ", ".join(method.name for method in self.file.methods)
        return f"<rushlight.Program {self.file.name}@{self.file.version}: {methods}>"


def _describe_placement(method: Method) -> str:
    shares = [
        f"{share.ops:,} operator{'s' * (share.ops != 1)} ({share.flops:,} FLOPs) on {share.backend}"
        for share in method.placement
    ]
    return f"{method.name} runs {' and '.join(shares) or 'nothing'}."
