"""The parts of nn.Transformer that look inside a mask to choose a faster path."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.modules import transformer

from rushlight.compiler.frontend.stand_ins.replacing import (
    Function,
    Replacements,
    replaced,
    replaced_method,
)


def replacements(module: nn.Module) -> Replacements:
    yield replaced(transformer._detect_is_causal_mask, _is_said_to_be_causal)
    yield without_fast_paths()


@contextmanager
def without_fast_paths() -> Iterator[None]:
    """Ordinary operators in place of the fused ones, which take a float mask for a boolean one.

    Padding still comes out as it does from those.
    """
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    cutting = replaced_method(nn.TransformerEncoder, "forward", _encode)
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with cutting if was_enabled else nullcontext():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def _is_said_to_be_causal(
    _: Function, mask: Tensor | None, is_causal: bool | None = None, size: int | None = None
) -> bool:
    """A mask that happens to be causal gives the same answer when applied like any other."""
    return is_causal is True


def _encode(
    forward: Callable[..., Tensor],
    encoder: nn.TransformerEncoder,
    src: Tensor,
    mask: Tensor | None = None,
    src_key_padding_mask: Tensor | None = None,
    is_causal: bool | None = None,
) -> Tensor:
    """Eager cuts off padding that comes last in every row, and puts zeros in its place."""
    checks_mask = getattr(encoder, "mask_check", True)
    if (
        src_key_padding_mask is None
        or mask is not None
        or src.dim() != 3
        or not getattr(encoder, "use_nested_tensor", False)
        # Eager runs the branches of torch.cond through Dynamo, where it cannot check a mask.
        or (checks_mask and torch.compiler.is_dynamo_compiling())
        or encoder.layers[0].training
        or torch.is_autocast_enabled()
    ):
        return forward(encoder, src, mask, src_key_padding_mask, is_causal)
    is_padding = src_key_padding_mask != 0
    is_cut = torch.arange(src.shape[1]) >= (~is_padding).sum(1, keepdim=True)
    if checks_mask:
        is_cut = is_cut & (is_cut == is_padding).all()
    else:
        is_padding = is_cut
    for layer in encoder.layers:
        src = layer(src, src_mask=None, is_causal=False, src_key_padding_mask=is_padding)
    src = src.masked_fill(is_cut.unsqueeze(2), 0)
    return src if encoder.norm is None else encoder.norm(src)
