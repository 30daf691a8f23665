"""Backends against eager: the first layer that diverges on each, and the pass behind it."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rushlight.compiler.capture import TaskWish
from rushlight.compiler.diagnosis.trials import Errors, Layer, Trials
from rushlight.compiler.frontend import capture
from rushlight.compiler.passes.table import PASS_NAMES
from rushlight.compiler.recipe import Recipe
from rushlight.errors import CompileError, ExecutionError

# Neither changes a value, and without the first a model may not compile at all.
_HARMLESS = ("dead-code", "vulkan-transfers")


@dataclass(frozen=True)
class Verdict:
    errors: Errors
    disagreement: str | None
    """Why the self-check would refuse it."""
    first_wrong: Layer | None
    culprit: str | None
    """The pass at fault, if one was looked for and found."""
    caveats: Sequence[str]

    @property
    def is_wrong(self) -> bool:
        return self.disagreement is not None


def compare(
    source: Mapping[str, Any],
    recipes: Mapping[str, Recipe],
    method: str | None,
    tolerance: float | None,
    bisects: bool,
    progress: Callable[[str], None],
) -> dict[str, dict[str, Verdict]]:
    """By method, and then by recipe. `source` holds the frontend's arguments."""
    arguments = dict(source)
    wish = TaskWish(arguments.pop("task", None))
    captured = replace(capture(**arguments, wish=wish, progress=progress), predictions=())
    examples = [example for example in captured.examples if method in (None, example.method)]
    if not examples:
        names = ", ".join(each.name for each in captured.module.methods)
        raise CompileError(
            f"There are no example inputs for {method or names}. Give them with --input, and "
            f"choose --method from: {names}."
        )
    verdicts: dict[str, dict[str, Verdict]] = {example.method: {} for example in examples}
    for example in examples:
        for name, recipe in recipes.items():
            progress(f"Comparing {example.method} on {name}")
            trials = Trials(captured, example, recipe, tolerance)
            verdicts[example.method][name] = _judge(trials, bisects)
    return verdicts


def _judge(trials: Trials, bisects: bool) -> Verdict:
    plain, built = trials.run()
    layers = trials.layers_of(built)
    errors = trials.run(layers)[0].layers
    first = next((layer for layer in layers if errors[layer] > trials.tolerance(layer)), None)
    wrong = trials.disagreement
    if wrong and first is None:
        # Watching every layer undid a fusion, and the fault with it. So watch one at a time.
        def is_off(layer: Layer) -> bool:
            errors[layer] = trials.run([layer])[0].layers[layer]
            return errors[layer] > trials.tolerance(layer)

        first = [*layers, None][bisect_left(layers, True, key=is_off)]
    culprit = _find_pass(trials, None if wrong else first) if bisects and (wrong or first) else None
    problem = wrong.problem if wrong else None
    return Verdict(Errors(errors, plain.outputs), problem, first, culprit, trials.caveats)


def _find_pass(trials: Trials, layer: Layer | None) -> str | None:
    """The first pass whose running makes the layer wrong, or else the outputs.

    None if that is wrong with none of them.
    """
    names = [name for name in PASS_NAMES if name not in (*trials.recipe.blocked, *_HARMLESS)]

    def is_wrong(count: int) -> bool:
        try:
            if layer is None:
                return trials.check(names[count:]) is not None
            return trials.run([layer], names[count:])[0].layers[layer] > trials.tolerance(layer)
        except (CompileError, ExecutionError):
            return False

    count = bisect_left(range(len(names)), True, key=is_wrong)
    return names[count - 1] if count else None
