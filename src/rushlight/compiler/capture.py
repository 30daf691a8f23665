"""What a frontend hands to the rest of the compiler. Nothing in it needs torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rushlight.compiler.ir.graph import Module
from rushlight.format.dtypes import Array


@dataclass(frozen=True)
class Example:
    """One call of a method from the first state, and what eager PyTorch made of it."""

    method: str
    arguments: dict[str, Any]
    """By parameter name, with arrays in place of tensors."""
    result: Any
    """In the structure that a Model returns."""
    arguments_after: dict[str, Any]
    states_after: dict[str, Array] = field(default_factory=dict)
    narrowest_float: str = "float32"
    """The least precise type that eager computed in: "bfloat16", "float16" or "float32"."""
    intermediates: dict[str, Array] = field(default_factory=dict)
    """If they were asked for, what eager's operators make of each value of the graph, by name."""


@dataclass(frozen=True)
class Capture:
    module: Module
    examples: list[Example]
    """Empty when no check was asked for, or the source has no example inputs."""
    custom_operators: dict[str, Callable[..., Any]] = field(default_factory=dict)
    """The eager implementation of each torch.library operator, taking and giving arrays."""
