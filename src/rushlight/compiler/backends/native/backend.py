"""The native backend's compile half."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import TypeAlias

from rushlight.compiler.backends.base import Backend, CompiledRegion, Interfaces
from rushlight.compiler.backends.native.entry import failures_of, objects_of, write_entry
from rushlight.compiler.backends.native.headers import kernel_source
from rushlight.compiler.backends.native.schedules import TEMPLATES
from rushlight.compiler.backends.native.schedules.bands import fuse_bands
from rushlight.compiler.backends.native.schedules.squeezes import total_lines
from rushlight.compiler.backends.native.schedules.streams import join_streams
from rushlight.compiler.backends.native.schedules.zeros import skip_zeros
from rushlight.compiler.backends.native.unit import Unit
from rushlight.compiler.ir.builder import allows_halves, nodes_of
from rushlight.compiler.ir.graph import Module, Node, Region
from rushlight.compiler.loops.coverage import why_not_lowerable
from rushlight.compiler.loops.likeness import likeness_of
from rushlight.compiler.loops.lowering import lower
from rushlight.compiler.loops.memory import Arena, plan_memory
from rushlight.compiler.loops.steps import LoweredRegion
from rushlight.compiler.loops.templates import quantized
from rushlight.format.levels import Level, level_for_floats
from rushlight.format.program import KernelId, Library
from rushlight.sdk.library import MachineCode, entry_name
from rushlight.sdk.targets import BUNDLE_ONLY, resolve_targets
from rushlight.sdk.toolchain import Source, Toolchain

_Units: TypeAlias = Mapping[Level, Unit]
_Platforms: TypeAlias = Mapping[str, Sequence[Level]]


class NativeBackend(Backend):
    name = "native"
    calls_others = True

    def __init__(self, targets: Sequence[str], disabled: frozenset[str]) -> None:
        self._platforms = resolve_targets(targets)
        self._bundled = resolve_targets(targets, is_bundled=True)
        self._toolchains = {platform: Toolchain.find(platform) for platform in self._platforms}
        self._units: dict[Level, Unit] = {}
        self._fuses_loops = "loop-fusion" not in disabled
        self._skips_zeros = "zero-skipping" not in disabled
        self._compiled: list[CompiledRegion] = []
        self._lowered: list[tuple[Region, LoweredRegion, Arena]] = []
        self._interfaces: Interfaces = {}

    def survey(self, module: Module) -> None:
        if not any(node.op in quantized.RULES for node in nodes_of(module)):
            has_halves = allows_halves(module)
            for platform, levels in (*self._platforms.items(), *self._bundled.items()):
                levels[:] = dict.fromkeys(level_for_floats(x, platform, has_halves) for x in levels)
        described_once = cache(likeness_of)
        self._units = {
            level: Unit(level, described_once) for level in chain(*self._platforms.values())
        }

    def why_declined(self, node: Node) -> str | None:
        return why_not_lowerable(node)

    def compile(self, region: Region, nodes: Sequence[Node]) -> CompiledRegion:
        lowered = lower(region, nodes, TEMPLATES, self._fuses_loops)
        if self._fuses_loops:
            total_lines(lowered.steps)
            fuse_bands(lowered)
            join_streams(lowered.steps)
        if self._skips_zeros:
            skip_zeros(lowered)
        arena = plan_memory(lowered, set(region.symbols))
        digest = hashlib.sha256()
        for level, unit in self._units.items():
            body = write_entry(unit, region, lowered, arena)
            unit.add_entry(entry_name(len(self._compiled), level), body)
            digest.update(kernel_source(level, "").text.encode() + unit.digest.digest())
        memory, failures, objects = arena.describe(), failures_of(lowered), objects_of(lowered)
        done = CompiledRegion(lowered.weights, digest.digest(), memory, failures, objects=objects)
        self._compiled.append(done)
        self._lowered.append((region, lowered, arena))
        return done

    def begin_linking(self) -> None:
        for platform in self._platforms.keys() - {*BUNDLE_ONLY} if self._compiled else ():
            parts = (_parts(self._units[level]) for level in self._platforms[platform])
            self._toolchains[platform].begin([*chain(*parts)])

    def link(
        self, kernels: Mapping[KernelId, CompiledRegion], interfaces: Interfaces
    ) -> list[Library]:
        if not kernels:
            return []
        id_of = {compiled: kernel for kernel, compiled in kernels.items()}
        self._interfaces = {id_of[x]: interfaces[id_of[x]] for x in self._compiled}
        return self._libraries(self._units, self._platforms)

    def code(self) -> MachineCode:
        return self._code(self._units, self._platforms)

    @property
    def bundles_more(self) -> bool:
        """Whether a bundle has levels that the file does without."""
        return self._bundled != self._platforms

    def bundled(self) -> tuple[MachineCode, list[Library]]:
        """A bundle's code, and libraries in which to check the levels that only it has."""
        units, added = dict(self._units), dict[str, list[Level]]()
        for platform, levels in self._bundled.items():
            for level in (x for x in levels if x not in self._platforms[platform]):
                added.setdefault(platform, []).append(level)
                units[level] = unit = Unit(level, likeness_of)
                for number, lowered in enumerate(self._lowered):
                    unit.add_entry(entry_name(number, level), write_entry(unit, *lowered))
        return self._code(units, self._bundled), self._libraries(units, added)

    def _code(self, units: _Units, platforms: _Platforms) -> MachineCode:
        sources = {level: kernel_source(level, str(unit)) for level, unit in units.items()}
        parts = {level: _parts(unit) for level, unit in units.items()}
        ids = [*map(str, self._interfaces)]
        return MachineCode(ids, platforms, sources, [*self._interfaces.values()], parts)

    def _libraries(self, units: _Units, platforms: _Platforms) -> list[Library]:
        code, libraries = self._code(units, platforms), []
        for platform, levels in platforms.items():
            if platform not in BUNDLE_ONLY:
                sources = [*code.parts_for(platform), code.library_table(platform)]
                built = self._toolchains[platform].build_library(sources)
                libraries.append(Library(platform, tuple(level.name for level in levels), built))
        return libraries


def _parts(unit: Unit) -> list[Source]:
    return [kernel_source(unit.level, part) for part in unit.parts()]
