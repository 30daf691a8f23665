"""The modules of quantisation-aware training, which branch on switches that are buffers."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from rushlight.compiler.frontend.stand_ins.replacing import Replacements


def replacements(module: nn.Module) -> Replacements:
    for part in module.modules():
        # By name, since torch.ao and torchao each have these classes.
        kinds = {kind.__name__ for kind in type(part).__mro__}
        if "FakeQuantizeBase" in kinds and "FusedMovingAvgObsFakeQuantize" not in kinds:
            yield _switches_as_numbers(part)


@contextmanager
def _switches_as_numbers(quantizer: nn.Module) -> Iterator[None]:
    """An attribute hides the buffer of its name."""
    names = [name for name in quantizer._buffers if name.endswith("_enabled")]
    vars(quantizer).update({name: tuple(quantizer._buffers[name].tolist()) for name in names})
    try:
        yield
    finally:
        for name in names:
            del vars(quantizer)[name]
