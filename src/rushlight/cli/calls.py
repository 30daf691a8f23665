"""The call that `bench` and `profile` repeat."""

import time
from typing import Any

import numpy as np

from rushlight.cli import options
from rushlight.cli.flags import take_flags
from rushlight.cli.inputs import Values, as_call, read_values, task_for
from rushlight.cli.items import read_items, with_query
from rushlight.cli.samples import sample_values
from rushlight.errors import ExecutionError, InputError
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.texts.base import as_one_batch

_WARM_UP_RUNS, _WARM_UP_SECONDS = 2, 0.2


class RepeatedCall:
    """Starts from the same state and inputs each time, or a cache would fill up."""

    def __init__(self, model: Model, method_name: str | None, words: list[str]) -> None:
        self._model, self._is_made_up = model, not words
        self.name = options.choose_method(model, method_name)
        method = model.program.find_method(self.name)
        if task := task_for(model, self.name, words):
            values = Values(named={**_prepared(model, task, words)})
        else:
            values = sample_values(method) if method and not words else read_values(words)
        self._args, self._kwargs = as_call(method, values)
        given = (*values.positional, *values.named.values())
        arrays = [value for value in given if isinstance(value, np.ndarray)]
        self.shapes = [list(array.shape) for array in arrays]
        self._has_state = not method or bool(method.states)
        is_mutating = not method or any(spec.is_mutated for spec in method.signature.inputs)
        self._originals = [(array, array.copy()) for array in arrays if is_mutating]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.shapes))})"

    def time(self) -> float:
        if self._has_state:
            self._model.reset()
        for array, original in self._originals:
            array[...] = original
        start = time.perf_counter()
        self._model.run(self.name, *self._args, **self._kwargs)
        return time.perf_counter() - start

    def repeat(self, fewest: int, duration: float) -> list[float]:
        deadline = time.perf_counter() + duration
        seconds: list[float] = []
        while len(seconds) < fewest or time.perf_counter() < deadline:
            seconds.append(self.time())
        return seconds

    def warm_up(self) -> None:
        try:
            self.repeat(_WARM_UP_RUNS, _WARM_UP_SECONDS)
        except ExecutionError as error:
            if not self._is_made_up:
                raise
            raise ExecutionError(f"{error} These inputs were made up: give real ones.") from error


def _prepared(model: Model, task: Task, words: list[str]) -> dict[str, Array]:
    """All the inputs, as one batch for `forward`."""
    sources, query = with_query(model, take_flags(words, {})[0], None)
    inputs: list[Any] = [item.read() for item in read_items(task.TAKES, sources).each]
    if len(inputs) > 1 and TextRecipe.NAME in model.program.assets:
        return as_one_batch(model, inputs, query)
    first, *rest = calls = [task.prepare(model, input, query) for input in inputs]
    if any(call[name].shape != first[name].shape for call in rest for name in first):
        raise InputError("These inputs differ in size, and make no batch. Give one of them.")
    return {name: np.concatenate([call[name] for call in calls]) for name in first}
