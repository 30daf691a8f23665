"""The C of a library: the kernels of each level, and their table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rushlight.core import declarations
from rushlight.format.kernel_text import KernelText
from rushlight.format.levels import Level, architecture_of
from rushlight.sdk.code import Code, braced, c_text, string_literal
from rushlight.sdk.toolchain import Source

ABI = f"#include <stdint.h>\n\n{declarations()}\n"
"""Every file begins with this."""
EXPORT = c_text(__package__, "library.h")
SIZES = c_text(__package__, "sizes.h")


def entry_name(number: int, level: Level) -> str:
    return f"rl_run_{number}_{level.name}"


@dataclass(frozen=True)
class MachineCode:
    """The generated C of a program. Entry points are numbered as `ids` are."""

    ids: Sequence[str]
    platforms: Mapping[str, Sequence[Level]]
    sources: Mapping[Level, Source]
    interfaces: Sequence[Sequence[int]]
    parts: Mapping[Level, Sequence[Source]] = field(default_factory=dict)
    """The sources again, in the pieces from which a .rush file's libraries are built."""

    def parts_for(self, platform: str) -> list[Source]:
        return [part for level in self.platforms[platform] for part in self.parts[level]]

    def kernels(self, platform: str) -> dict[Level, Source]:
        return {level: self.sources[level] for level in self.platforms[platform]}

    def text(self) -> KernelText:
        sources: dict[str, dict[str, str]] = {}
        for platform in self.platforms:
            texts = {level.name: source.text for level, source in self.kernels(platform).items()}
            sources.setdefault(architecture_of(platform), {}).update(texts)
        return KernelText(self.ids, self.interfaces, sources)

    def entries(self, levels: Iterable[Level]) -> list[str]:
        return [entry_name(n, level) for level in levels for n in range(len(self.ids))]

    def define_registry(self, code: Code, platform: str, name: str) -> None:
        """NAME_kernels and NAME_registry."""
        kernels = self._declare_entries(code, platform)
        interfaces = self._declare_interfaces(code, platform)
        code.array(f"const rushlight_kernel {name}_kernels", [*kernels, "{0}"])
        code.array("static const int64_t *const INTERFACES", [*interfaces, "NULL"])
        code.line(f"const rushlight_registry {name}_registry = {{{name}_kernels, INTERFACES}};")

    def _declare_entries(self, code: Code, platform: str) -> list[str]:
        """Gives the rl_kernel of each."""
        rows = []
        for number, kernel in enumerate(self.ids):
            for level in self.platforms[platform]:
                entry = entry_name(number, level)
                code.line(f"int32_t {entry}(rl_context *context);")
                rows.append(braced([*map(string_literal, (kernel, level.name)), entry]))
        return rows

    def _declare_interfaces(self, code: Code, platform: str) -> list[str]:
        """Gives the interface of each entry."""
        for number, interface in enumerate(self.interfaces):
            numbers = braced(f"(int64_t){x % 2**64}u" if abs(x) >> 31 else x for x in interface)
            code.line(f"static const int64_t interface_{number}[] = {numbers};")
        return [f"interface_{n}" for n in range(len(self.ids)) for _ in self.platforms[platform]]

    def library_table(self, platform: str) -> Source:
        """With the kernels, it makes the library that a .rush file holds."""
        table = Code()
        rows = self._declare_entries(table, platform)
        interfaces = self._declare_interfaces(table, platform)
        table.array("static const rl_kernel kernels", rows)
        table.array("RL_EXPORT const int64_t *const rushlight_interfaces", interfaces)
        members = braced(["RL_ABI_VERSION", len(rows), "kernels"])
        table.line(f"RL_EXPORT const rl_library rushlight_library = {members};")
        return Source(f"{ABI}{EXPORT}{table}\n")
