"""The kinds of raw input, and which of a folder's files are of each."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeAlias

Medium: TypeAlias = Literal["image", "sound", "text"]

MISSHAPEN = "is too narrow or too small for this model"
"""Files hold these words in a check of `prepare`, which the core knows by them."""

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

    return sorted(sorted(_walk(folder)), key=order)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Unlike `rglob`, it follows a link to a folder, unless that leads round in a circle."""
    if (own := folder.resolve()) in above:
        return
    for path in folder.glob("[!.]*"):
        yield from _walk(path, (*above, own)) if path.is_dir() else [path]
