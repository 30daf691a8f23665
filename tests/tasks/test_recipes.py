"""A file from an earlier release names no task, and is answered by the recipes that it holds."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import rushlight
from benchmarks.models import PHOTOGRAPH
from rushlight.runtime.loader import instantiate
from rushlight.tasks.image import ImageRecipe
from rushlight.tasks.labels import Labels
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.tokenizer import TOKENIZER
from tests import checkpoints
from tests.harness import Function
from tests.tasks.support import assert_agrees


def compiled(module, example):
    return rushlight.compile(module.eval(), (example,), backends="reference", check=False).file


def test_images():
    file = compiled(Function(lambda x: x.mean((2, 3))), torch.zeros(1, 3, 4, 4))
    assets = ImageRecipe((4, 4), Image.Resampling.BOX, None, 1 / 255, [0], [1]).as_assets()
    with Image.open(PHOTOGRAPH) as image:
        means = np.mean(image.convert("RGB").resize((4, 4), Image.Resampling.BOX), (0, 1)) / 255
    model = instantiate(replace(file, assets=assets))
    assert_agrees(rushlight.predict(model, PHOTOGRAPH), {"output": means})

    model = instantiate(replace(file, assets=assets | Labels(list("rgb"), "raw").as_assets()))
    best = [{"label": "rgb"[means.argmax()], "score": means.max()}]
    assert_agrees(rushlight.predict(model, [PHOTOGRAPH] * 2, top_k=1), [best] * 2)
    with pytest.raises(rushlight.InputError, match="has no task"):
        rushlight.predict(instantiate(file), PHOTOGRAPH)


def test_sentences():
    words, tokenizer = torch.nn.Embedding(len(checkpoints.VOCABULARY), 2), checkpoints.tokenizer()
    texts, file = ["the cat", "small light"], compiled(words, torch.zeros(1, 4, dtype=torch.int64))
    assets = {TOKENIZER: tokenizer.backend_tokenizer.to_str().encode(), **TextRecipe(0).as_assets()}
    states = words(tokenizer(texts, return_tensors="pt")["input_ids"]).detach().numpy()
    model = instantiate(replace(file, assets=assets))
    assert_agrees(rushlight.predict(model, texts), [{"output": row} for row in states])

    model = instantiate(replace(file, assets=assets | Pooling(["mean"], False).as_assets()))
    assert_agrees(rushlight.predict(model, texts), list(states.mean(1)))
