"""Real models on real inputs, against eager PyTorch."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers

import rushlight
from benchmarks import models
from benchmarks.timing import TOLERANCE, relative_error
from rushlight.tasks.image import read_pixels
from tests.captures import CapturedOnce
from tests.harness import LOWERED_BACKENDS, assert_ran_on, compile_program, large, load_on
from tests.needs import need_backend, need_model

CHECKPOINTS = {
    "resnet-50": models.RESNET,
    "mobilenet-v2": models.RESNET,
    "minilm": models.MINILM,
    "dinov2-small": models.DINOV2,
    "whisper-tiny-encoder": models.WHISPER,
}


class Subject:
    """A model, exported and run eagerly once for all its tests."""

    def __init__(self, name):
        need_model(CHECKPOINTS[name])
        self.workload = models.MODELS[name]()
        self.source = CapturedOnce(self.workload.export())
        self.expected = self.workload.run_eagerly()

    def assert_matched_by(self, model):
        actual = list(model(**self.workload.arrays).values())
        assert relative_error(actual, self.expected) <= TOLERANCE


@pytest.fixture(scope="module")
def subjects():
    return cache(Subject)


def build(source, folder, **options):
    compile_program(source, **options).save(folder / "model.rush")
    return rushlight.load(folder / "model.rush", strict=True)


@pytest.mark.parametrize("backend", [large("native"), "reference"])
@pytest.mark.parametrize("name", [x if x == "mobilenet-v2" else large(x) for x in models.MODELS])
def test_a_model_matches_eager(subjects, name, backend, tmp_path):
    model = build(subjects(name).source, tmp_path, backend=backend)
    subjects(name).assert_matched_by(model)
    assert_ran_on(model, backend)
    if backend == "native":
        model = rushlight.load(tmp_path / "model.rush", allow_native=False)
        subjects(name).assert_matched_by(model)
        assert_ran_on(model, "portable")


@pytest.mark.large
def test_a_model_runs_mixed_with_xnnpack_in_one_native_call(subjects, tmp_path):
    need_backend("xnnpack")
    model = build(subjects("minilm").source, tmp_path, backend="xnnpack+native")
    subjects("minilm").assert_matched_by(model)
    assert model.region_calls["xnnpack in native"]
    assert (model.region_calls["native"], model.region_calls["reference"]) == (1, 0)


@pytest.fixture(scope="module", params=["mobilenet-v2", large("resnet-50")])
def on_xnnpack(subjects, request, tmp_path_factory):
    subject, path = subjects(request.param), tmp_path_factory.mktemp("xnnpack") / "model.rush"
    compile_program(subject.source, backend="xnnpack").save(path)
    return subject, path


def test_convolutional_networks_run_on_xnnpack_alone(on_xnnpack, xnnpack_library):
    subject, path = on_xnnpack
    model = rushlight.load(path, strict=True)
    subject.assert_matched_by(model)
    placement = rushlight.inspect(path)["methods"]["forward"]["placement"]
    assert placement["xnnpack"]["flops"] >= 0.99 * sum(p["flops"] for p in placement.values())
    assert model.region_calls["xnnpack"]
    assert not model.program.libraries


def test_resnet_is_compact_and_knows_a_cat(subjects, tmp_path):
    resnet = subjects("resnet-50")
    model = build(f"hf:{models.RESNET}", tmp_path, targets="host")
    parameter_bytes = sum(parameter.nbytes for parameter in resnet.workload.module.parameters())
    assert (tmp_path / "model.rush").stat().st_size <= 1.1 * parameter_bytes
    logits = model(model.run("prepare", read_pixels(models.PHOTOGRAPH, 3)))["logits"]
    assert relative_error([logits], resnet.expected) <= TOLERANCE
    assert "cat" in rushlight.predict(model, models.PHOTOGRAPH)[0]["label"]
    assert set(+model.region_calls) == {"native"}
    resnet.assert_matched_by(model := rushlight.load(tmp_path / "model.rush", allow_native=False))
    assert_ran_on(model, "portable")


@pytest.fixture(scope="module")
def tiers():
    need_model(models.MINILM)
    program = compile_program(f"hf:{models.MINILM}")
    return {tier: load_on(tier, program) for tier in LOWERED_BACKENDS}


@pytest.fixture(scope="module")
def model(tiers):
    return tiers["native"]


@pytest.fixture(scope="module")
def eager(subjects):
    return subjects("minilm").workload.module


@pytest.fixture(scope="module")
def tokenizer(model):
    return transformers.AutoTokenizer.from_pretrained(models.MINILM)


class TestOneMiniLMFile:
    @pytest.mark.parametrize(
        ("batch", "length"),
        [
            (1, 1),
            (8, 1),
            (1, 512),
            (3, 2),
            (2, 129),
            (5, 17),
            (6, 7),
            (7, 33),
            large(2, 511),
            large(8, 128),
        ],
    )
    def test_every_size_is_right_with_padding(self, tiers, eager, tokenizer, batch, length):
        text = torch.tensor(tokenizer(models.PARAGRAPH)["input_ids"])
        ids = text[torch.arange(batch * length) % len(text)].view(batch, length)
        mask = (torch.arange(length) < torch.linspace(length, 1, batch)[:, None]).long()
        inputs = {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": mask * 0}
        workload = models.Workload(eager, inputs)
        expected = workload.run_eagerly()
        for tier, model in tiers.items():
            model.region_calls.clear()
            assert relative_error(list(model(**workload.arrays).values()), expected) <= TOLERANCE
            assert model.region_calls == {tier: 1}

    def test_a_length_beyond_the_positions_is_refused(self, model):
        ids = np.zeros((1, 513), np.int64)
        with pytest.raises(rushlight.RushlightError, match=r"length.*512"):
            model(ids, ids + 1, ids)

    def test_sentences_give_unit_mean_embeddings(self, model, eager, tokenizer):
        sentences = ["Hello.", models.PARAGRAPH]
        tokens = tokenizer(sentences, padding=True, return_tensors="pt")
        states = eager(**tokens).last_hidden_state.detach() * tokens["attention_mask"][..., None]
        expected = torch.nn.functional.normalize(states.sum(1)).numpy()
        actual = np.stack(rushlight.predict(model, sentences))
        assert relative_error([actual], [expected]) <= TOLERANCE
