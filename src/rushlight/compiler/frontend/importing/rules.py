"""One call of an operator in the FX graph, and the table of calls that get special treatment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from rushlight.compiler.frontend.importing import expressions
from rushlight.compiler.frontend.importing.scope import Scope
from rushlight.compiler.ir.symbolic import Shape
from rushlight.format.dtypes import DType


@dataclass(frozen=True)
class Site:
    scope: Scope
    node: torch.fx.Node
    imported: dict[torch.fx.Node, Any]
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

    @property
    def uses_only_first_result(self) -> bool:
        return all(user.args[1] == 0 or not user.users for user in self.node.users)


Rule = Callable[..., Any]
"""Takes a Site and the call's arguments. Gives its result, or NotImplemented to import it as is."""

_Function = TypeVar("_Function", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[_Function], _Function]:
    """Registers a rule under names such as "view", in "aten::" unless they say."""

    def register(function: _Function) -> _Function:
        RULES.update({name if "::" in name else f"aten::{name}": function for name in names})
        return function

    return register
