"""A module of the user's own is given a task by naming it and its processor."""

import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch import nn

import rushlight
from benchmarks.models import PHOTOGRAPH
from tests import checkpoints
from tests.harness import save_and_load
from tests.manual import code_of
from tests.tasks.sound_models import PIECES
from tests.tasks.support import assert_agrees

pytestmark = pytest.mark.filterwarnings("error::rushlight.CompileWarning")

LABELS = ["low", "middle", "high"]
TEXTS = ["the cat", "the small light burns"]


class BagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(len(checkpoints.VOCABULARY), len(LABELS))

    def forward(self, tokens, mask):
        return (self.words(tokens) * mask[..., None]).sum(1)


class PerToken(BagOfWords):
    def forward(self, tokens):
        return (
            self.words(tokens) + torch.arange(tokens.shape[1])[:, None].sin() * self.words.weight[0]
        )


class Spans(PerToken):
    def forward(self, tokens, mask, types):
        return (super().forward(tokens) + types[..., None]).unbind(2)[:2]


class Frames(nn.Conv1d):
    def __init__(self):
        super().__init__(1, len(LABELS), 400, stride=320)

    def forward(self, wave):
        return super().forward(wave[:, None]).mean(2)


class Letters(nn.Conv1d):
    def __init__(self):
        super().__init__(1, len(PIECES), 400, stride=320)

    def forward(self, wave):
        return super().forward(wave[:, None]).mT


class Maps(nn.Conv2d):
    def __init__(self):
        super().__init__(3, len(LABELS), 2, stride=2)


class Depths(Maps):
    def forward(self, pixels):
        return super().forward(pixels)[:, 0]


class Boxes(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 4 + len(LABELS), 4, stride=4)

    def forward(self, pixels):
        queries = super().forward(pixels).flatten(2).mT
        return queries[..., 4:], queries[..., :4].sigmoid()


def sized(kind):
    return lambda: getattr(transformers, f"{kind}ImageProcessorPil")(size={"height": 8, "width": 8})


def load(module, *args, **options):
    return save_and_load(rushlight.compile(module.eval(), args, backends="portable", **options))


def ranked(logits, labels=LABELS):
    scores = zip(labels, logits.softmax(0).tolist(), strict=True)
    return [{"label": x, "score": y} for x, y in sorted(scores, key=lambda pair: -pair[1])]


def test_the_manuals_classifier_of_text_keeps_its_own_forward(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, tokenizer = BagOfWords(), checkpoints.tokenizer()
    exec(
        code_of("docs/tasks.md"), {"rushlight": rushlight, "module": module, "tokenizer": tokenizer}
    )
    model = rushlight.load("rating.rush")
    for text in TEXTS:
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        logits = module(ids, torch.ones_like(ids)).detach()
        assert_agrees(rushlight.predict(model, text, top_k=None), ranked(logits[0]))
        np.testing.assert_allclose(model(tokens=ids, mask=torch.ones_like(ids)), logits, atol=1e-5)


def test_a_classifier_of_images_with_numbered_classes():
    module = nn.Sequential(nn.Conv2d(3, 2, 8), nn.Flatten())
    processor = transformers.ViTImageProcessorPil(size={"height": 8, "width": 8})
    model = load(module, torch.randn(1, 3, 8, 8), task="image-classification", processor=processor)
    with Image.open(PHOTOGRAPH) as image:
        logits = module(processor(image, return_tensors="pt")["pixel_values"])[0]
    assert_agrees(rushlight.predict(model, PHOTOGRAPH), ranked(logits, ["LABEL_0", "LABEL_1"]))


@pytest.mark.parametrize(
    ("task", "module", "processor"),
    [
        ("token-classification", PerToken, checkpoints.tokenizer),
        ("feature-extraction", PerToken, checkpoints.tokenizer),
        ("question-answering", Spans, checkpoints.tokenizer),
        ("audio-classification", Frames, transformers.Wav2Vec2FeatureExtractor),
        ("image-segmentation", Maps, sized("Segformer")),
        ("depth-estimation", Depths, sized("DPT")),
        ("object-detection", Boxes, sized("Detr")),
    ],
)
@pytest.mark.slow
def test_other_tasks_pass_the_check_from_raw_input(task, module, processor):
    options = {"task": task, "processor": processor(), "backends": "portable"}
    notes = rushlight.compile(module().eval(), **options).notes
    assert f"Checked {task} from raw input to its result." in notes


@pytest.mark.slow
def test_letters_are_spelled_by_ctc(tmp_path):
    (vocabulary := tmp_path / "vocab.json").write_text(
        json.dumps({x: n for n, x in enumerate(PIECES)})
    )
    processor = transformers.Wav2Vec2Processor(
        transformers.Wav2Vec2FeatureExtractor(), transformers.Wav2Vec2CTCTokenizer(str(vocabulary))
    )
    options = {
        "task": "automatic-speech-recognition",
        "processor": processor,
        "backends": "portable",
    }
    notes = rushlight.compile(Letters().eval(), **options).notes
    assert "Checked automatic-speech-recognition from raw input to its result." in notes


@pytest.mark.slow
def test_one_of_transformers_models_needs_only_its_processor(tmp_path):
    module = checkpoints.save_text_model(
        tmp_path, transformers.BertForSequenceClassification, num_labels=3
    )
    model = load(module, processor=f"hf:{tmp_path}", labels=LABELS)
    logits = module(**checkpoints.tokenizer()(TEXTS[0], return_tensors="pt")).logits[0]
    assert_agrees(rushlight.predict(model, TEXTS[0], top_k=None), ranked(logits))
    assert module.config.id2label[0] == "LABEL_0"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "sorting"}, "must be one of .*text-classification"),
        ({"task": None}, "needs `task`"),
        ({"processor": None}, "with this `processor`"),
        ({"labels": LABELS[:2]}, "3 classes, and `labels` 2"),
        ({"labels": "low"}, "a list of names"),
        ({"task": "image-classification"}, "takes pixel_values .* takes tokens, mask"),
    ],
)
def test_what_does_not_fit_is_named(changes, message):
    options = {"task": "text-classification", "processor": checkpoints.tokenizer()} | changes
    with pytest.raises(rushlight.CompileError, match=message):
        load(BagOfWords(), **options)
