"""`rushlight compare`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from rushlight.cli import terminal
from rushlight.cli.building import Build
from rushlight.cli.options import spliced

if TYPE_CHECKING:
    from rushlight.compiler.diagnosis.trials import Layer
    from rushlight.compiler.diagnosis.verdict import Verdict

_ROWS_ROUND_A_FAULT, _MOST_ROWS = 4, 20


@spliced
def command(
    build: Build,
    method: Annotated[
        str | None, typer.Option("--method", metavar="NAME", help="By default, every method.")
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, help="As a share of a layer's largest value. By default, compile's."),
    ] = None,
    bisect: Annotated[bool, typer.Option("--bisect", help="Find the pass at fault.")] = False,
    every_layer: Annotated[bool, typer.Option("--all", help="List every layer.")] = False,
) -> None:
    """Run a model against eager PyTorch, layer by layer. Each --backend gets a column."""
    from rushlight.compiler.diagnosis.verdict import compare
    from rushlight.compiler.recipe import Recipe

    recipes = {
        column: Recipe.of(**replace(build, backends=[column]).recipe_options())
        for column in build.backends or ["native"]
    }
    with terminal.stages() as progress:
        methods = compare(build.source_options(), recipes, method, tolerance, bisect, progress)
    for name, verdicts in methods.items():
        terminal.say(f"{name}: errors as a share of eager's largest value", "bold")
        rows = [(*verdicts, "operator", "module"), *_rows(list(verdicts.values()), every_layer)]
        terminal.table(rows, ">" * len(verdicts) + "<<")
        for column, verdict in verdicts.items():
            terminal.say(f"{column}: {' '.join(_conclusions(verdict, bisect))}")
    if any(verdict.is_wrong for verdicts in methods.values() for verdict in verdicts.values()):
        raise typer.Exit(1)


def _rows(verdicts: "list[Verdict]", every_layer: bool) -> Iterator[tuple[str, ...]]:
    """Unless every layer is wanted: those round each first fault, or else an even sample."""
    layers = [*dict.fromkeys(layer for verdict in verdicts for layer in verdict.errors.layers)]
    faults = [layers.index(verdict.first_wrong) for verdict in verdicts if verdict.first_wrong]
    step = 1 if every_layer else -(-len(layers) // _MOST_ROWS)
    for number, layer in enumerate(layers):
        is_near = any(abs(number - fault) <= _ROWS_ROUND_A_FAULT for fault in faults)
        if is_near if faults and not every_layer else number % step == 0:
            yield *(_cell(verdict, layer) for verdict in verdicts), layer.op, str(layer.origin)
    yield *(f"{verdict.errors.outputs:.1e}" for verdict in verdicts), "the outputs", ""


def _cell(verdict: "Verdict", layer: "Layer") -> str:
    error = verdict.errors.layers.get(layer)
    return "" if error is None else f"{'> ' * (layer == verdict.first_wrong)}{error:.1e}"


def _conclusions(verdict: "Verdict", has_bisected: bool) -> Iterator[str]:
    if verdict.disagreement:
        yield f"the outputs do not agree with eager's. {verdict.disagreement}"
    else:
        yield "the outputs agree with eager's."
    if layer := verdict.first_wrong:
        yield f"The first layer to diverge is {layer.op} in {layer.origin}."
    elif verdict.is_wrong:
        yield "Every layer agrees with the decomposed graph, so suspect export or a decomposition."
    if verdict.culprit:
        yield f"It goes wrong with the pass {verdict.culprit}: try --disable {verdict.culprit}."
    elif verdict.is_wrong or layer:
        with_none = "It does so with every pass blocked, so suspect a kernel."
        yield with_none if has_bisected else "--bisect looks for a pass at fault."
    yield from verdict.caveats
