"""One call of an operator in the FX graph, and the table of calls that get special treatment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from rushlight.compiler.frontend.exported.fx import operand_of
from rushlight.compiler.frontend.importing import expressions
from rushlight.compiler.frontend.importing.operands import Results
from rushlight.compiler.frontend.importing.scope import Scope
from rushlight.compiler.ir.graph import Argument, Value
from rushlight.compiler.ir.symbolic import Shape
from rushlight.format.dtypes import DType


@dataclass(frozen=True)
class Site:
    scope: Scope
    node: torch.fx.Node
    imported: dict[torch.fx.Node, Results]
    """What each earlier node of the graph became."""

    @property
    def fake(self) -> Any:
        """Torch's stand-in for the result."""
        return self.node.meta.get("val")

    @property
    def shape(self) -> Shape:
        return expressions.shape_of(self.scope, self.fake)

    @property
    def dtype(self) -> DType:
        return expressions.dtype_of(self.fake)

    def traced(self, position: int) -> torch.Tensor:
        """Torch's stand-in for an argument."""
        fake: torch.Tensor = operand_of(self.node, position).meta["val"]
        return fake

    def look_up(self, argument: object) -> Any:
        """One of the node's arguments as it was imported. Only the schema knows its type."""
        if isinstance(argument, list | tuple):
            return [self.look_up(item) for item in argument]
        if isinstance(argument, dict):
            return {name: self.look_up(item) for name, item in argument.items()}
        return self.imported[argument] if isinstance(argument, torch.fx.Node) else argument

    def emit(self, op: str, *args: Argument) -> Value:
        """A node that gives the call's own result."""
        return self.scope.emit(op, list(args), self.dtype, self.shape)


Rule = Callable[..., Results]
"""Takes a Site and the call's arguments. Gives its result."""

_Function = TypeVar("_Function", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[_Function], _Function]:
    """Registers a rule under names such as "view", in "aten::" unless they say."""

    def register(function: _Function) -> _Function:
        RULES.update({name if "::" in name else f"aten::{name}": function for name in names})
        return function

    return register
