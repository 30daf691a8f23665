"""The native backend's compile half."""

import hashlib
from collections.abc import Mapping, Sequence

from rushlight.compiler.backends.base import Backend, CompiledRegion
from rushlight.compiler.backends.native.entry import Unit, failures_of, objects_of
from rushlight.compiler.backends.native.library import (
    entry_name,
    kernel_source,
    plain_source,
    support,
    table_source,
)
from rushlight.compiler.backends.native.schedules import INTEGER_PRODUCTS, TEMPLATES
from rushlight.compiler.backends.native.targets import Level, resolve_targets
from rushlight.compiler.backends.native.toolchain import Source, Toolchain
from rushlight.compiler.ir.builder import nodes_of
from rushlight.compiler.ir.graph import Module, Node, Region
from rushlight.compiler.loops.lowering import lower
from rushlight.compiler.loops.support import why_not_lowerable
from rushlight.compiler.memory import plan_memory
from rushlight.format.program import KernelId, Library


class NativeBackend(Backend):
    name = "native"
    calls_others = True

    def __init__(self, targets: Sequence[str], disabled: frozenset[str]) -> None:
        self._platforms = resolve_targets(targets)
        self._toolchains = {platform: Toolchain.find(platform) for platform in self._platforms}
        self._units: dict[Level, Unit] = {}
        self._fuses_loops = "loop-fusion" not in disabled
        self._compiled: list[CompiledRegion] = []

    def survey(self, module: Module) -> None:
        if not any(node.op in INTEGER_PRODUCTS for node in nodes_of(module)):
            for platform, levels in self._platforms.items():
                self._platforms[platform] = [*dict.fromkeys(x.extends or x for x in levels)]
        self._units = {
            level: Unit(level) for levels in self._platforms.values() for level in levels
        }

    def why_declined(self, node: Node) -> str | None:
        return why_not_lowerable(node)

    def compile(self, region: Region, nodes: Sequence[Node]) -> CompiledRegion:
        lowered = lower(region, nodes, TEMPLATES, self._fuses_loops)
        arena = plan_memory(lowered, set(region.symbols))
        digest = hashlib.sha256()
        for level, unit in self._units.items():
            unit.add_entry(entry_name(len(self._compiled), level), region, lowered, arena)
            digest.update(kernel_source(level, "").text.encode() + unit.digest.digest())
        self._compiled.append(
            CompiledRegion(
                lowered.weights,
                digest.digest(),
                arena.describe(),
                failures_of(lowered),
                objects=objects_of(lowered),
            )
        )
        return self._compiled[-1]

    def link(
        self, kernels: Mapping[KernelId, CompiledRegion], glue: Sequence[str]
    ) -> list[Library]:
        if not kernels:
            return []
        id_of = {compiled: kernel for kernel, compiled in kernels.items()}
        ids = [id_of[compiled] for compiled in self._compiled]
        return [
            Library(
                platform,
                tuple(level.name for level in levels),
                self._toolchains[platform].build_library(
                    [*self._sources(platform, ids), *map(plain_source, glue)]
                ),
            )
            for platform, levels in self._platforms.items()
        ]

    def _sources(self, platform: str, ids: Sequence[KernelId]) -> list[Source]:
        levels = self._platforms[platform]
        kernels = [kernel_source(level, str(self._units[level])) for level in levels]
        return [*kernels, table_source(ids, levels), plain_source(support("pool.c"))]
