"""The frontend from end to end: export, decompose, import, and run the examples."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from rushlight.compiler.capture import Capture
from rushlight.compiler.frontend.eager import record_example, record_intermediates
from rushlight.compiler.frontend.exporting import decompose, quietly
from rushlight.compiler.frontend.methods import import_method
from rushlight.compiler.frontend.sources import open_source
from rushlight.compiler.frontend.training import check_training_mode
from rushlight.compiler.frontend.weights import Weights
from rushlight.compiler.ir.graph import Module
from rushlight.compiler.ir.specialization import specialize


def run_stages(
    source: Any,
    args: Any,
    kwargs: Any,
    dynamic_shapes: Any,
    context: int | None,
    check: bool,
    keeps_intermediates: bool,
    progress: Callable[[str], None],
) -> Capture:
    with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
        opened = open_source(source, args, kwargs, dynamic_shapes, context, progress)
        for entry in opened.entries:
            check_training_mode(entry)

        with quietly():
            progress("Decomposing operators")
            programs = [decompose(entry.program) for entry in opened.entries]

            progress("Importing the graph")
            weights = Weights(programs)
            custom_operators: dict[str, Callable[..., Any]] = {}
            imported = []
            for entry, program in zip(opened.entries, programs, strict=True):
                method = import_method(entry, program, weights, custom_operators)
                imported.append((entry, program, method))
                for name, sizes, call in entry.variants:
                    variant = replace(entry, name=name, example=call)
                    imported.append((variant, program, specialize(method, name, sizes)))

            examples = []
            if check:
                progress("Running eager PyTorch")
                for entry, program, method in imported:
                    if entry.example is not None:
                        example = opened.oracle(record_example(entry, program, method, weights))
                        if keeps_intermediates:
                            example.intermediates.update(record_intermediates(entry, program))
                        examples.append(example)
    methods = [method for _, _, method in imported]
    return Capture(Module(opened.name, methods, assets=opened.assets), examples, custom_operators)
