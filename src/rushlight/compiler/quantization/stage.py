"""Quantisation as a stage of the pipeline."""

from collections import Counter
from typing import NamedTuple

from rushlight.compiler.capture import Capture
from rushlight.compiler.ir.builder import nodes_of, operands
from rushlight.compiler.ir.graph import Constant, Module
from rushlight.compiler.ir.verifier import verify
from rushlight.compiler.quantization.dynamic import quantize_dynamically
from rushlight.compiler.quantization.half import halve_weights
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.static import quantize_statically
from rushlight.compiler.quantization.weights import Loss
from rushlight.compiler.self_check.findings import Findings

_WORST_SHOWN = 3


class Quantized(NamedTuple):
    mode: str | None
    losses: list[Loss]
    elements: int
    bytes_before: int
    bytes_after: int

    @property
    def size(self) -> str:
        return _size(self.bytes_after)

    def report(self, findings: Findings) -> None:
        """Says what was saved, and where most is lost."""
        mode, losses, elements, before, after = self
        if mode is None:
            return
        if not losses:
            others = ' Convolutions need "int8-static".' if mode in ("int8", "int4") else ""
            findings.warn(
                f"Nothing was quantised: no layer is one that {mode} would make smaller.{others}"
            )
            return
        counts = Counter(loss.form for loss in losses)
        forms = " and ".join(f"{n} to {form}" for form, n in counts.items())
        worst = sorted(losses, key=lambda loss: -loss.error)[:_WORST_SHOWN]
        named = ", ".join(f"{loss.layer} ({loss.error:.2%})" for loss in worst)
        findings.notes += [
            f"Quantised {len(losses)} weights ({forms}), from {_size(before)} to {_size(after)}: "
            f"{1 - after / before:.0%} saved, at {8 * after / elements:.1f} bits a weight.",
            f"The layers that lose most: {named}.",
        ]


def quantize_module(captured: Capture, options: Quantization, backends: set[str]) -> Quantized:
    """Rewrites the captured module."""
    module = captured.module
    options.require_known_names(module)
    elements, before = _measure(module)
    if options.mode is None:
        losses = []
    elif options.mode == "fp16":
        losses = halve_weights(module, options)
    else:
        is_static = options.mode == "int8-static"
        losses = quantize_statically(captured, options, "xnnpack" in backends) if is_static else []
        losses += quantize_dynamically(captured, options)
    verify(module, after="quantising")
    return Quantized(options.mode, losses, elements, before, _measure(module)[1])


def _measure(module: Module) -> tuple[int, int]:
    """The weights' elements and bytes."""
    constants = {x for node in nodes_of(module) for x in operands(node) if isinstance(x, Constant)}
    return sum(x.rows.size for x in constants), sum(x.rows.nbytes for x in constants)


def _size(nbytes: int) -> str:
    return f"{nbytes / 1e6:.1f} MB" if nbytes >= 1e6 else f"{nbytes / 1e3:.1f} kB"
