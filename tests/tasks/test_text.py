import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from torch.export import Dim

import rushlight
from rushlight.compiler.frontend.huggingface.wrapping import wrapping_assets
from rushlight.errors import InputError
from rushlight.runtime.loader import instantiate
from rushlight.tasks.chat import ChatTemplate
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.text import TextRecipe, TruncationWarning
from rushlight.tasks.texts.base import as_one_batch, tokenize
from rushlight.tasks.tokenizer import TOKENIZER
from tests import checkpoints

REAL = checkpoints.tokenizer()
ASSETS = {TOKENIZER: REAL.backend_tokenizer.to_str().encode()}
SENTENCES = ["The light burns", "", "a small cat\r\n東京"]


@cache
def file_for(length):
    """It takes any number of rows, of this length or of any."""

    class Sum(torch.nn.Module):
        def forward(self, input_ids, token_type_ids, attention_mask):
            return input_ids + token_type_ids + attention_mask

    example = tuple(torch.ones(2, length or 3, dtype=torch.int64) for _ in range(3))
    axes = {0: Dim("batch", min=1), **({} if length else {1: Dim("length", min=1)})}
    options = {"dynamic_shapes": (axes,) * 3, "backends": "reference", "check": False}
    return rushlight.compile(Sum().eval(), example, **options).file


def batched(sentences, recipe, length=None):
    model = instantiate(replace(file_for(length), assets=ASSETS | recipe))
    return as_one_batch(model, sentences, None)


def assert_same_tokens(ours, theirs):
    assert {name: array.tolist() for name, array in ours.items()} == dict(theirs)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_batch_is_padded_as_transformers_pads_it(side):
    tokens = batched(SENTENCES, TextRecipe(0, pad_side=side).as_assets())
    assert_same_tokens(tokens, REAL(SENTENCES, padding=True, padding_side=side))


def test_a_fixed_length_pads_and_truncates_with_a_warning():
    sentences = ["cat", "the light " * 10]
    with pytest.warns(TruncationWarning, match="Sentence 2 has 22 tokens, and is cut to 8"):
        tokens = batched(sentences, TextRecipe(0).as_assets(), 8)
    assert_same_tokens(tokens, REAL(sentences, padding="max_length", truncation=True, max_length=8))


@pytest.mark.filterwarnings("ignore::rushlight.tasks.text.TruncationWarning")
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_pair_is_cut_as_transformers_cuts_it(side):
    real, words = checkpoints.tokenizer(), "the small cat a light burns".split()
    real.truncation_side, texts = side, [" ".join(words[:n]) for n in range(1, 7)]
    for limit, query in product((7, 8, 9), texts):
        recipe = TextRecipe(0, max_length=limit, truncation_side=side)
        ours = tokenize(ASSETS | recipe.as_assets(), texts, query)
        theirs = real([query] * len(texts), texts, truncation=True, max_length=limit)
        expected = zip(theirs["input_ids"], theirs["token_type_ids"], strict=True)
        assert [tuple(row.T.tolist()) for row in ours] == list(expected)


@pytest.mark.parametrize(
    ("content", "is_fixed"),
    [
        ("m.content", True),
        ("m.content | trim", True),
        ("m.content[:999]", False),
        ("m.content.split('burns')[-1]", True),
        ("m.content or 'cat'", True),
    ],
)
def test_only_what_a_template_looks_into_needs_jinja(content, is_fixed):
    source = "{% for m in messages %}{{ m.role[0] }}{{ " + content + " }}a [SEP]{% endfor %}"
    template, recipe = ChatTemplate(source, {}), TextRecipe(0, prompt="cat", message_format="flat")
    wrapping = wrapping_assets(recipe, template)
    assert bool(wrapping) == is_fixed
    for texts, needs_jinja in [
        ([" the light a\n"], False),
        (["a", " cat "], False),
        (["a burns cat"], "split" in content),
        (["a", ""], " or " in content),
    ]:
        jinja = template.as_assets() if needs_jinja or not is_fixed else {}
        assets = ASSETS | recipe.as_assets() | wrapping | jinja
        (row,) = tokenize(assets, texts[-1:], texts[0] if texts[1:] else None)
        expected = REAL(recipe.render(template, texts), add_special_tokens=False)["input_ids"]
        assert row[:, 0].tolist() == expected


def test_the_first_version_of_the_assets_keeps_its_meaning():
    assets = {
        TextRecipe.NAME: b'{"version": 1, "pad_id": 0, "pad_type_id": 0, "pad_side": "right", '
        b'"max_length": 64, "lowercase": true}',
        Pooling.NAME: b'{"version": 1, "modes": ["mean"], "normalize": true}',
    }
    tokens = batched(SENTENCES, assets)
    assert_same_tokens(tokens, REAL(SENTENCES, padding=True))
    pooled = Pooling.find(assets).apply(np.array([[[2.0, 8], [4, 0]]]), np.ones((1, 2)), assets)
    np.testing.assert_allclose(pooled, [[0.6, 0.8]])


def test_undecodable_text_is_refused():
    with pytest.raises(InputError, match="UTF-8"):
        batched(["caf\udce9"], TextRecipe(0).as_assets())


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("cls", -3),
        ("lasttoken", -6),
        ("max", -3),
        ("mean", -4.5),
        ("mean_sqrt_len_tokens", -9 / 2**0.5),
        ("weightedmean", -5),
    ],
)
def test_pooling_ignores_padding(mode, expected):
    states = np.array([[[-3], [-6], [100]]], np.float32)
    pooled = Pooling([mode], normalize=False).apply(states, np.array([[1, 1, 0]]), {})
    assert pooled.item() == pytest.approx(expected)


def test_tasks_and_the_command_line_import_nothing_heavy():
    script = "import sys, rushlight.cli, rushlight.tasks.predict; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "transformers", "PIL", "tokenizers"} & set(imported)
