"""Compares a compiled ResNet-50's answer and latency with eager PyTorch's, for `make demo`."""

import argparse
from pathlib import Path

import torch
import transformers

import rushlight
from benchmarks import models, timing
from rushlight.runtime.binding.pool import usable_cores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help=f"a file compiled from hf:{models.RESNET}")
    model = rushlight.load(parser.parse_args().model, threads=usable_cores())
    torch.set_num_threads(usable_cores())
    transformers.logging.disable_progress_bar()
    workload = models.resnet()
    arrays = workload.arrays
    runners = {"Rushlight": lambda: [model(**arrays)["logits"]], "PyTorch": workload.run_eagerly}
    timing.check(runners, workload.run_eagerly())
    print(f"\nThe logits match eager PyTorch's. Median latency on {usable_cores()} threads:")
    for name, milliseconds in timing.median_milliseconds(runners, rounds=5).items():
        print(f"  {name:<10}{milliseconds:8.1f} ms")


if __name__ == "__main__":
    main()
