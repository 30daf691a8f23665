"""`rushlight.predict`: from images, recordings or texts to the results of a file's task."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from inspect import Parameter
from itertools import islice
from numbers import Real
from typing import Any, TypeVar

from rushlight.errors import InputError
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task, kept, own_task, stored_task
from rushlight.tasks.binding.predictions import PLACE
from rushlight.tasks.options import OptionError, flag_of
from rushlight.tasks.recipes import recipe_task
from rushlight.tasks.refusals import NoMedia, NoTask

_T = TypeVar("_T")


def predict(model: Model, input: object, *, query: str | None = None, **options: object) -> Any:
    """What transformers' pipeline for the file's task returns, as plain lists and dicts.

    Args:
        model: As `load` gives it.
        input: An image, a recording or a text. A list of them gives a list of results, and an
            iterator gives an iterator, which reads only a little ahead.
        query: A text that is paired with each input: a question, or what to rank by.
        options: The task's own, such as `top_k`, `threshold` or `language`.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"predict() takes a model from rushlight.load first, not a {type(model).__name__}."
        )
    task = task_of(model)
    given = checked_options(task, options if query is None else {"query": query, **options})

    def answer(inputs: Sequence[object]) -> Iterable[Any]:
        return task.answer(model, inputs, **given)

    if isinstance(input, Iterable) and _is_several(input, task):
        results = _or_raise(outcomes(answer, input, task.TOGETHER))
        listed = (task.in_list(result, given) for result in results)
        return listed if isinstance(input, Iterator) else list(listed)
    (result,) = answer([input])
    return result


def task_of(model: Model) -> Task:
    assets = model.program.assets
    NoMedia.enforce(assets)
    NoTask.enforce(assets)
    if model.requires_transfers:
        raise InputError(
            "This file takes only DeviceArrays. For images, recordings or texts, compile it "
            "without disabling vulkan-transfers."
        )
    if task := kept(model, find_task):
        return task
    raise InputError(
        "This file has no task, so call the model with arrays. To give it one, compile it from "
        "hf:NAME with its processor or tokenizer, or with `task` and `processor`."
    )


def find_task(model: Model) -> Task | None:
    """Even if it is refused."""
    return kept(model, own_task) or recipe_task(model.program.assets)


def task_in(assets: Mapping[str, bytes]) -> Task | None:
    return stored_task(assets) or recipe_task(assets)


def checked_options(task: Task, given: Mapping[str, object]) -> dict[str, Any]:
    known = task.options()
    if unknown := [name for name in given if name not in known]:
        raise OptionError(
            f"This file's task, {task.name}, takes no {unknown[0]}. "
            f"Its options are: {', '.join(known) or 'none'}."
        )
    for name, option in known.items():
        if option.default is Parameter.empty and name not in given:
            raise OptionError(f"This file's task, {task.name}, needs `{name}` ({flag_of(name)}).")
    return dict(given)


def outcomes(
    answer: Callable[[Sequence[Any]], Iterable[_T]], inputs: Iterable[Any], together: int
) -> Iterator[_T | InputError]:
    """For each input in order, its result or what is wrong with it."""

    def of(group: Sequence[object], place: int) -> list[_T | InputError]:
        outer = PLACE.set(place)
        try:
            return list(answer(group))
        except OptionError:
            raise
        except InputError as error:
            if len(group) == 1:
                return [error]
        finally:
            PLACE.reset(outer)
        half = len(group) // 2
        return of(group[:half], place) + of(group[half:], place + half)

    rest, place = iter(inputs), 0
    while group := list(islice(rest, together)):
        yield from of(group, place)
        place += len(group)


def _or_raise(results: Iterable[_T | InputError]) -> Iterator[_T]:
    for place, result in enumerate(results):
        if isinstance(result, InputError):
            raise InputError(f"The input at index {place}: {result}") from result
        yield result


def _is_several(input: Iterable[object], task: Task) -> bool:
    """An array or a binary file is one image or recording, but it may hold several texts."""
    if isinstance(input, list | tuple):
        is_samples_and_rate = len(input) == 2 and isinstance(input[1], Real)
        return not (task.TAKES == "sound" and is_samples_and_rate)
    if task.TAKES == "text":
        return not isinstance(input, str | bytes | Mapping)
    return isinstance(input, Iterator) and not hasattr(input, "read")
