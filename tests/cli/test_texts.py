"""What `run` makes of sentences, pairs, files of lines and grey images."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import rushlight
from benchmarks.models import PHOTOGRAPH
from rushlight import Program
from rushlight.compiler.frontend.huggingface import load_pretrained
from rushlight.tasks.text import TextRecipe
from tests import checkpoints
from tests.hub.folders import Compiled, edit, run

LINES = ["the light burns", "cat", "a small cat, é", "the cat burns"]


def alone(folder, model_class, *texts):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")
    with torch.no_grad():
        return model_class.from_pretrained(folder)(**tokens).logits[0].numpy()


@pytest.fixture(scope="module")
def unmarked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "unmarked"
    checkpoints.save_text_model(folder, transformers.BertForSequenceClassification, num_labels=1)
    return Compiled(folder)


@pytest.fixture
def scorer(unmarked, tmp_path):
    folder = unmarked.copy(tmp_path)
    edit(folder / "config.json", sbert_ce_default_activation_function="torch.nn.Identity")
    Program(unmarked.file_for(folder), "", []).save(path := tmp_path / "scorer.rush")
    return path


def scores(compiled, *rows):
    return [alone(compiled.folder, transformers.BertForSequenceClassification, *r) for r in rows]


def pipe(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content), "ascii"))


def test_a_rerankers_texts_are_scored_as_a_pair(cli, scorer, unmarked):
    [[expected]] = scores(unmarked, LINES[:2])
    assert cli("run", scorer, *LINES[:2]).out.split() == [f"{expected:.4g}", "LABEL_0"]
    Path("passages.txt").write_text("\n".join(LINES[1:3]))
    cli("run", scorer, "passages.txt", LINES[3], "--query", LINES[0], "-o", "out.npy")
    expected = scores(unmarked, *((LINES[0], line) for line in LINES[1:]))
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-5)
    for words in (LINES[:1], LINES[:3], ["passages.txt"], [LINES[0], "passages.txt"]):
        assert "--query" in cli("run", scorer, *words, status=1).err


def test_a_model_that_may_be_a_reranker_must_be_told(cli, unmarked):
    for name, line in zip(files := ["query.txt", "passage.txt"], LINES, strict=False):
        Path(name).write_text(line)
    for words in (LINES[:2], files):
        assert "--query" in cli("run", unmarked.path, *words, status=1).err
    cli("run", unmarked.path, LINES[1], "--query", LINES[0], "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), scores(unmarked, LINES[:2]), atol=1e-5)


def test_lines_are_read_as_people_save_them(cli, unmarked, monkeypatch):
    expected = scores(unmarked, *zip(LINES))
    for start, gap, end in [("", "\n", ""), ("\ufeff", "\r\n", "\r\n\r\n"), ("\n", "\r \r", "\r")]:
        content = (start + gap.join(LINES) + end).encode()
        Path("my notes").write_bytes(content)
        pipe(monkeypatch, content)
        for source in ("my notes", "-"):
            cli("run", unmarked.path, source, "-o", "out.npy")
            np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.txt", None, "absent.txt: No such file"),
        ("./", None, "has no file of"),
        ("empty.txt", b"\n \n", "no text in empty.txt"),
        ("old.txt", "café".encode("cp1252"), "UTF-8"),
        ("wide.txt", "cat".encode("utf-16-le"), "UTF-8"),
        ("table.csv", b"id,text\n1,cat\n", "header"),
    ],
)
def test_what_is_no_file_of_lines_is_refused(cli, unmarked, name, content, message):
    if content:
        Path(name).write_bytes(content)
    assert message in cli("run", unmarked.path, name, status=1).err


def save_gpt2(folder, pad_token_id, **tokenizer):
    checkpoints.save_language_model(folder)
    config = transformers.GPT2Config(
        vocab_size=256, n_embd=16, n_layer=1, n_head=2, initializer_range=0.3
    )
    config.pad_token_id = pad_token_id
    checkpoints.save(folder, transformers.GPT2ForSequenceClassification, config)
    edit(folder / "tokenizer_config.json", **tokenizer)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pad_token_id", "tokenizer", "axes"),
    [
        pytest.param(255, {}, [], marks=pytest.mark.large),
        (None, {}, []),
        (255, {"pad_token": "~", "padding_side": "left"}, ["--dynamic=input_ids:1=20"]),
    ],
)
def test_a_rows_answer_is_its_own(cli, pad_token_id, tokenizer, axes):
    save_gpt2(Path("gpt2"), pad_token_id, **tokenizer)
    cli("compile", "hf:gpt2", "-o", "m.rush", "--backend=reference", "--no-check", *axes)
    cli("run", "m.rush", *LINES, LINES[1], "-o", "out.npy")
    expected = [alone("gpt2", transformers.GPT2ForSequenceClassification, line) for line in LINES]
    np.testing.assert_allclose(np.load("out.npy"), [*expected, expected[1]], atol=1e-5)


def test_a_fixed_length_is_refused_where_padding_would_show(cli):
    save_gpt2(Path("gpt2"), None)
    cli("compile", "hf:gpt2", "-o", "m.rush", "--backend=reference", "--dynamic=input_ids:1=3")
    cli("run", "m.rush", "cat", "-o", "out.npy")
    expected = alone("gpt2", transformers.GPT2ForSequenceClassification, "cat")
    np.testing.assert_allclose(np.load("out.npy")[0], expected, atol=1e-5)
    assert "padding changes" in cli("run", "m.rush", "a", status=1).err


@pytest.mark.slow
def test_a_model_that_no_padding_suits_is_never_padded(tmp_path):
    checkpoints.save_text_model(
        folder := tmp_path / "m", transformers.ConvBertForTokenClassification, embedding_size=16
    )
    assert TextRecipe.find(load_pretrained(str(folder), (), {}, None).assets).pad_id is None
    logits = run(rushlight.load(Compiled(folder).path), LINES)["logits"]
    for row, line in zip(logits, LINES, strict=True):
        expected = alone(folder, transformers.ConvBertForTokenClassification, line)
        np.testing.assert_allclose(row, expected, atol=1e-5)


def save_grey_model(folder, **settings):
    config = transformers.ViTConfig(
        image_size=16, patch_size=8, num_channels=1, **checkpoints.TRANSFORMER
    )
    settings = {"do_convert_rgb": False, "image_mean": [0.4], "image_std": [0.3], **settings}
    processor = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16}, **settings)
    return checkpoints.save(
        folder, transformers.ViTForImageClassification, config, processor
    ), processor


def test_a_greyscale_model(cli):
    model, processor = save_grey_model("vit")
    cli("compile", "hf:vit", "-o", "m.rush", "--backend=portable")
    with Image.open(PHOTOGRAPH) as image, torch.no_grad():
        image.convert("L").save("grey.png")
        logits = model(**processor(image.convert("L"), return_tensors="pt")).logits
    cli("run", "m.rush", "grey.png", PHOTOGRAPH, "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), logits.expand(2, -1), atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{"do_convert_rgb": True, "do_normalize": False}, {"image_mean": [0.5] * 3}]
)
def test_a_processor_that_does_not_suit_the_channels_refuses_only_images(tmp_path, settings):
    save_grey_model(tmp_path, **settings)
    with pytest.warns(rushlight.CompileWarning, match="runs on arrays"):
        pretrained = load_pretrained(str(tmp_path), (), {}, None)
    assert pretrained.kwargs["pixel_values"].shape == (1, 1, 16, 16)
