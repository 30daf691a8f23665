"""Settings that travel in a file as versioned JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib import import_module
from types import ModuleType
from typing import ClassVar, Self

from rushlight.errors import FileError, MissingDependencyError


@dataclass(frozen=True)
class Asset:
    NAME: ClassVar[str]
    VERSION: ClassVar[int] = 1

    def as_assets(self) -> dict[str, bytes]:
        return {self.NAME: json.dumps({"version": self.VERSION, **asdict(self)}).encode()}

    @classmethod
    def find(cls, assets: Mapping[str, bytes]) -> Self | None:
        if cls.NAME not in assets:
            return None
        try:
            fields = {**json.loads(bytes(assets[cls.NAME]))}
            version = fields.pop("version")
            if version > cls.VERSION:
                raise FileError(
                    f"The file's {cls.NAME} has version {version}, and this release reads up to "
                    f"version {cls.VERSION}. Upgrade Rushlight."
                )
            return cls(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise cls.damaged(error) from error

    @classmethod
    def damaged(cls, cause: object) -> FileError:
        return FileError(f"The file's {cls.NAME} is damaged ({cause}). Compile the model again.")


def import_extra(module: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingDependencyError(
            f"{purpose} needs the `tasks` extra, as {module} cannot be imported. "
            'Install Rushlight with it: pip install ".[tasks]"'
        ) from error
