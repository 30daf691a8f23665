"""Lets one trace of a vision transformer serve every size of image."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch

_METHOD = "interpolate_pos_encoding"


@contextmanager
def always_interpolating(model: torch.nn.Module) -> Iterator[None]:
    """transformers skips that at the size it was trained on, unless it is told of a trace."""
    with ExitStack() as stack:
        for kind in {type(module) for module in model.modules()}:
            if callable(method := getattr(kind, _METHOD, None)):
                told = patch.object(torch.jit, "is_tracing", lambda: True)(method)
                stack.enter_context(patch.object(kind, _METHOD, told))
        yield
