"""The layers and distributions that validate their inputs, or skip work, by looking at them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.nn import functional
from torch.nn.modules.adaptive import _ASMoutput

from rushlight.compiler.frontend.decompositions.idioms import require
from rushlight.compiler.frontend.stand_ins.replacing import (
    Function,
    Replacements,
    replaced_method,
    stands_in_for,
)


def replacements(module: nn.Module) -> Replacements:
    yield replaced_method(Distribution, "__init__", _validate_when_run)
    yield replaced_method(Distribution, "_validate_sample", _validate_when_run)
    yield replaced_method(nn.AdaptiveLogSoftmaxWithLoss, "forward", _adaptive_loss)
    yield replaced_method(nn.AdaptiveLogSoftmaxWithLoss, "predict", _adaptive_prediction)


def _validate_when_run(
    validate: Function, distribution: Distribution, *args: object, **kwargs: object
) -> None:
    def is_all_true(_: Function, is_valid: Tensor) -> bool:
        require(is_valid.all(), f"{type(distribution).__name__} was given an invalid value")
        return True

    with replaced_method(torch, "_is_all_true", is_all_true):
        validate(distribution, *args, **kwargs)


@stands_in_for(functional.gaussian_nll_loss)
def _gaussian_loss(*args: Any, **kwargs: Any) -> Tensor:
    def is_any_true(_: Function, is_negative: Tensor) -> bool:
        require(~is_negative.any(), "gaussian_nll_loss was given a negative variance")
        return False

    with replaced_method(torch, "any", is_any_true):
        return functional.gaussian_nll_loss(*args, **kwargs)


def _adaptive_loss(
    _: Function, layer: nn.AdaptiveLogSoftmaxWithLoss, input_: Tensor, target_: Tensor
) -> _ASMoutput:
    scores = layer.log_prob(torch.atleast_2d(input_))
    output = scores.gather(1, target_.reshape(-1, 1)).view(target_.shape)
    return _ASMoutput(output, -output.mean())


def _adaptive_prediction(
    _: Function, layer: nn.AdaptiveLogSoftmaxWithLoss, input: Tensor
) -> Tensor:
    return layer.log_prob(input).argmax(1)
