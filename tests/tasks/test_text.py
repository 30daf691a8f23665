import subprocess
import sys

import numpy as np
import pytest

from rushlight.errors import InputError
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.text import SentenceEncoder, TextRecipe, TruncationWarning, pad
from rushlight.tasks.tokenizer import TOKENIZER
from tests import checkpoints

REAL = checkpoints.tokenizer()
ASSETS = {TOKENIZER: REAL.backend_tokenizer.to_str().encode()}
SENTENCES = ["The light burns", "", "a small cat\r\n東京"]


def tokenize(sentences, recipe, assets, lengths=(1, None)):
    return pad(SentenceEncoder(recipe, assets, lengths[1]).encode(sentences), recipe, lengths[0])


def assert_same_tokens(ours, theirs):
    assert {name: array.tolist() for name, array in ours.items()} == dict(theirs)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_batch_is_padded_as_transformers_pads_it(side):
    tokens = tokenize(SENTENCES, TextRecipe(0, pad_side=side), ASSETS)
    assert_same_tokens(tokens, REAL(SENTENCES, padding=True, padding_side=side))


def test_a_fixed_length_pads_and_truncates_with_a_warning():
    sentences = ["cat", "the light " * 10]
    with pytest.warns(TruncationWarning, match="Sentence 2 has 22 tokens, and is cut to 8"):
        tokens = tokenize(sentences, TextRecipe(0), ASSETS, (8, 8))
    assert_same_tokens(tokens, REAL(sentences, padding="max_length", truncation=True, max_length=8))


def test_the_first_version_of_the_assets_keeps_its_meaning():
    assets = {
        TextRecipe.NAME: b'{"version": 1, "pad_id": 0, "pad_type_id": 0, "pad_side": "right", '
        b'"max_length": 64, "lowercase": true}',
        Pooling.NAME: b'{"version": 1, "modes": ["mean"], "normalize": true}',
    }
    tokens = tokenize(SENTENCES, TextRecipe.find(assets), ASSETS)
    assert_same_tokens(tokens, REAL(SENTENCES, padding=True))
    pooled = Pooling.find(assets).apply(np.array([[[2.0, 8], [4, 0]]]), np.ones((1, 2)), assets)
    np.testing.assert_allclose(pooled, [[0.6, 0.8]])


def test_undecodable_text_is_refused():
    with pytest.raises(InputError, match="UTF-8"):
        tokenize(["caf\udce9"], TextRecipe(0), ASSETS)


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
