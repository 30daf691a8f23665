"""Time and memory at ten times the batch, and compile time at ten times the layers."""

import os
import tempfile
import time
from functools import partial

import torch
import transformers

import rushlight
from benchmarks.models import mobilenet, resnet
from benchmarks.timing import median_milliseconds
from rushlight.format.sizes import evaluate
from rushlight.runtime.loader import instantiate


def by_batch() -> None:
    for make in (resnet, mobilenet):
        workload, runners, arenas = make(), {}, []
        for batch in (1, 10):
            pixels = workload.inputs["pixel_values"].repeat(batch, 1, 1, 1)
            file = rushlight.compile(workload.module, (pixels,), check=False).file
            runners[str(batch)] = partial(instantiate(file), pixels.numpy())
            arenas += [
                evaluate(f.handle.memory.arena_bytes, {}) for f in file.functions if f.handle
            ]
        one, ten = median_milliseconds(runners, rounds=5).values()
        print(f"{make.__name__}: time x{ten / one:.1f}, arena x{arenas[1] / arenas[0]:.1f}")


def by_layers() -> None:
    seconds = []
    for layers in (1, 6, 60):  # The first pays for PyTorch's imports.
        sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4}
        module = transformers.BertModel(transformers.BertConfig(num_hidden_layers=layers, **sizes))
        with tempfile.TemporaryDirectory() as os.environ["RUSHLIGHT_CACHE_DIR"]:
            start = time.perf_counter()
            rushlight.compile(module.eval(), (torch.ones(1, 64, dtype=torch.int64),))
            seconds.append(time.perf_counter() - start)
    print(f"compiling BERT: {seconds[1]:.1f} s for 6 layers, {seconds[2]:.1f} s for 60")


if __name__ == "__main__":
    by_batch()
    by_layers()
