"""The compile half of a backend: all that the pipeline knows of one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from rushlight.compiler.ir.graph import Constant, Module, Node, Region
from rushlight.format.program import KernelId, Library, MemoryPlan

Interfaces: TypeAlias = Mapping[KernelId, Sequence[int]]
"""What each kernel assumes of its file."""


@dataclass(frozen=True, eq=False)
class CompiledRegion:
    """The backend's part of a handle."""

    parameters: list[Constant]
    fingerprint: bytes
    """Differs whenever the code does."""
    memory: MemoryPlan = field(default_factory=MemoryPlan)
    failures: tuple[str, ...] = ()
    payload: bytes = b""
    objects: list[Region] = field(default_factory=list)
    """The regions that it calls, in the order in which it takes them."""


class Backend(ABC):
    name: str
    calls_others = False
    """Whether its regions can hold calls to those of the backends that are preferred to it."""
    is_callable = True
    """Whether such a call can reach its regions."""
    explains_itself = True
    """Whether the printed program should say why it declined a node."""
    needs: str | None = None
    """What a device must have to run its regions. The workstation may lack it."""

    def survey(self, module: Module) -> None:  # noqa: B027
        """Sees the whole module, before it is asked about any node."""

    @abstractmethod
    def why_declined(self, node: Node) -> str | None:
        """Why the backend cannot run this node, or None if it can. Ignores nested nodes."""

    def why_not_worthwhile(self, nodes: Sequence[Node]) -> str | None:
        """Why these connected nodes do not repay a boundary of their own, or None if they do."""
        return None

    def divide(self, nodes: list[Node]) -> list[list[Node]]:
        """Cuts consecutive nodes that it has taken into regions, keeping their order."""
        return [nodes]

    def arrange(self, region: Region, nodes: Sequence[Node]) -> None:  # noqa: B027
        """May reorder or extend what the region takes and gives, and choose its `orders`."""

    @abstractmethod
    def compile(self, region: Region, nodes: Sequence[Node]) -> CompiledRegion: ...

    def begin_linking(self) -> None:  # noqa: B027 (most backends have nothing to begin)
        """Every region has been compiled. Slow work may go on in the background until `link`."""

    def link(
        self, kernels: Mapping[KernelId, CompiledRegion], interfaces: Interfaces
    ) -> list[Library]:
        """Builds what the backend's regions share, once all of them are compiled."""
        return []
