"""`rushlight run`."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from rushlight.cli import options, terminal
from rushlight.cli.answering import answer_each
from rushlight.cli.arrays import flatten_result, write_arrays
from rushlight.cli.flags import take_flags
from rushlight.cli.inputs import as_call, read_values, task_for
from rushlight.cli.items import with_query
from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.reference.tracing import tracing
from rushlight.tasks import display
from rushlight.tasks.options import PROGRESS


@options.spliced
def command(
    opening: options.Opening,
    inputs: options.Inputs = None,
    query: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Pair this with each input: a question, or a search."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON value a line, one for each input.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="Write results to a .jsonl or .json, a picture or a .srt, or arrays to a .npy, "
            "a .npz or a folder.",
        ),
    ] = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Take each text file as one document, not as lines.")
    ] = False,
    method_name: options.MethodName = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Print each instruction as it runs.")
    ] = False,
) -> None:
    """Run a compiled model on images, recordings, texts or arrays.

    The file's task may have options of its own, such as --top-k. `inspect` lists them.
    """
    with tracing(terminal.say) if trace else nullcontext():
        model = opening.load()
        name = options.choose_method(model, method_name)
        if task := task_for(model, name, inputs or []):
            flags = {key: x for key, x in task.options().items() if key != PROGRESS}
            given, settings = take_flags(inputs or [], flags)
            if not given:
                raise typer.BadParameter(f"give the {task.TAKES} to run on")
            words, query = with_query(model, given, query)
            settings |= {} if query is None else {"query": query}
            if answer_each(
                model, task, words, settings, output=output, as_json=as_json, are_whole=whole
            ):
                raise typer.Exit(1)
            return
        if query is not None:
            raise InputError("--query pairs a text with others. Give a text model some sentences.")
        args, kwargs = as_call(model.program.find_method(name), read_values(inputs or []))
        results = flatten_result(model.run(name, *args, **kwargs))

    if output is not None:
        write_arrays(results, output)
    if as_json:
        terminal.stream(display.as_json(results) + "\n")
    elif output is None:
        _print_summary(results)


def _print_summary(results: Mapping[str, Array]) -> None:
    for name, array in results.items():
        heading, *rest = display.summarize(array)
        terminal.say(f"{name}: {heading}", "bold")
        terminal.say("\n".join(rest))
