"""Narrow weights stay in their files, and give what widened ones would."""

import numpy as np
import pytest
import torch

import rushlight
from rushlight.compiler.frontend.exported.deferred_tensor import DeferredTensor, rows_of
from rushlight.compiler.frontend.huggingface import mapping
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.models import load_model
from rushlight.format import deferred
from rushlight.format.deferred import Deferred, joined, permuted, reshaped, taken
from rushlight.format.layouts import Panels
from rushlight.format.writer import to_bytes
from tests.harness import large, save_and_load
from tests.models.families import TOKENS, compile_model, logits_of, save, share_lost

VALUES = np.arange(6 * 10 * 4, dtype=np.float32).reshape(6, 10, 4)


@pytest.fixture(autouse=True)
def small_weights_count_as_large(monkeypatch):
    monkeypatch.setattr(mapping, "FEWEST_DEFERRED", 1024)
    monkeypatch.setattr(deferred, "_ELEMENTS_AT_ONCE", 700)


def later(array):
    return Deferred(array.shape, array.dtype, lambda rows: array[rows].copy())


def test_deferred_rows_are_rearranged_as_numpy_rearranges_them():
    rows, indices = later(VALUES), np.array([5, 0, 5, 2])
    for actual, expected in (
        (reshaped(rows, (16, 15)), VALUES.reshape(16, 15)),
        (permuted(rows, (0, 2, 1)), VALUES.transpose(0, 2, 1)),
        (joined([rows, VALUES[:1], rows]), np.concatenate([VALUES, VALUES[:1], VALUES])),
        (joined([rows, -VALUES], 2), np.concatenate([VALUES, -VALUES], 2)),
        (Panels(3).pack_later(reshaped(rows, (60, 4))), Panels(3).pack(VALUES.reshape(60, 4))),
    ):
        expected = expected.reshape(actual.shape)
        for start, stop in ((0, None), (1, 2), (3, 5), (5, 99)):
            np.testing.assert_array_equal(actual[start:stop], expected[start:stop], strict=True)
    np.testing.assert_array_equal(taken(rows, indices), VALUES[indices])


def test_a_deferred_tensor_shares_a_write_with_its_views():
    tensor, plain = DeferredTensor.of(later(VALUES)), torch.tensor(VALUES)
    views = [x.transpose(0, 2)[1:, 2] for x in (tensor, plain)]
    assert torch.equal(*views)
    for x in (tensor, plain):
        x[1:3].mul_(2)
    assert torch.equal(*views)
    assert rows_of(tensor) is None


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_shards_are_mapped_with_the_experts_that_loading_joins(tmp_path, dtype):
    eager = save(tmp_path / "whole", "mixtral").to(dtype)
    eager.save_pretrained(tmp_path / "shards", max_shard_size="20kB")
    expected = eager.float().state_dict()
    model = load_model(Checkpoint(str(tmp_path / "shards")), embeds=False)
    for name, weight in model.named_parameters():
        assert torch.equal(weight, expected[name]), name
        assert (rows_of(weight) is not None) == (weight.numel() >= 1024), name


@pytest.mark.parametrize(
    ("family", "quantize"), [("mixtral", "int4"), ("qwen2", None), large("phi3", "fp16")]
)
def test_no_weight_is_ever_made_whole(tmp_path, monkeypatch, family, quantize):
    eager = save(
        tmp_path, family, num_hidden_layers=1, tie_word_embeddings=True, use_sliding_window=False
    )
    options = {"quantize": quantize, "context": 32, "backends": "portable"}
    with monkeypatch.context() as forbidding:
        forbidding.delattr(Deferred, "__array__")
        forbidding.delattr(DeferredTensor, "whole")
        model = save_and_load(program := compile_model(tmp_path, **options))
    lost = share_lost(model.run("prefill", TOKENS[:9], 0), logits_of(eager, TOKENS[:9])[-1])
    assert lost < (0.3 if quantize == "int4" else 2e-3 if quantize else 1e-5)
    assert set(+model.region_calls) == {"portable"}
    tables = [weight for weight in program.file.weights if weight.shape[:1] == (96,)]
    assert len(tables) == 1 + (quantize == "int4"), "the tied table is stored once"


def test_a_checkpoint_that_changes_before_the_save_is_refused(tmp_path):
    save(tmp_path, "llama3", num_hidden_layers=1)
    program = compile_model(tmp_path, context=16, backends="reference", check=False)
    with (tmp_path / "model.safetensors").open("ab") as file:
        file.write(b"more")
    with pytest.raises(rushlight.CompileError, match="overwritten while its weights"):
        to_bytes(program.file)
