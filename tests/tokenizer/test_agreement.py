"""The core's tokens, offsets, words and decoded text are those of `tokenizers`."""

import itertools
import random
import unicodedata

import pytest
import tokenizers
from tokenizers import decoders, models, normalizers
from tokenizers import pre_tokenizers as splitters

from rushlight.compiler.tokenizer.check import CORPUS
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.tokenizer import Numbering
from tests.needs import unavailable
from tests.tokenizer import support
from tests.tokenizer.support import assert_alike, by_host, by_tables, styled

_LARGE = pytest.mark.large
REAL = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-t5/t5-small",
    "sentence-transformers/all-MiniLM-L6-v2",
    pytest.param("openai-community/gpt2", marks=_LARGE),
    pytest.param("google-bert/bert-base-cased", marks=_LARGE),
    pytest.param("google-bert/bert-base-uncased", marks=_LARGE),
    pytest.param("google-bert/bert-base-multilingual-cased", marks=_LARGE),
    pytest.param("FacebookAI/roberta-base", marks=_LARGE),
    pytest.param("FacebookAI/xlm-roberta-base", marks=_LARGE),
    pytest.param("facebook/bart-large-cnn", marks=_LARGE),
    pytest.param("openai/whisper-tiny", marks=_LARGE),
    pytest.param("google/siglip-base-patch16-224", marks=_LARGE),
    pytest.param("sentence-transformers/all-mpnet-base-v2", marks=_LARGE),
    pytest.param("intfloat/e5-small-v2", marks=_LARGE),
]


def downloaded(name):
    try:
        original = tokenizers.Tokenizer.from_pretrained(name)
    except OSError as error:
        unavailable(f"{name} cannot be downloaded: {error}")
    original.no_padding()
    original.no_truncation()
    return original


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_a_real_tokenizer(name):
    original = downloaded(name)
    assert_alike(by_tables(original), original, random.Random(name), 300)


@pytest.mark.parametrize("style", support.STYLES)
def test_a_tokenizer_in_a_family_s_style(style):
    assert_alike(by_tables(styled(style)), styled(style), random.Random(style), 100)


@pytest.mark.parametrize(
    "seeds", [range(10, 26), pytest.param(range(26, 500), marks=_LARGE)], ids=["few", "many"]
)
def test_random_tokenizers(seeds):
    for dice in map(random.Random, seeds):
        original = support.random_tokenizer(dice)
        assert_alike(by_tables(original), original, dice, 40)


@pytest.mark.parametrize("seed", range(4))
def test_a_long_word_is_merged_as_if_it_were_merged_whole(seed):
    """With merges in any order, one at a word's end can change those far before it."""
    dice, names, pairs = random.Random(seed), ["a", "b"], set()
    while len(pairs) < 40:
        pairs.add(pair := tuple(dice.choices(names[: 4 + len(names) // 2], k=2)))
        names += {"".join(pair)} - {*names}
    letters = [chr(0x4E00 + n) for n in range(700)]
    chain = list(itertools.pairwise(letters))[::-1]
    names += letters + [a + b for a, b in chain]
    merges = dice.sample(sorted(pairs), len(pairs)) + chain
    original = tokenizers.Tokenizer(models.BPE({x: n for n, x in enumerate(names)}, merges))
    ours = by_tables(original)
    for text in ("".join(dice.choices("ab", k=3000)), "a" * 1001, "".join(letters[seed:]) * 2):
        support.assert_encodes_alike(ours, original, text)


@pytest.mark.parametrize("name", ["NFC", "NFKD", "BertNormalizer"])
def test_every_character_that_unicode_decomposes_or_reorders(name):
    original = tokenizers.Tokenizer(models.BPE())
    original.normalizer = getattr(normalizers, name)()
    original.decoder = decoders.ByteFallback()
    original = support.with_byte_tokens(original)
    odd = [
        x
        for x in map(chr, range(0x30000))
        if unicodedata.decomposition(x) or unicodedata.combining(x)
    ]
    random.Random(0).shuffle(odd)
    text, ours = "".join(odd) + unicodedata.normalize("NFD", "".join(odd)), by_tables(original)
    assert ours.decode(ours.encode(text)[:, 0].tolist(), True) == original.normalizer.normalize_str(
        text
    )


@pytest.mark.parametrize("style", ["llama3", "llama2", "bert", "t5"])
def test_tables_and_the_host_answer_alike(style):
    original = styled(style)
    ours, hosted = by_tables(original), by_host(original)
    for text in CORPUS:
        assert ours.encode(text).tolist() == hosted.encode(text).tolist()
    for token in range(-1, original.get_vocab_size() + 1, 3):
        name = ours.token_name(token)
        assert name == hosted.token_name(token)
        assert ours.token_bytes(token) == hosted.token_bytes(token)
        assert ours.token_named(name) == hosted.token_named(name) == (token if name else None)
        assert ours.join(name, "##é▁x", name) == hosted.join(name, "##é▁x", name)
    assert ours.layout(2) == hosted.layout(2)


@pytest.mark.parametrize("style", ["llama3", "gemma"])
def test_the_bytes_of_a_text_s_tokens_are_the_text(style):
    ours, text = by_tables(styled(style)), "".join(CORPUS).replace("▁", "")
    assert b"".join(map(ours.token_bytes, ours.encode(text)[:, 0].tolist())) == text.encode()
    assert ours.token_bytes(ours.token_named("</s>")) == b""


@pytest.mark.parametrize("decoder", [decoders.BPEDecoder(), decoders.Strip("a", 1, 1)])
def test_a_decoder_that_treats_ends_differently(decoder):
    original = tokenizers.Tokenizer(models.WordLevel({"?": 0, "ab</w>": 1, "aba": 2}, "?"))
    original.decoder = decoders.Sequence([decoder, decoders.Fuse(), decoders.Strip("?", 0, 1)])
    ours = by_tables(original)
    for run in itertools.product(range(3), repeat=3):
        assert ours.decode(run, False) == original.decode(run)


def test_layouts_hold_the_special_tokens_and_the_types():
    ours = by_tables(styled("bert"))
    assert ours.layout(1) == [(1, 0), (-1, 0), (2, 0)]
    assert ours.layout(2) == [(1, 0), (-1, 0), (2, 0), (-2, 1), (2, 1)]
    assert by_tables(styled("t5")).layout(2) == [(-1, 0), (-2, 1)]


@pytest.mark.parametrize("road", [by_tables, by_host])
def test_a_recipe_s_lower_case_comes_first(road):
    ours = road(styled("qwen"), TextRecipe(0, lowercase=True))
    assert ours.encode("A Small É")[:, 0].tolist() == styled("qwen").encode("a small é").ids[1:]


@pytest.mark.parametrize("road", [by_tables, by_host])
def test_a_model_may_number_the_pieces_itself(road):
    names = ["</s>", "<unk>", "▁", "a", ">>fr<<", "\u1234"]
    numbering = Numbering({x: n for n, x in enumerate(names)}, 1, [*"SU▁Afg"], [0, 1], (">>", "<<"))
    original = tokenizers.Tokenizer(models.Unigram([(x, -1.0) for x in ("<unk>", *"ba▁")], 0))
    original.pre_tokenizer, original.decoder = splitters.Metaspace(), decoders.Metaspace()
    ours = road(original, numbering)
    assert ours.encode(">>fr<<ab\u1234a?")[:, 0].tolist() == [4, 2, 3, 1, 5, 3, 1]
    assert (ours.decode([3, 0, 2, 3, 9], False), ours.decode([3, 0], True)) == ("A A", "AS")
    assert (ours.token_named("a"), ours.token_named("b")) == (3, None)
