"""Real models on a software GPU, and real language models. Run with ARGS="-m large"."""

import pytest
import torch
import transformers

import rushlight
from benchmarks import models
from benchmarks.timing import relative_error
from tests.harness import TARGETS, save_and_load
from tests.needs import need_model

pytestmark = pytest.mark.large
SMOL, DISTILGPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
PROMPTS = (
    "The capital of France is",
    "Once upon a time, in a village by the sea,",
    "def fibonacci(n):",
    "Grüße aus München! Heute",
    "A rushlight is made by",
)


@pytest.mark.parametrize("quantize", [None, "fp16"])
@pytest.mark.parametrize(
    "name", ["resnet-50", "mobilenet-v2", "mobilenet-v2 images", "dinov2-small", "minilm"]
)
def test_a_model_is_one_gpu_region(name, quantize, validated):
    workload = models.MODELS[name.split()[0]]()
    source = workload.dynamic_source or workload.export()
    options = {"quantize": quantize, "vulkan_images": "images" in name, "check": False}
    model = save_and_load(rushlight.compile(source, backends="vulkan", **options))
    error = relative_error(list(model(**workload.arrays).values()), workload.run_eagerly())
    assert error <= (1e-2 if quantize else 1e-4)
    assert model.region_calls == {"vulkan": 1}


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        (SMOL, "native"),
        (DISTILGPT2, "native"),
        (SMOL, "portable"),
        (DISTILGPT2, "portable"),
        (SMOL, "vulkan"),
    ],
    indirect=["backend"],
)
def test_greedy_tokens_are_those_of_transformers(name, backend):
    need_model(name)
    program = rushlight.compile(f"hf:{name}", backends=backend, targets=TARGETS, check=False)
    model = save_and_load(program)
    eager = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    for prompt in PROMPTS:
        reply = rushlight.generate(model, prompt, max_tokens=64, temperature=0, raw=True)
        assert reply.text
        given = torch.tensor([reply.prompt_tokens])
        made = eager.generate(given, max_new_tokens=64, do_sample=False)
        assert reply.tokens == made[0, given.shape[1] :].tolist()
    assert set(model.region_calls) == {backend}
