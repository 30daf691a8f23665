"""How a captured model is to be built: the user's options, checked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from rushlight.compiler.backends.base import Backend
from rushlight.compiler.backends.native.backend import NativeBackend
from rushlight.compiler.backends.vulkan.backend import VulkanBackend
from rushlight.compiler.backends.xnnpack.backend import XnnpackBackend
from rushlight.compiler.flops import REFERENCE
from rushlight.compiler.passes.table import blocked_passes
from rushlight.compiler.quantization.options import Quantization
from rushlight.errors import CompileError

_BACKEND_NAMES = ("native", "xnnpack", "vulkan", REFERENCE)


@dataclass(frozen=True)
class Recipe:
    backends: list[str]
    targets: list[str]
    quantization: Quantization | None
    blocked: frozenset[str]
    uses_images: bool

    @staticmethod
    def of(
        backends: object = "native",
        targets: object = "host",
        quantize: str | None = None,
        calibration: Any = None,
        keep_float: str | Iterable[str] = (),
        disable: str | Iterable[str] = (),
        vulkan_images: bool = False,
        max_error: float | None = None,
    ) -> "Recipe":
        blocked = blocked_passes(disable)
        quantization = Quantization.of(quantize, calibration, keep_float, max_error)
        names = _names("backends", backends)
        _check_backends(names, vulkan_images)
        return Recipe(names, _names("targets", targets), quantization, blocked, vulkan_images)

    def create_backends(self) -> list[Backend]:
        """Each serves one build."""
        is_half = self.quantization is not None and self.quantization.mode == "fp16"
        makers: dict[str, Callable[[], Backend]] = {
            "native": lambda: NativeBackend(self.targets, self.blocked),
            "xnnpack": lambda: XnnpackBackend(beside_native="native" in self.backends),
            "vulkan": lambda: VulkanBackend(self.blocked, is_half, self.uses_images),
        }
        return [makers[name]() for name in self.backends if name != REFERENCE]


def _names(option: str, given: object) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise CompileError(f"`{option}` must be one name or several, not {given!r}.")
    return list(dict.fromkeys(map(str, names)))


def _check_backends(names: list[str], uses_images: bool) -> None:
    for name in names:
        if name not in _BACKEND_NAMES:
            raise CompileError(
                f"This release has no backend named {name!r}. "
                f"Choose from: {', '.join(_BACKEND_NAMES)}."
            )
    if REFERENCE in names[:-1]:
        raise CompileError(
            'The "reference" backend runs every operator, so no backend after it would be used. '
            "Put it last in `backends`, or leave it out."
        )
    if uses_images and "vulkan" not in names:
        raise CompileError('`vulkan_images` needs "vulkan" among the `backends`. Add it there.')
