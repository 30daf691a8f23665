"""The kinds of raw input, and which of a folder's files are of each."""

import re
from pathlib import Path
from typing import Literal, TypeAlias

Medium: TypeAlias = Literal["image", "sound", "text"]

SUFFIXES: dict[Medium, list[str]] = {
    "image": ".avif .bmp .gif .heic .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split(),
    "sound": ".aac .aif .aiff .caf .flac .m4a .mp3 .oga .ogg .opus .wav".split(),
    "text": ".md .rst .text .txt".split(),
}


def files_in(folder: Path) -> list[Path]:
    """At any depth, but for hidden ones. They are sorted by name, with 9 before 10."""

    def order(path: Path) -> list[list[str | int]]:
        pieces = (enumerate(re.split(r"([0-9]+)", part)) for part in path.parts)
        return [[int(piece) if n % 2 else piece for n, piece in each] for each in pieces]

    def is_shown(path: Path) -> bool:
        return not any(part.startswith(".") for part in path.relative_to(folder).parts)

    paths = sorted(path for path in folder.rglob("*") if is_shown(path) and not path.is_dir())
    return sorted(paths, key=order)
