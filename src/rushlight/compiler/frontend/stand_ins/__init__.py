"""What is traced in place of the parts of PyTorch that export cannot follow, or would freeze."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from rushlight.compiler.frontend.decompositions.sound import istft, stft
from rushlight.compiler.frontend.stand_ins import (
    detectors,
    fake_quantizers,
    probabilities,
    recurrent,
    transformer,
)
from rushlight.compiler.frontend.stand_ins.replacing import ReplacedOperators, stands_in_for

stands_in_for(torch.stft, torch.Tensor.stft)(stft)
stands_in_for(torch.istft, torch.Tensor.istft)(istft)


@contextmanager
def standing_in(module: torch.nn.Module) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(ReplacedOperators())
        for family in (detectors, fake_quantizers, probabilities, recurrent, transformer):
            for replacement in family.replacements(module):
                stack.enter_context(replacement)
        yield
