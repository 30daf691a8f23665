"""How hf:NAME chooses a module, its inputs and its assets."""

import json

import numpy as np
import pytest
import torch
import transformers

import rushlight
from rushlight.compiler.frontend.huggingface import load_pretrained
from rushlight.errors import CompileError
from rushlight.tasks.pooling import Pooling
from tests import checkpoints


def load(folder, *args, dynamic_shapes=None, **kwargs):
    return load_pretrained(str(folder), args, kwargs, dynamic_shapes)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_text_is_dynamic_and_padded_by_default(tmp_path):
    checkpoints.save_text_model(tmp_path)
    pretrained = load(tmp_path)
    assert list(pretrained.kwargs) == ["input_ids", "attention_mask", "token_type_ids"]
    assert not pretrained.kwargs["attention_mask"].all()
    assert pretrained.dynamic_shapes["attention_mask"][1].max == 32


def test_the_callers_inputs_and_shapes_win(tmp_path):
    checkpoints.save_text_model(tmp_path)
    pretrained = load(tmp_path, np.array([[2, 5, 3]]), dynamic_shapes={})
    assert {name: x.tolist() for name, x in pretrained.kwargs.items()} == {"input_ids": [[2, 5, 3]]}
    assert pretrained.dynamic_shapes is None


def test_a_masked_language_model_is_its_encoder_with_no_random_pooler(tmp_path):
    checkpoints.save_text_model(tmp_path, transformers.RobertaForMaskedLM)
    pretrained = load(tmp_path)
    assert type(pretrained.module) is transformers.RobertaModel
    assert pretrained.module.pooler is None
    assert pretrained.dynamic_shapes["input_ids"][1].max == 30


@pytest.mark.large
def test_a_causal_language_model_gives_logits(tmp_path):
    eager = checkpoints.save_text_model(tmp_path, transformers.LlamaForCausalLM)
    eager.to(torch.bfloat16).save_pretrained(tmp_path)
    eager = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    rushlight.compile(f"hf:{tmp_path}").save(tmp_path / "m.rush")
    ids = np.array([5, 6, 7, 8, 9])
    result = rushlight.load(tmp_path / "m.rush").run("prefill", ids, 0)
    expected = eager(torch.from_numpy(ids[None])).logits.detach()
    np.testing.assert_allclose(result, expected[0, -1], atol=1e-5)


def test_an_encoder_decoder_is_its_encoder_unless_given_decoder_inputs(tmp_path):
    config = transformers.WhisperConfig(
        d_model=12, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=8, decoder_ffn_dim=8
    )
    extractor = transformers.WhisperFeatureExtractor()
    checkpoints.save(tmp_path, transformers.WhisperForConditionalGeneration, config, extractor)
    with pytest.warns(UserWarning, match="only the encoder"):
        encoder = load(tmp_path)
    assert encoder.module(**encoder.kwargs).last_hidden_state.shape == (1, 1500, 12)
    whole = load(tmp_path, **encoder.kwargs, decoder_input_ids=torch.tensor([[1]]))
    assert list(whole.module(**whole.kwargs)) == ["logits", "encoder_last_hidden_state"]


def test_an_unreproduced_processor_is_left_out_with_a_warning(tmp_path):
    checkpoints.save_image_classifier(tmp_path, ["a", "b"])
    transformers.ZoeDepthImageProcessorPil(size=32).save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="does not reproduce ZoeDepth"):
        assert load(tmp_path).plan is None


def test_sentence_transformers_stages_are_followed_or_left_out(tmp_path):
    checkpoints.save_text_model(tmp_path)
    (tmp_path / "Pooling").mkdir()
    (tmp_path / "Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')

    def pooling(*kinds):
        stages = [{"type": f"sentence_transformers.models.{k}", "path": k} for k in kinds]
        (tmp_path / "modules.json").write_text(json.dumps(stages))
        return (plan := load(tmp_path).plan) and plan.methods[0].module.pooling

    assert pooling("Transformer", "Pooling", "Normalize") == Pooling(["cls"], normalize=True)
    with pytest.warns(UserWarning, match="Dense"):
        assert pooling("Transformer", "Pooling", "Dense") is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architectures": ["BertForSequenceClassification"]}, "lacks 2 of the weights"),
        ({"model_type": "homemade", "auto_map": {"AutoConfig": "own.Config"}}, "never runs"),
        ({"model_type": "homemade"}, "homemade"),
    ],
)
def test_unusable_checkpoints_are_refused(tmp_path, changes, message):
    checkpoints.save_text_model(tmp_path)
    edit_config(tmp_path, **changes)
    with pytest.raises(CompileError, match=message):
        load(tmp_path)


def test_a_model_that_cannot_be_fetched_is_named(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(CompileError, match=r"nobody/nothing: .* hub cannot be reached"):
        load("nobody/nothing")
