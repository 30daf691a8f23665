"""The portable backend's compile half. Its regions have only the steps that every region gets."""

from collections.abc import Sequence

from rushlight.compiler.backends.base import Backend, CompiledRegion
from rushlight.compiler.ir.effects import with_nested
from rushlight.compiler.ir.graph import Node, Region
from rushlight.compiler.loops.coverage import why_not_lowerable
from rushlight.format.steps import PORTABLE


class PortableBackend(Backend):
    name = PORTABLE

    def __init__(self, calls_others: bool = True) -> None:
        self.calls_others = calls_others

    def why_declined(self, node: Node) -> str | None:
        return why_not_lowerable(node)

    def compile(self, region: Region, nodes: Sequence[Node]) -> CompiledRegion:
        called = (inner for node in nodes for inner in with_nested(node) if inner.callee)
        return CompiledRegion([], b"", objects=[node.called_region for node in called])
