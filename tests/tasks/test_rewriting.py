"""Translation and summaries, against transformers' `generate` with the saved settings."""

import io
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import sentencepiece
import torch
import transformers

import rushlight
from rushlight.compiler.capture import TaskWish
from rushlight.compiler.frontend.huggingface import load_pretrained
from rushlight.compiler.frontend.huggingface.cached_decoder import CachedDecoder
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.tokenizing import tokenizer_assets
from rushlight.compiler.tokenizer import with_tables
from rushlight.format.tokenizer import TABLES
from rushlight.runtime.loader import instantiate
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.text import CoreTokenizer
from rushlight.tasks.predict import task_of
from rushlight.tasks.text import TruncationWarning
from tests import checkpoints
from tests.hub.folders import edit
from tests.tasks.alone import predict_alone
from tests.tasks.support import compiled

pytestmark = pytest.mark.filterwarnings("ignore:Recommended", "ignore::UserWarning:transformers")
TEXTS = ["the light burns", "a small cat burns the light", "x"]
SETTINGS = "generation_config.json"
START, END = 2, 3
BART = {
    "d_model": 16,
    "max_position_embeddings": 40,
    "init_std": 0.4,
    **dict.fromkeys(("encoder_layers", "decoder_layers"), 1),
    **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 2),
    **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), 24),
}
PRESETS = {
    "summarization": {"prefix": "cat ", "num_beams": 4, "min_length": 6, "max_length": 9},
    "translation_en_to_de": {"prefix": "small ", "num_beams": 2, "max_length": 8},
    "translation_en_to_fr": {"prefix": "light ", "num_beams": 3, "max_length": 7},
}
ENGLISH = "the small light burns and a cat sits by the warm bread while the cafe opens".split()
GERMAN = "das kleine Licht brennt und die große Katze sitzt beim süßen Brot".split()


def save_t5(folder):
    ids = {"decoder_start_token_id": 0, "eos_token_id": END, "vocab_size": 62}
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(
        **ids, **sizes, initializer_factor=3.0, task_specific_params=PRESETS
    )
    checkpoints.save(folder, transformers.T5ForConditionalGeneration, config)
    checkpoints.tokenizer().save_pretrained(folder)
    edit(folder / SETTINGS, max_length=12)
    edit(folder / "tokenizer_config.json", model_max_length=32)


def save_bart(folder):
    ids = {"decoder_start_token_id": END, "eos_token_id": END, "pad_token_id": 0, "vocab_size": 62}
    config = transformers.BartConfig(**ids, **BART, task_specific_params={"summarization": {}})
    checkpoints.save(folder, transformers.BartForConditionalGeneration, config)
    checkpoints.tokenizer().save_pretrained(folder)
    forced = {"forced_bos_token_id": START, "forced_eos_token_id": END}
    beams = {"num_beams": 4, "length_penalty": 2.0, "early_stopping": True}
    edit(folder / SETTINGS, max_length=20, min_length=8, no_repeat_ngram_size=2, **forced, **beams)


