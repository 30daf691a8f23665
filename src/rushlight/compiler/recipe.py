"""How a captured model is to be built: the user's options, checked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rushlight.compiler.backends.base import Backend
from rushlight.compiler.backends.native.backend import NativeBackend
from rushlight.compiler.backends.portable import PortableBackend
from rushlight.compiler.backends.xnnpack.backend import XnnpackBackend
from rushlight.compiler.passes.table import blocked_passes
from rushlight.compiler.quantization.options import Quantization
from rushlight.errors import CompileError
from rushlight.format.steps import PORTABLE
from rushlight.reference.interpreter import REFERENCE


@dataclass(frozen=True)
class Recipe:
    backends: list[str]
    targets: list[str]
    quantization: Quantization | None
    blocked: frozenset[str]
    uses_images: bool
    most_xnnpack_terms: int | None = None
    """Of any one sum."""

    @staticmethod
    def of(
        backends: object = "native",
        targets: object = "host",
        quantize: str | None = None,
        calibration: object = None,
        keep_float: str | Iterable[str] = (),
        disable: str | Iterable[str] = (),
        vulkan_images: bool = False,
        max_error: float | None = None,
        cache: str | None = None,
    ) -> "Recipe":
        blocked = blocked_passes(disable)
        quantization = Quantization.of(quantize, calibration, keep_float, max_error, cache)
        names = _names("backends", backends)
        _check_backends(names, vulkan_images)
        return Recipe(names, _names("targets", targets), quantization, blocked, vulkan_images)

    def create_backends(self) -> list[Backend]:
        """Each serves one build."""
        names = self.backends if REFERENCE in self.backends else [*self.backends, PORTABLE]
        return [BACKENDS[name](self) for name in dict.fromkeys(names) if name != REFERENCE]

    @property
    def has_host(self) -> bool:
        """Whether a backend was asked for whose kernels call the others' regions."""
        return not {"native", PORTABLE}.isdisjoint(self.backends)

    @property
    def is_static(self) -> bool:
        return self.quantization is not None and self.quantization.mode == "int8-static"

    @property
    def is_half(self) -> bool:
        return self.quantization is not None and self.quantization.mode == "fp16"


def _vulkan(recipe: Recipe) -> Backend:
    # Imported late, since it is large and few compiles need it.
    from rushlight.compiler.backends.vulkan.backend import VulkanBackend

    return VulkanBackend(recipe.blocked, recipe.is_half, recipe.uses_images)


BACKENDS: dict[str, Callable[[Recipe], Backend]] = {
    "native": lambda recipe: NativeBackend(recipe.targets, recipe.blocked),
    PORTABLE: lambda recipe: PortableBackend(calls_others=PORTABLE in recipe.backends),
    "xnnpack": lambda recipe: XnnpackBackend(recipe.has_host, recipe.most_xnnpack_terms),
    "vulkan": _vulkan,
}
"""The compile halves."""


def _names(option: str, given: object) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise CompileError(f"`{option}` must be one name or several, not {given!r}.")
    return list(dict.fromkeys(map(str, names)))


def _check_backends(names: list[str], uses_images: bool) -> None:
    known = [*BACKENDS, REFERENCE]
    for name in names:
        if name not in known:
            raise CompileError(
                f"This release has no backend named {name!r}. Choose from: {', '.join(known)}."
            )
    if REFERENCE in names[:-1]:
        raise CompileError(
            'The "reference" backend runs every operator, so no backend after it would be used. '
            "Put it last in `backends`, or leave it out."
        )
    if uses_images and "vulkan" not in names:
        raise CompileError('`vulkan_images` needs "vulkan" among the `backends`. Add it there.')
