"""What is traced in place of the parts of PyTorch that export cannot follow, or would freeze."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from rushlight.compiler.frontend.stand_ins import (
    counts,
    detectors,
    fake_quantizers,
    probabilities,
    recurrent,
    sized,  # noqa: F401 (importing registers them)
    sound,  # noqa: F401 (importing registers it)
    transformer,
)
from rushlight.compiler.frontend.stand_ins.replacing import ReplacedOperators


@contextmanager
def standing_in(module: torch.nn.Module) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(ReplacedOperators())
        for family in (counts, detectors, fake_quantizers, probabilities, recurrent, transformer):
            for replacement in family.replacements(module):
                stack.enter_context(replacement)
        yield
