"""Finds a way to pad a text that leaves the model's answer as it was."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor
from transformers import PreTrainedModel

from rushlight.tasks.text import TOKEN_INPUTS, TextRecipe

_TOLERANCE = 1e-4


def pad(rows: list[list[int]], recipe: TextRecipe, shortest: int = 1) -> dict[str, Tensor]:
    """Ids as all of TOKEN_INPUTS, at the length of the longest row or else `shortest`."""
    shape = len(rows), max(shortest, *map(len, rows))
    fills = recipe.pad_id or 0, 0, recipe.pad_type_id
    ids, mask, types = (torch.full(shape, fill) for fill in fills)
    for number, row in enumerate(rows):
        place = number, slice(len(row)) if recipe.pad_side == "right" else slice(-len(row), None)
        ids[place], mask[place], types[place] = torch.tensor(row), 1, 0
    return dict(zip(TOKEN_INPUTS, (ids, mask, types), strict=True))


def try_model(model: PreTrainedModel, inputs: Mapping[str, object]) -> dict[str, Tensor] | None:
    """The tensors that it gives, or None if it refuses these inputs.

    A copy runs, on the same weights, since some models switch their kind of attention for good
    when they see a short input.
    """
    shared = {id(tensor): tensor for tensor in model.parameters()}
    try:
        with torch.no_grad():
            tensors = {name: torch.as_tensor(value) for name, value in inputs.items()}
            outputs = copy.deepcopy(model, shared)(**tensors, return_dict=True)
        return {name: value for name, value in outputs.items() if torch.is_tensor(value)}
    except Exception:  # a model may raise anything
        return None


def with_harmless_padding(
    recipe: TextRecipe, model: PreTrainedModel, names: list[str], rows: list[list[int]]
) -> TextRecipe:
    """Tries the first row at the length of the second.

    The tokenizer's way comes first, but it need not suit the model. A classifier may find the last
    token by its configuration's padding id, and absolute positions move with padding on the left.
    """
    row, longer = rows[0], max(len(rows[1]), len(rows[0]) + 1)

    def run(way: TextRecipe, length: int) -> dict[str, Tensor] | None:
        inputs = pad([row], way, length)
        return try_model(model, {name: inputs[name] for name in names})

    alone = run(recipe, len(row))
    if not alone:
        return replace(recipe, pad_id=None)
    ids = recipe.pad_id, getattr(model.config.get_text_config(), "pad_token_id", None), 0
    sides = recipe.pad_side, "right", "left"
    for side, pad_id in dict.fromkeys(product(sides, ids)):
        way = replace(recipe, pad_id=pad_id, pad_side=side)
        padded = pad_id is not None and run(way, longer)
        if padded and all(_agree(alone[name], padded[name], side) for name in alone):
            return way
    return replace(recipe, pad_id=None)


def _agree(alone: Tensor, padded: Tensor, side: str) -> bool:
    kept = padded[tuple(slice(n) if side == "right" else slice(-n, None) for n in alone.shape)]
    if kept.shape != alone.shape:
        return False
    return bool((kept.float() - alone.float()).norm() <= _TOLERANCE * alone.float().norm())
