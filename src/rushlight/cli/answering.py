"""Runs a file's task on each input of a command line. One that fails does not stop the rest."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from inspect import signature
from itertools import tee
from pathlib import Path
from typing import Any

from rushlight.cli import outputs, terminal
from rushlight.cli.items import Item, Items, read_items
from rushlight.cli.texts import STANDARD_INPUT
from rushlight.errors import InputError
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task
from rushlight.tasks.options import PROGRESS, OptionError, flag_of
from rushlight.tasks.predict import checked_options, outcomes, task_of
from rushlight.tasks.recipes import recipe_task
from rushlight.tasks.refusals import NoTask
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.vision.tasks import ImageTask


def answer_each(
    model: Model,
    task: Task,
    words: Sequence[str],
    options: Mapping[str, object],
    *,
    output: Path | None,
    as_json: bool,
    are_whole: bool,
) -> int:
    """Returns the number of inputs that failed."""
    items = read_items(task.TAKES, words, are_whole)
    is_alone = items.total == 1
    takers: list[outputs.Take] = [outputs.print_json] if as_json else []
    is_typed = STANDARD_INPUT in words and sys.stdin is not None and sys.stdin.isatty()
    with ExitStack() as stack:
        bar = stack.enter_context(terminal.ProgressBar(None if is_typed else items.total))
        answer: Callable[[Sequence[object]], Iterable[Any]]
        if output and outputs.holds_arrays(task, output):
            if as_json:
                raise InputError(f"--json gives results, and {output} arrays. Choose one of them.")
            answer = _arrays(model, task, options)
            recipe = TextRecipe.find(model.program.assets) or TextRecipe(None)
            takers.append(stack.enter_context(outputs.arrays(output, recipe.pad_side)))
        else:
            if output and output.suffix.lower() in task.RENDERS:
                options = {**task.RENDER_OPTIONS, **options}
                takers.append(outputs.renderer(task, output, is_alone))
            elif output:
                takers.append(stack.enter_context(outputs.records(output)))
            elif not as_json:
                options = {**task.SHOWN, **options}
                takers.append(outputs.printer(task, is_alone))
            if PROGRESS in task.options():
                options = {**options, PROGRESS: bar.show}
            answer = partial(task_of(model).answer, model, **checked_options(task, options))
        return _deliver(answer, items, 1 if is_typed else task.TOGETHER, takers, bar)


def _arrays(
    model: Model, task: Task, options: Mapping[str, object]
) -> Callable[[Sequence[object]], Iterable[Any]]:
    """Where the task is refused, a recipe or `prepare` may still give the model's own outputs."""
    if NoTask.NAME in model.program.assets and not isinstance(task, ImageTask):
        task = recipe_task(model.program.assets) or task_of(model)
    for name in options.keys() - signature(task.arrays).parameters.keys():
        raise OptionError(f"{flag_of(name)} does not apply to arrays. Give -o a .jsonl file.")
    if "query" in options.keys() - task.options().keys():
        raise OptionError(f"This file's task, {task.name}, takes no query. Leave out --query.")
    return partial(task.arrays, model, **options)  # type: ignore[arg-type]


def _deliver(
    answer: Callable[[Sequence[object]], Iterable[Any]],
    items: Items,
    together: int,
    takers: Sequence[outputs.Take],
    bar: terminal.ProgressBar,
) -> int:
    def answer_items(group: Sequence[Item]) -> Iterable[Any]:
        return answer([item.read() for item in group])

    asked, answered = tee(items.each)
    failures = 0
    for result, item in zip(outcomes(answer_items, asked, together), answered, strict=True):
        if isinstance(result, InputError):
            failures += 1
            is_named = item.name in str(result)
            terminal.fail(str(result) if is_named else f"{item.name[:200]}: {result}")
        for take in takers:
            take(item, result)
        bar.advance()
    return failures
