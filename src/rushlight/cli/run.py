"""`rushlight run`."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from rushlight.cli import options, terminal
from rushlight.cli.arrays import flatten_result, write_arrays
from rushlight.cli.inputs import are_media, as_call, read_values
from rushlight.cli.texts import read_media
from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.reference.tracing import tracing
from rushlight.tasks.labels import Labels
from rushlight.tasks.recipes import predict

_SHOWN_VALUES = 6


@options.spliced
def command(
    opening: options.Opening,
    inputs: options.Inputs = None,
    query: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Pair this text with each input, as a reranker needs."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the results: a .npy, a .npz or a folder."),
    ] = None,
    method_name: options.MethodName = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Print each instruction as it runs.")
    ] = False,
) -> None:
    """Run a compiled model on images, sentences or arrays."""
    words: Sequence[str] = inputs or []
    labels = None
    with tracing(terminal.say) if trace else nullcontext():
        model = opening.load()
        name = options.choose_method(model, method_name)
        method = model.program.find_method(name)
        if are_media(model.program, words) and method:
            labels = Labels.find(model.program.assets)
            words, query = read_media(model.program, method, words, query)
            results = predict(model, method, words, query)
        elif query is not None:
            raise InputError("--query pairs a text with others. Give a text model some sentences.")
        else:
            args, kwargs = as_call(method, read_values(words))
            results = flatten_result(model.run(name, *args, **kwargs))

    if output is not None:
        write_arrays(results, output)
    if labels is not None:
        _print_labels(labels, words, results["logits"])
    elif output is None:
        _print_summary(results)


def _print_labels(labels: Labels, items: Sequence[str], logits: Array) -> None:
    style = ".1%" if labels.scoring in ("softmax", "sigmoid") else ".4g"
    for item, row in zip(items, logits, strict=True):
        if len(items) > 1:
            terminal.say(item, "bold")
        terminal.table(((format(score, style), name) for name, score in labels.top(row)), "><")


def _print_summary(results: Mapping[str, Array]) -> None:
    for name, array in results.items():
        terminal.say(f"{name}: {array.dtype} {list(array.shape)}", "bold")
        style = ".6g" if array.dtype.kind in "fc" else ""
        shown = [format(value, style) for value in array.flat[:_SHOWN_VALUES].tolist()]
        is_long = array.size > _SHOWN_VALUES
        terminal.say(f"  [{', '.join(shown)}{', ...' if is_long else ''}]")
        if is_long and array.dtype.kind in "fiu":
            with np.errstate(all="ignore"):
                mean = array.mean(dtype=np.float64)
            terminal.say(f"  min {array.min():.6g}, mean {mean:.6g}, max {array.max():.6g}")
