"""A method's decomposed program, with the sizes that it serves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.export import ExportedProgram

from rushlight.compiler.frontend.exported.entry import Entry
from rushlight.compiler.frontend.exported.weights import Weights
from rushlight.compiler.frontend.importing.methods import import_method
from rushlight.compiler.frontend.importing.scope import (
    MethodContext,
    Scope,
    SymbolNames,
    UnimportableError,
)
from rushlight.compiler.frontend.sizes import promises
from rushlight.compiler.frontend.sizes.serving import Served
from rushlight.compiler.ir.graph import Method


@dataclass(frozen=True)
class Fitted:
    entry: Entry
    program: ExportedProgram
    """The entry's, decomposed."""
    served: Served | None
    """None if every size is fixed."""

    @property
    def caveats(self) -> list[str]:
        if self.served is None or not self.served.unshown:
            return []
        return [
            f"The method {self.entry.name!r} refuses calls in which "
            f"{' or '.join(self.served.unshown)} is 0 or 1. torch.export assumed larger sizes, and "
            "the program does not show what the model does at these. To serve them, compile the "
            "nn.Module itself, with dynamic_shapes."
        ]

    def import_method(
        self, weights: Weights, custom_operators: dict[str, Callable[..., Any]]
    ) -> Method:
        try:
            if self.served is None:
                scope = Scope(MethodContext(SymbolNames(), frozenset(), custom_operators))
            else:
                scope = self.served.open_scope(custom_operators)
            return import_method(self.entry, self.program, weights, scope)
        except UnimportableError as reason:
            raise reason.of_method(self.entry.name) from None

    def refuse_if_narrowed(self, method: Method) -> None:
        if self.entry.module is not None:
            promises.refuse_fixed_axes(self.entry, self.program)
            if self.served is not None:
                promises.refuse_narrowed(self.served, self.entry, method)
