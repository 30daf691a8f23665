"""Replaces the executorch wheel in a folder with its XNNPACK and the libraries that that needs."""

import sys
from pathlib import Path
from zipfile import ZipFile

folder = Path(sys.argv[1])
for wheel in folder.glob("executorch-*.whl"):
    with ZipFile(wheel) as archive:
        for suffix in ("", "_threadpool", "_backend_xnnpack"):
            archive.extract(f"executorch/lib/libexecutorch{suffix}.so", folder)
    wheel.unlink()
