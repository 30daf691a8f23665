"""The frontend from end to end: export, decompose, import, and run the examples."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import torch

from rushlight.compiler.capture import Capture, TaskWish, blaming_the_task
from rushlight.compiler.frontend.eager import EagerOracle
from rushlight.compiler.frontend.eager.subject import Subject
from rushlight.compiler.frontend.exported.training import check_training_mode
from rushlight.compiler.frontend.exported.weights import Weights
from rushlight.compiler.frontend.exporting.exporter import quietly
from rushlight.compiler.frontend.libraries.bounds import checking_regions
from rushlight.compiler.frontend.sizes.fitting import fit_sizes
from rushlight.compiler.frontend.sources.opening import open_source
from rushlight.compiler.ir.graph import Module
from rushlight.compiler.ir.specialization import specialize
from rushlight.errors import CompileWarning


def run_stages(
    source: object,
    args: object,
    kwargs: object,
    dynamic_shapes: object,
    context: int | None,
    adapter: str | None,
    wish: TaskWish,
    check: bool,
    progress: Callable[[str], None],
) -> Capture:
    with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
        with checking_regions():
            opened = open_source(
                source, args, kwargs, dynamic_shapes, context, adapter, wish, check, progress
            )
        for entry in opened.entries:
            check_training_mode(entry)

        with quietly(), checking_regions():
            progress("Decomposing operators")
            fits = []
            for entry in opened.entries:
                with blaming_the_task(entry.name, opened.task_methods):
                    fits.append(fit_sizes(entry))
        for caveat in (caveat for fitted in fits for caveat in fitted.caveats):
            warnings.warn(caveat, CompileWarning, stacklevel=4)

        with quietly():
            progress("Importing the graph")
            weights = Weights([fitted.program for fitted in fits])
            custom_operators: dict[str, Callable[..., object]] = {}
            imported = []
            for fitted in fits:
                entry, program = fitted.entry, fitted.program
                with blaming_the_task(entry.name, opened.task_methods):
                    method = fitted.import_method(weights, custom_operators)
                    fitted.refuse_if_narrowed(method)
                    method.stays_float = entry.stays_float
                    for path, state in weights.states(program).items():
                        state.cache = entry.cache_roles.get(path)
                    imported.append((entry, program, method))
                    for name, sizes, call, probes in entry.variants:
                        variant = replace(entry, name=name, example=call, probes=probes)
                        imported.append((variant, program, specialize(method, name, sizes)))

            module = Module(opened.name, [each[-1] for each in imported], assets=opened.assets)
            runnable = [each for each in imported if check and each[0].example is not None]
            if not runnable:
                return Capture(module, [], custom_operators, cache=opened.cache)

            progress("Running eager PyTorch")
            subjects = [Subject(*each, weights) for each in runnable]
            oracle = EagerOracle(subjects)
            examples, sequels = oracle.record()
            if not any(subject.is_random for subject in subjects):
                examples = list(map(opened.oracle, examples))
    captured = Capture(module, examples, custom_operators, sequels, oracle, oracle.has_fixed_draws)
    return replace(
        captured,
        task_methods=opened.task_methods,
        predictions=opened.predictions,
        cache=opened.cache,
    )
