"""Backends against eager: the first layer that diverges on each, and the pass behind it."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight.compiler.diagnosis.trials import Errors, Layer, Trials
from rushlight.compiler.frontend import capture
from rushlight.compiler.passes.table import PASS_NAMES
from rushlight.compiler.recipe import Recipe
from rushlight.compiler.self_check.comparison import TOLERANCES
from rushlight.errors import CompileError, ExecutionError

_QUANTIZED_TOLERANCE = 0.1
# Neither changes a value, and without the first a model may not compile at all.
_HARMLESS = ("dead-code", "vulkan-transfers")


@dataclass(frozen=True)
class Verdict:
    errors: Errors
    tolerance: float
    first_wrong: Layer | None
    culprit: str | None
    """The pass at fault, if one was looked for and found."""
    fallbacks: Sequence[tuple[str, str]]

    @property
    def is_wrong(self) -> bool:
        return self.errors.outputs > self.tolerance


def compare(
    source: Mapping[str, Any],
    recipes: Mapping[str, Recipe],
    method: str | None,
    tolerance: float | None,
    bisects: bool,
    progress: Callable[[str], None],
) -> dict[str, dict[str, Verdict]]:
    """By method, and then by recipe. `source` holds the frontend's arguments."""
    captured = capture(**source, keeps_intermediates=True, progress=progress)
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
            exact = TOLERANCES[example.narrowest_float]
            usual = _QUANTIZED_TOLERANCE if recipe.quantization else exact
            trials = Trials(captured, example, recipe)
            verdict = _judge(trials, usual if tolerance is None else tolerance, bisects)
            verdicts[example.method][name] = verdict
    return verdicts


def _judge(trials: Trials, tolerance: float, bisects: bool) -> Verdict:
    plain, built = trials.run()
    layers = trials.layers_of(built)
    errors = trials.run(layers)[0].layers
    first = next((layer for layer in layers if errors[layer] > tolerance), None)
    is_wrong = plain.outputs > tolerance
    if is_wrong and first is None:
        # Watching every layer undid a fusion, and the fault with it. So watch one at a time.
        def is_off(layer: Layer) -> bool:
            errors[layer] = trials.run([layer])[0].layers[layer]
            return errors[layer] > tolerance

        first = [*layers, None][bisect_left(layers, True, key=is_off)]
    culprit = None
    if bisects and (is_wrong or first):
        culprit = _find_pass(trials, tolerance, [first] if first and not is_wrong else [])
    fallbacks = list(trials.coverage.fallbacks)
    return Verdict(Errors(errors, plain.outputs), tolerance, first, culprit, fallbacks)


def _find_pass(trials: Trials, tolerance: float, layers: Sequence[Layer]) -> str | None:
    """The first pass whose running makes it wrong, or None if it is wrong with none of them."""
    names = [name for name in PASS_NAMES if name not in (*trials.recipe.blocked, *_HARMLESS)]

    def is_wrong(count: int) -> bool:
        try:
            errors, _ = trials.run(layers, names[count:])
        except (CompileError, ExecutionError):
            return False
        return max([errors.outputs, *errors.layers.values()]) > tolerance

    count = bisect_left(range(len(names)), True, key=is_wrong)
    return names[count - 1] if count else None
