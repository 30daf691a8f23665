"""The head of a masked language model, apart from its encoder."""

import copy

import torch
from torch import Tensor
from transformers import AutoModelForMaskedLM, PreTrainedModel

from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError


class MaskedHead(torch.nn.Module):
    """From the states of some tokens (count, width) to their logits (count, vocabulary).

    Each family builds its head in its own way, so the whole model runs, round an encoder that
    hands back the states that it is given.
    """

    def __init__(self, whole: PreTrainedModel) -> None:
        super().__init__()
        encoder = copy.copy(whole.base_model)
        encoder.__dict__["forward"] = _Given
        self.model = copy.copy(whole)
        self.model.__dict__["_modules"] = {**whole._modules, whole.base_model_prefix: encoder}

    def forward(self, states: Tensor) -> Tensor:
        logits: Tensor = self.model(inputs_embeds=states[None], return_dict=True).logits
        return logits[0]


class _Given:
    """Stands for any encoder's output: it has the states, and None for all else."""

    def __init__(self, *_: object, inputs_embeds: Tensor, **__: object) -> None:
        self.last_hidden_state = inputs_embeds

    def __getitem__(self, index: int) -> Tensor:
        return (self.last_hidden_state,)[index]

    def __getattr__(self, name: str) -> None:
        return None


def load_with_head(checkpoint: Checkpoint) -> PreTrainedModel:
    model: PreTrainedModel
    model, report = checkpoint.load(
        AutoModelForMaskedLM, "head", dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise UnfollowedError(
            f"The checkpoint lacks the weights of its head, such as {missing[0]}."
        )
    return model.eval()
