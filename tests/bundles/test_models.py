"""Whole models as Arm bundles, under emulation."""

import numpy as np
import pytest
import torch
import transformers
from torch.utils._pytree import tree_leaves

from benchmarks import models
from benchmarks.timing import relative_error
from tests.arm.devices import PROCESSORS
from tests.bundles.running import Runner, compile_for_bundle
from tests.checkpoints import save_language_model, save_text_model
from tests.harness import assert_matches, large, load_on
from tests.needs import need_model
from tests.ptl.calls import load_calls
from tests.ptl.files import FIXTURES, calls_path

ARM = "aarch64-linux"


def check_text_encoder(source, eager, folder):
    runner = Runner(compile_for_bundle(source, targets=ARM), folder, ARM)
    for batch, length in ((1, 1), (2, 19)):
        ids, mask = torch.randint(5, 50, (batch, length)), torch.ones(batch, length).long()
        mask[1:, 11:] = 0
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        order = [
            x.split()[1][:-1] for x in runner.start("-h").stdout.splitlines() if "  input" in x
        ]
        results = runner(*(inputs[name].numpy() for name in order[: len(inputs)]))
        assert_matches(results[0], eager(**inputs).last_hidden_state)


def test_a_text_encoder_of_any_length(tmp_path):
    eager = save_text_model(tmp_path / "bert")
    check_text_encoder(f"hf:{tmp_path / 'bert'}", eager, tmp_path)


@pytest.mark.parametrize(
    ("quantize", "level"),
    [
        *(("int4", "i8mm"), large("int4", "dotprod"), large("int4", "neon")),
        *(("int8", "neon"), large("int8", "dotprod"), large("int8", "i8mm")),
    ],
)
def test_a_quantised_decoder_with_its_cache(quantize, level, tmp_path):
    save_language_model(tmp_path / "llama", hidden_size=64, intermediate_size=96)
    options = {"context": 32, "quantize": quantize, "targets": f"{ARM}:{level}"}
    program = compile_for_bundle(f"hf:{tmp_path / 'llama'}", **options)
    runner = Runner(program, tmp_path, ARM)
    runner.command = ["qemu-aarch64", "-cpu", PROCESSORS[level], runner.command[-1]]
    calls = []
    for tokens in np.random.randint(256, size=(8, 8)):
        calls += [("prefill", [tokens[:7], 0]), ("decode", [tokens[7:], 7])]
    reference = load_on("reference", program)
    expected = [reference.run(method, *inputs) for method, inputs in calls]
    results = zip(runner.call_in_turn(calls), expected, strict=True)
    errors = [relative_error(got, [wanted]) for got, wanted in results]
    # Now and then an activation lies on the edge between two bytes, and rounds the other way.
    assert np.median(errors) < 1e-5
    assert max(errors) < 0.05


def test_a_migrated_ptl(tmp_path):
    path = FIXTURES / "classifier-scripted-optimized.ptl"
    call = next(call for call in load_calls(calls_path(path)) if call.method == "forward")
    runner = Runner(compile_for_bundle(path, call.args, targets=ARM), tmp_path, ARM)
    assert_matches(runner(*call.args), tree_leaves(call.result))


@pytest.mark.large
def test_minilm(tmp_path):
    need_model(models.MINILM)
    eager = transformers.AutoModel.from_pretrained(models.MINILM).eval()
    check_text_encoder(f"hf:{models.MINILM}", eager, tmp_path)


@pytest.mark.large
def test_mobilenet(tmp_path):
    workload = models.mobilenet()
    runner = Runner(compile_for_bundle(workload.export(), targets=ARM), tmp_path, ARM)
    assert_matches(runner(*workload.arrays.values()), workload.run_eagerly())
    assert (tmp_path / "libmodel.so").stat().st_size < 300_000
