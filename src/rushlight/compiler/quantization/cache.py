"""Chooses the type in which each layer of a language model keeps its keys and values."""

from collections.abc import Collection

from rushlight.compiler.capture import CacheOracle, Capture
from rushlight.compiler.quantization.cache_storage import narrow_states
from rushlight.compiler.quantization.options import CACHE_LIMIT, Quantization
from rushlight.compiler.self_check.findings import Findings

_PREFER_FLOAT32 = frozenset({"vulkan", "xnnpack"})
"""With these, attention may have to read a widened copy of the cache."""
_UNASKED_LIMIT = 0.005
"""Well below what any quantised weights lose."""
_MOST_HALF = 4096
"""Other texts may give larger values than the example does, and float16 ends at 16 times this."""


def narrow_cache(
    captured: Capture, options: Quantization, backends: Collection[str], findings: Findings
) -> None:
    """Rewrites the captured module."""
    form = options.cache or ("float16" if _PREFER_FLOAT32.isdisjoint(backends) else "float32")
    if captured.cache is None or form == "float32" or not (peaks := captured.cache.peaks):
        return
    limit = CACHE_LIMIT if options.cache else _UNASKED_LIMIT
    layers, loss = _layers_within(captured.cache, form, limit)
    states = [state for method in captured.module.methods for state in method.states]
    narrow_states(captured.module, [x for x in states if x.cache and x.cache.layer in layers], form)
    if layers:
        findings.notes.append(
            f"The cache is in {form}, which moves the logits by {loss:.2%} (root mean square)."
        )
    if spared := sorted(peaks.keys() - layers):
        report = findings.warn if options.cache else findings.notes.append
        report(
            f"The cache of layer{'s' * (len(spared) > 1)} {', '.join(map(str, spared))} stays in "
            f"float32. Its values reach {max(peaks[layer] for layer in spared):.0f}, and in {form} "
            f"they could overflow, or would move the logits by more than {limit:.1%}."
        )


def _layers_within(cache: CacheOracle, form: str, limit: float) -> tuple[list[int], float]:
    """Rounding grows with the values, so the layers with the largest go first: 1, 2, 4 of them."""
    peaks = cache.peaks
    layers = [layer for layer in peaks if form != "float16" or peaks[layer] <= _MOST_HALF]
    layers.sort(key=lambda layer: -peaks[layer])
    spared = 0
    while spared < len(layers):
        if (loss := cache.loss(form, layers[spared:])) <= limit:
            return layers[spared:], loss
        spared = max(2 * spared, 1)
    return [], 0.0
