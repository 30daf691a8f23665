"""The build hook: puts the core library in a wheel, which is for the platform that it names."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig

VARIABLE = "RUSHLIGHT_WHEEL"
"""The platform tag to build for, if it is not this machine's."""

_SOURCES = Path(__file__).absolute().parents[1] / "src"
sys.path.insert(0, str(_SOURCES))


class CoreHook(BuildHookInterface[WheelBuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        from rushlight.compiler.wheels import WHEELS, compile_core, host_tag, platform_of
        from rushlight.core.built import library_path
        from rushlight.errors import RushlightError

        self._scratch = TemporaryDirectory()
        if (tag := os.environ.get(VARIABLE) or host_tag()) and tag not in WHEELS:
            sys.exit(f"{VARIABLE} is {tag!r}. Unset it, or choose among: {', '.join(WHEELS)}.")
        elif version == "editable":
            subprocess.run([sys.executable, Path(__file__).with_name("build-core.py")], check=True)
            requirements = self.metadata.build.requires
            build_data["dependencies"] += [x for x in requirements if x.startswith("ziglang")]
        else:
            library = Path(self._scratch.name, "library")
            try:
                library.write_bytes(compile_core(tag))
            except RushlightError as error:
                sys.exit(str(error))
            place = library_path(platform_of(tag)).relative_to(_SOURCES)
            build_data["force_include"][str(library)] = place.as_posix()
            naming = {"tag": f"py3-none-{tag}"} if tag else {"infer_tag": True}
            build_data.update(naming, pure_python=False)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
