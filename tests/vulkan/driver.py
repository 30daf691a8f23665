"""Builds and controls the test driver in c/, which stands between the core and Vulkan's loader."""

import atexit
import os
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

import cffi

from rushlight.sdk.toolchain import Source, Toolchain
from tests.needs import unavailable

FOLDER = Path(__file__).parent / "c"
HEADERS = Path("/usr/include/vulkan")
VALIDATION_LAYER = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
KINDS = {"integrated": 1, "discrete": 2, "software": 4}
"""Values of VkPhysicalDeviceType."""
MEMORIES = ("own", "discrete", "incoherent")

_CONTROLS = (FOLDER / "driver.h").read_text()
_PARTS = "ledger adapters devices memory spirv pipelines commands entry"
_ffi = cffi.FFI()
_ffi.cdef(_CONTROLS)


def driver_source():
    """Each file uses only those before it."""
    parts = ((FOLDER / f"{name}.c").read_text() for name in _PARTS.split())
    khronos = "#define VK_NO_PROTOTYPES\n#include <vulkan/vulkan_core.h>\n"
    return Source("\n".join([khronos, _CONTROLS, *parts]), ("-O0",))


@cache
def _library():
    return Toolchain.system().build_shared([driver_source()], "libtest-driver.so")


class Driver:
    """A copy with controls of its own, which driver.h lists. Python opens a device for each."""

    def __init__(self, folder, *, kinds=(), memory="own", **controls):
        self.path = Path(folder, "driver.so")
        self.path.write_bytes(_library())
        self._opened = _ffi.dlopen(str(self.path))
        self.controls = self._opened.driver
        self.controls.kind_count, self.controls.kinds = len(kinds), [KINDS[x] for x in kinds]
        self.controls.memory = MEMORIES.index(memory)
        for name, value in controls.items():
            setattr(self.controls, name, value.encode() if isinstance(value, str) else value)

    def take_complaints(self):
        text, self.controls.complaints = _ffi.string(self.controls.complaints), b""
        return re.findall(".+", text.decode(errors="replace"))


@cache
def usual_driver():
    """It poses as nothing, unless VULKAN_BASELINE is set."""
    if not (HEADERS.exists() and VALIDATION_LAYER.exists()):
        unavailable("Vulkan's headers and validation layers are not both installed.")
    # Without this, recent layers do not look at what shaders read and write.
    os.environ["VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC"] = "true"
    folder = tempfile.mkdtemp(prefix="rushlight-driver-")
    atexit.register(shutil.rmtree, folder)
    return Driver(folder)
