"""The compile half of a backend: all that the pipeline knows of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rushlight.compiler.ir.graph import Constant, Node, Region
from rushlight.format.program import KernelId, Library, MemoryPlan


@dataclass(frozen=True, eq=False)
class CompiledRegion:
    """The backend's part of a handle."""

    parameters: list[Constant]
    fingerprint: bytes
    """Differs whenever the code does."""
    memory: MemoryPlan = field(default_factory=MemoryPlan)
    failures: tuple[str, ...] = ()
    payload: bytes = b""


class Backend(Protocol):
    name: str

    def why_declined(self, node: Node) -> str | None:
        """Why the backend cannot run this node, or None if it can. Ignores nested nodes."""

    def compile(self, region: Region, nodes: Sequence[Node]) -> CompiledRegion: ...

    def link(self, kernels: Mapping[KernelId, CompiledRegion]) -> list[Library]:
        """Builds what the backend's regions share, once all of them are compiled."""
