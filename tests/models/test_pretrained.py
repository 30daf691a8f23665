"""Real models on real inputs, against eager PyTorch."""

import numpy as np
import pytest
import torch
import transformers

import rushlight
from benchmarks import models
from benchmarks.timing import TOLERANCE, relative_error
from rushlight.tasks.labels import Labels
from rushlight.tasks.predict import predict
from tests.harness import TARGETS
from tests.needs import need_backend, need_model

CHECKPOINTS = {
    "resnet-50": models.RESNET,
    "mobilenet-v2": models.RESNET,
    "minilm": models.MINILM,
    "dinov2-small": models.DINOV2,
    "whisper-tiny-encoder": models.WHISPER,
}


def build(source, folder, **options):
    # The tests make the comparison with eager themselves.
    rushlight.compile(source, check=False, **options).save(folder / "model.rush")
    return rushlight.load(folder / "model.rush", strict=True)


def group(name):
    return pytest.param(name, marks=pytest.mark.xdist_group(name))


@pytest.fixture(scope="module", params=list(map(group, models.MODELS)))
def exported(request):
    need_model(CHECKPOINTS[request.param])
    workload = models.MODELS[request.param]()
    return workload.export(), workload.arrays, workload.run_eagerly()


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_a_model_matches_eager(exported, backend, tmp_path):
    program, arrays, expected = exported
    model = build(program, tmp_path, backends=(backend,))
    assert relative_error(list(model(**arrays).values()), expected) <= TOLERANCE
    assert set(model.region_calls) == {backend}
    assert model.region_calls["native"] == (backend == "native")


@pytest.mark.parametrize("exported", [group("minilm")], indirect=True)
def test_a_model_runs_mixed_with_xnnpack_in_one_native_call(exported, tmp_path):
    need_backend("xnnpack")
    program, arrays, expected = exported
    model = build(program, tmp_path, backends=("xnnpack", "native"), targets=TARGETS)
    assert relative_error(list(model(**arrays).values()), expected) <= TOLERANCE
    assert model.region_calls["xnnpack in native"]
    assert (model.region_calls["native"], model.region_calls["reference"]) == (1, 0)


@pytest.mark.parametrize("exported", [group("resnet-50"), group("mobilenet-v2")], indirect=True)
def test_convolutional_networks_run_on_xnnpack_alone(exported, xnnpack_library, tmp_path):
    program, arrays, expected = exported
    model = build(program, tmp_path, backends=("xnnpack",))
    assert relative_error(list(model(**arrays).values()), expected) <= TOLERANCE
    placement = rushlight.inspect(tmp_path / "model.rush")["methods"]["forward"]["placement"]
    assert placement["xnnpack"]["flops"] >= 0.99 * sum(p["flops"] for p in placement.values())
    assert model.region_calls["xnnpack"]
    assert not model.program.libraries


def test_resnet_is_compact_and_knows_a_cat(tmp_path):
    need_model(models.RESNET)
    model = build(f"hf:{models.RESNET}", tmp_path)
    workload = models.resnet()
    parameter_bytes = sum(parameter.nbytes for parameter in workload.module.parameters())
    assert (tmp_path / "model.rush").stat().st_size <= 1.1 * parameter_bytes
    logits = predict(model, model.program.methods[0], [str(models.PHOTOGRAPH)])["logits"]
    assert relative_error([logits], workload.run_eagerly()) <= TOLERANCE
    assert "cat" in Labels.find(model.program.assets).top(logits[0])[0][0]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    need_model(models.MINILM)
    return build(f"hf:{models.MINILM}", tmp_path_factory.mktemp("minilm"))


@pytest.fixture(scope="module")
def eager(model):
    return models.minilm().module


@pytest.fixture(scope="module")
def tokenizer(model):
    return transformers.AutoTokenizer.from_pretrained(models.MINILM)


@pytest.mark.xdist_group("dynamic-minilm")
class TestOneMiniLMFile:
    @pytest.mark.parametrize(
        ("batch", "length"),
        [(1, 1), (8, 1), (1, 512), (2, 511), (3, 2), (4, 129), (5, 17), (6, 7), (7, 33), (8, 128)],
    )
    def test_every_size_is_right_with_padding(self, model, eager, tokenizer, batch, length):
        text = torch.tensor(tokenizer(models.PARAGRAPH)["input_ids"])
        ids = text[torch.arange(batch * length) % len(text)].view(batch, length)
        mask = (torch.arange(length) < torch.linspace(length, 1, batch)[:, None]).long()
        inputs = {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": mask * 0}
        workload = models.Workload(eager, inputs)
        model.region_calls.clear()
        actual = list(model(**workload.arrays).values())
        assert relative_error(actual, workload.run_eagerly()) <= TOLERANCE
        assert model.region_calls == {"native": 1}

    def test_a_length_beyond_the_positions_is_refused(self, model):
        ids = np.zeros((1, 513), np.int64)
        with pytest.raises(rushlight.RushlightError, match=r"length.*512"):
            model(ids, ids + 1, ids)

    def test_sentences_give_unit_mean_embeddings(self, model, eager, tokenizer):
        sentences = ["Hello.", models.PARAGRAPH]
        tokens = tokenizer(sentences, padding=True, return_tensors="pt")
        states = eager(**tokens).last_hidden_state.detach() * tokens["attention_mask"][..., None]
        expected = torch.nn.functional.normalize(states.sum(1)).numpy()
        actual = predict(model, model.program.methods[0], sentences)["embedding"]
        assert relative_error([actual], [expected]) <= TOLERANCE