def save_marian_tokenizer(folder, is_separate=False):
    """As in Helsinki's models, the ids are not SentencePiece's, and some pieces have none."""
    folder.mkdir(exist_ok=True)
    pieces = []
    for name, words in ("source", ENGLISH), ("target", GERMAN):
        lines = (" ".join(random.Random(n).choices(words, k=6)) for n in range(50))
        options = {"vocab_size": 45, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=(model := io.BytesIO()), **options
        )
        (folder / f"{name}.spm").write_bytes(model.getvalue())
        cutter = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        pieces.append({cutter.id_to_piece(n) for n in range(3, len(cutter))} - {"w"})
    source, target = pieces if is_separate else [pieces[0] | pieces[1]] * 2
    for name, known in ("vocab", source), ("target_vocab", target):
        names = ["</s>", "<unk>", "<pad>", ">>fra<<", *sorted(known)]
        (folder / f"{name}.json").write_text(json.dumps({x: n for n, x in enumerate(names)}))
    files = ("source.spm", "target.spm", "vocab.json", "target_vocab.json")
    paths = [str(folder / name) for name in files]
    tokenizer = transformers.MarianTokenizer(*paths, source_lang="en", separate_vocabs=is_separate)
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_marian(folder):
    size = len(save_marian_tokenizer(folder))
    ids = {"decoder_start_token_id": 2, "pad_token_id": 2, "eos_token_id": 0, "vocab_size": size}
    checkpoints.save(folder, transformers.MarianMTModel, transformers.MarianConfig(**ids, **BART))
    edit(
        folder / SETTINGS, max_length=16, num_beams=6, bad_words_ids=[[2]], renormalize_logits=True
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    made = {}

    def build(save):
        if save not in made:
            save(folder := tmp_path_factory.mktemp("rewriting") / "model")
            made[save] = folder, compiled(folder, context=48 if save is save_t5 else None)
        return made[save]

    return build


@pytest.fixture
def changed(built, tmp_path, monkeypatch):
    """A copy of a model's folder, and what loads it with its new settings and the old methods."""

    def copy(save):
        original, model = built(save)
        folder = Path(shutil.copytree(original, tmp_path / "copy"))
        monkeypatch.setattr(CachedDecoder, "export", lambda _: [])

        def load(task=None):
            loaded = load_pretrained(str(folder), (), {}, None, wish=TaskWish(task))
            assets = loaded.assets | loaded.plan.carry_out(check=False).assets
            return instantiate(replace(model.program, assets=assets))

        return folder, load

    return copy


def theirs(folder, text, cut=None, src_lang=None, **settings):
    """The new tokens, and their text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if src_lang:
        tokenizer.src_lang = src_lang
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokens = tokenizer(text, truncation=bool(cut), max_length=cut)["input_ids"]
    made = model.generate(torch.tensor([tokens]), **settings)[0, 1:].tolist()
    return made, tokenizer.decode(made, skip_special_tokens=True)


def ours(model, text, **options):
    reply = rushlight.generate(model, text, **options)
    text = reply.text
    return reply.tokens, text


@pytest.mark.parametrize(
    ("save", "key"),
    [(save_t5, "generated_text"), (save_bart, "summary_text"), (save_marian, "translation_text")],
)
def test_tokens_and_texts(built, save, key):
    folder, model = built(save)
    expected = [theirs(folder, text) for text in TEXTS]
    assert len({text for _, text in expected}) > 1
    assert [ours(model, text) for text in TEXTS] == expected
    assert rushlight.predict(model, TEXTS[0]) == [{key: expected[0][1]}]
    assert rushlight.predict(model, TEXTS) == [{key: text} for _, text in expected]
    for beams in 1, 2, 5:
        wanted = theirs(folder, TEXTS[1], num_beams=beams, max_new_tokens=25)
        assert ours(model, TEXTS[1], num_beams=beams, max_tokens=25) == wanted


@pytest.mark.parametrize(
    "settings",
    [
        {"eos_token_id": list(range(3, 62, 7)), "early_stopping": False, "min_length": 0},
        {"eos_token_id": list(range(3, 62, 7)), "early_stopping": "never", "length_penalty": 0.5},
        {"encoder_no_repeat_ngram_size": 3, "encoder_repetition_penalty": 3.0},
        {"exponential_decay_length_penalty": [3, 2.0], "min_new_tokens": 2, "num_beams": 1},
        {"decoder_start_token_id": None, "bos_token_id": 9, "forced_bos_token_id": None},
    ],
    ids="+".join,
)
def test_saved_settings(built, changed, settings):
    folder, load = changed(save_bart)
    edit(folder / SETTINGS, **settings)
    edit(folder / "config.json", decoder_start_token_id=None)
    (tokens, _), (usual, _) = (ours(model, TEXTS[1]) for model in (load(), built(save_bart)[1]))
    assert tokens == theirs(folder, TEXTS[1])[0] != usual


def test_the_pipelines_options(built):
    folder, model = built(save_bart)
    options = {"max_length": 15, "min_length": 12, "no_repeat_ngram_size": 1, "length_penalty": 0.1}
    [result] = rushlight.predict(model, TEXTS[0], do_sample=False, **options)
    assert result["summary_text"] == theirs(folder, TEXTS[0], **options)[1]
    for name, value, message in [
        ("num_beams", 6, "room for 5 beams"),
        ("max_length", "9", "max_length"),
        ("tgt_lang", "fr", "no choice of languages"),
    ]:
        with pytest.raises(rushlight.InputError, match=message):
            rushlight.predict(model, TEXTS[0], **{name: value})


def test_a_task_brings_its_prefix_and_settings(changed):
    folder, load = changed(save_t5)

    def preset(name):
        settings = dict(PRESETS[name])
        return theirs(folder, settings.pop("prefix") + TEXTS[0], **settings)

    assert ours(load("summarization"), TEXTS[0]) == preset("summarization")
    translator = load("translation")
    for options, route in ({}, "en_to_de"), ({"src_lang": "en", "tgt_lang": "fr"}, "en_to_fr"):
        [result] = rushlight.predict(translator, TEXTS[0], **options)
        assert result == {"translation_text": preset(f"translation_{route}")[1]}
    with pytest.raises(rushlight.InputError, match="only en to de, en to fr"):
        rushlight.predict(translator, TEXTS[0], tgt_lang="ro")


def test_languages_that_are_told_by_tokens(changed):
    folder, load = changed(save_bart)
    names = ["<s>", "<pad>", "<unk>", "</s>", *"▁abcdefghijklmnopqrstuvwxyz"]
    codes = ["eng_Latn", "fra_Latn", "deu_Latn"]
    vocabulary = {name: n for n, name in enumerate(names)}
    tokenizer = transformers.NllbTokenizer(vocabulary, [], extra_special_tokens=codes)
    tokenizer.save_pretrained(folder)
    model, french = load(), tokenizer.convert_tokens_to_ids("fra_Latn")
    [result] = rushlight.predict(model, TEXTS[0], src_lang="deu_Latn", tgt_lang="fra_Latn")
    _, text = theirs(folder, TEXTS[0], src_lang="deu_Latn", forced_bos_token_id=french)
    assert result == {"translation_text": text}
    with pytest.raises(rushlight.InputError, match=r"tgt_lang.*eng_Latn"):
        rushlight.predict(model, TEXTS[0])
    many = replace(task_of(model), languages={f"{a}{n}_Latn": n for a in "ef" for n in range(60)})
    with pytest.raises(rushlight.InputError, match=r": f0_Latn, .* f59_Latn and 60 others\.$"):
        many.answer(model, TEXTS, tgt_lang="fr")


def test_nothing_is_cut_in_silence(built):
    folder, model = built(save_bart)
    longest, long = "cat " * 38, "the light burns " * 20
    assert ours(model, longest) == theirs(folder, longest)
    for call in rushlight.generate, rushlight.predict:
        with pytest.raises(rushlight.InputError, match="62 tokens, but this file reads at most 40"):
            call(model, long)
    [result] = rushlight.predict(model, long, truncation=True)
    assert result["summary_text"] == theirs(folder, long, cut=40)[1]
    with pytest.warns(TruncationWarning, match="after 40 tokens"):
        rushlight.predict(model, TEXTS[0], min_length=50, max_length=60)


def test_a_mark_of_language_counts_in_a_text_that_is_cut(built):
    folder, model = built(save_marian)
    text = ">>fra<< " + "the small light burns " * 20
    [result] = rushlight.predict(model, text, truncation=True)
    assert result["translation_text"] == theirs(folder, text, cut=40)[1]


@pytest.mark.parametrize("how", ["plainly", pytest.param("harshly", marks=pytest.mark.large)])
def test_the_core_alone_gives_the_same(built, how):
    model, options = built(save_marian)[1], {"num_beams": 2, "max_new_tokens": 3}
    expected = [rushlight.predict(model, text, **options) for text in TEXTS[:2]]
    assert predict_alone(model, TEXTS[:2], how, **options).results == expected


def test_a_context_goes_past_the_tokenizers_limit_but_not_past_the_positions(built):
    folder, model = built(save_t5)
    assert ours(model, "cat " * 46) == theirs(folder, "cat " * 46)
    with pytest.raises(rushlight.InputError, match="at most 48"):
        ours(model, "cat " * 47)
    with pytest.raises(rushlight.CompileError, match="at most 40 tokens"):
        compiled(built(save_bart)[0], context=41)


def test_the_encoder_runs_once_and_open_texts_do_not_mix(built, monkeypatch):
    folder, model = built(save_t5)
    calls, run = [], type(model)._run
    monkeypatch.setattr(type(model), "_run", lambda *args: calls.append(args[1]) or run(*args))
    tokens, _ = ours(model, TEXTS[0])
    assert calls[1:] == ["attend", *["decode"] * len(tokens)]
    replies = [rushlight.generate(model, text) for text in TEXTS[:2]]
    list(zip(*replies, strict=False))
    assert [reply.text for reply in replies] == [theirs(folder, text)[1] for text in TEXTS[:2]]


@pytest.mark.large
def test_t5_small(tmp_path):
    name, text = "google-t5/t5-small", "A small light burns, and the bread is still warm."
    rushlight.compile(f"hf:{name}", task="translation").save(tmp_path / "t5.rush")
    [result] = rushlight.predict(rushlight.load(tmp_path / "t5.rush"), text, tgt_lang="fr")
    settings = {"num_beams": 4, "early_stopping": True, "max_length": 300}
    _, expected = theirs(name, f"translate English to French: {text}", **settings)
    assert result == {"translation_text": expected}


@pytest.mark.parametrize("is_separate", [False, True])
def test_a_sentencepiece_model_is_converted(tmp_path, is_separate):
    original = save_marian_tokenizer(tmp_path, is_separate)
    transformers.MarianConfig().save_pretrained(tmp_path)
    assets = with_tables(tokenizer_assets(Checkpoint(str(tmp_path)), original))
    converted = CoreTokenizer(Session({TABLES: assets[TABLES]}))
    parts = [*ENGLISH, *GERMAN, *"   \t\nßü東ﬁ½.,", "</s>", ">>fra<< ", "e\u0301", "\u200b"]
    for draws in map(random.Random, range(300)):
        text = "".join(draws.choices(parts, k=7)).replace("</s>>>", "")
        assert converted.encode(text)[:, 0].tolist() == original(text)["input_ids"][:-1]
        tokens = draws.choices(range(30), k=7)
        assert converted.decode(tokens, False) == original.decode(tokens, skip_special_tokens=True)
