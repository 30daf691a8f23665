"""Quantisation-aware training's modules and functions, which look at their own state.

Classes go by name, since torch.ao and torchao each have their own.
"""

import sys
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rushlight.compiler.frontend.decompositions import fake_quantization
from rushlight.compiler.frontend.stand_ins.replacing import (
    Replacements,
    replaced,
    replaced_attributes,
    stands_in_for,
)
from rushlight.errors import CompileError

_RANGE_OBSERVERS = {"MinMaxObserver", "PerChannelMinMaxObserver"}
_LEARNERS = {"LearnableFakeQuantize", "_LearnableFakeQuantize"}
_STILL_OBSERVERS = {"FixedQParamsObserver"}


def replacements(module: nn.Module) -> Replacements:
    for path, part in module.named_modules():
        if isinstance(vars(part).get("_packed_params"), torch.ScriptObject):
            raise CompileError(
                f"The layer {path!r} holds weights that torch.ao.quantization packed for its own "
                "kernels, which torch.export cannot read. Compile the float model with `quantize`, "
                "or quantise it with torchao."
            )
        kinds = _kinds(part)
        if "FakeQuantizeBase" not in kinds or "FusedMovingAvgObsFakeQuantize" in kinds:
            continue
        switches = {n: b.tolist() for n, b in part.named_buffers(recurse=False) if "_enabled" in n}
        yield replaced_attributes(part, **switches)
        observes = switches.get("static_enabled", switches.get("observer_enabled")) == [1]
        if observes:
            yield from _observing(path, part.activation_post_process)
        if type(part).__name__ in _LEARNERS and getattr(part, "_initialized", True):
            yield replaced_attributes(part, forward=partial(_learnt, part, observes))


def _kinds(module: nn.Module) -> set[str]:
    return {kind.__name__ for kind in type(module).__mro__}


def _observing(path: str, observer: Any) -> Replacements:
    """Eval mode does not stop an observer, so its range is state."""
    if _kinds(observer) & _STILL_OBSERVERS:
        return
    if not (_kinds(observer) & _RANGE_OBSERVERS and observer.min_val.numel()):
        raise CompileError(
            f"The fake quantiser {path!r} still observes its inputs, and has yet to see any or "
            "keeps more than their range. Run the model on some data, then call "
            "model.apply(disable_observer)."
        )
    home = sys.modules[observer._calculate_qparams.__module__]
    yield replaced(home.check_min_max_valid, lambda *_: True)
    yield replaced_attributes(
        observer,
        forward=partial(_observe, observer),
        calculate_qparams=lambda: observer._calculate_qparams(
            observer.min_val.view(-1), observer.max_val.view(-1)
        ),
    )


def _observe(observer: Any, x: Tensor) -> Tensor:
    ends = observer.min_val, observer.max_val
    rate = getattr(observer, "averaging_constant", None)
    axis = getattr(observer, "ch_axis", None)
    for end, moved in zip(ends, fake_quantization.moved_range(x, *ends, rate, axis), strict=True):
        end.copy_(moved)
    return x


def _learnt(quantizer: Any, observes: bool, x: Tensor) -> Tensor:
    """The original writes these values into its parameters through `.data`, which export loses."""
    scale, zero = quantizer.scale, quantizer.zero_point
    if observes:
        quantizer.activation_post_process(x)
        scale, zero = quantizer.activation_post_process.calculate_qparams()
    elif hasattr(quantizer, "static_enabled"):  # only torch.ao's has a least scale
        scale = torch.maximum(scale, quantizer.eps)
    if quantizer.fake_quant_enabled != [1]:
        return x
    is_symmetric = quantizer.qscheme in (torch.per_tensor_symmetric, torch.per_channel_symmetric)
    grid = scale, torch.zeros_like(scale) if is_symmetric else zero.float()
    limits = quantizer.quant_min, quantizer.quant_max
    if quantizer.qscheme in (torch.per_channel_affine, torch.per_channel_symmetric):
        return fake_quantization.learnt_per_channel(x, *grid, quantizer.ch_axis, *limits)
    return fake_quantization.learnt_per_tensor(x, *grid, *limits)


# Export has no rules for the shapes of these, and runs them for real only at fixed sizes.
stands_in_for(torch.fake_quantize_per_tensor_affine)(fake_quantization.rounded_per_tensor)
stands_in_for(torch.fake_quantize_per_channel_affine)(fake_quantization.rounded_per_channel)
stands_in_for(torch._fake_quantize_learnable_per_tensor_affine)(fake_quantization.learnt_per_tensor)
stands_in_for(torch._fake_quantize_learnable_per_channel_affine)(
    fake_quantization.learnt_per_channel
)
