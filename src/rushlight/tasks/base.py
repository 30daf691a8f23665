"""What a task is: settings that a file stores, and the way from an input to its result."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import asdict, dataclass
from importlib import import_module
from inspect import Parameter, signature
from typing import Any, ClassVar, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from rushlight.errors import FileError
from rushlight.format.dtypes import Array
from rushlight.format.program import Method
from rushlight.runtime.model import Model
from rushlight.tasks.assets import Asset
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.predictions import RawInput, ask_core, raw_text
from rushlight.tasks.display import describe
from rushlight.tasks.media import Medium
from rushlight.tasks.options import PROGRESS
from rushlight.tasks.signatures import SIGNATURES
from rushlight.tasks.table import TASKS, name_of

PREPARE, FINISH = "prepare", "finish"
"""The methods that most tasks add before and after `forward`."""

_T = TypeVar("_T")
_KEPT: WeakKeyDictionary[Model, dict[object, object]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Task(Asset, ABC):
    """Its fields are its settings, in JSON's types."""

    NAME = "task.json"

    TAKES: ClassVar[Medium]
    TOGETHER: ClassVar[int] = 1
    """The most inputs that `answer` is given at once."""
    MAIN_OUTPUT: ClassVar[str] = "output"
    """What the first of a model's outputs is called, if they have no names."""
    RENDERS: ClassVar[tuple[str, ...]] = ()
    """The suffixes of the files that `render` makes."""
    RENDER_OPTIONS: ClassVar[Mapping[str, object]] = {}
    """Those that a result must have been asked for with, to be rendered."""
    SHOWN: ClassVar[Mapping[str, object]] = {}
    """The options that a terminal shows results with, unless others are given."""

    def answer(self, model: Model, inputs: Sequence[Any], *_: Any, **options: Any) -> Iterable[Any]:
        """A result for each input, in order, from the core.

        After an InputError it is asked again with fewer inputs, until the one at fault is alone.
        """
        return self.ask(model, self._key(), inputs, options)

    def ask(
        self,
        subject: Model | Session,
        key: str,
        inputs: Sequence[Any],
        options: Mapping[str, Any],
        **answers: Callable[..., object],
    ) -> list[Any]:
        """Has one of the core's task functions take these inputs, with this task's settings."""
        is_stored = isinstance(subject, Model) and kept(subject, own_task) == self
        settings = None if is_stored else asdict(self)
        given = {name: value for name, value in options.items() if name != PROGRESS}
        with ExitStack() as stack:
            opened = (self.raw(subject, input, options.get(PROGRESS)) for input in inputs)
            raw = list(map(stack.enter_context, opened))
            return ask_core(subject, key, raw, given, settings, **answers)

    def raw(self, model: Any, input: Any, progress: Any) -> AbstractContextManager[RawInput]:
        """The input as the core takes it. That of an image or a recording is decoded here."""
        return nullcontext(raw_text(input))

    @abstractmethod
    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        """The arguments of `forward` for one input, with which it is timed and calibrated."""

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        """What is saved of each input in a .npz file: by default, its row of each output."""
        for input in inputs:
            outputs = named_outputs(model(**self.prepare(model, input, query)), self.MAIN_OUTPUT)
            yield {name: array[0] for name, array in outputs.items() if array.ndim}

    def in_list(self, result: Any, options: Mapping[str, object]) -> Any:
        """The result as the pipeline gives it for one of several inputs."""
        return result

    def describe(self, result: Any) -> Iterable[str]:
        """The lines that a terminal shows."""
        return describe(result)

    def render(self, suffix: str, input: Any, result: Any) -> bytes:
        raise NotImplementedError

    @property
    def name(self) -> str:
        return name_of(self._key())

    @classmethod
    def options(cls) -> dict[str, Parameter]:
        """A class that answers for itself, as an older file's does, has them as its keywords."""
        is_own = cls.answer is not Task.answer
        parameters = signature(cls.answer if is_own else SIGNATURES[cls._key()].function).parameters
        return {name: p for name, p in parameters.items() if p.kind is Parameter.KEYWORD_ONLY}

    def as_assets(self) -> dict[str, bytes]:
        settings = json.loads(super().as_assets()[self.NAME])
        return {self.NAME: json.dumps({"task": self._key(), **settings}).encode()}

    @classmethod
    def _key(cls) -> str:
        place = f"{cls.__module__.removeprefix(f'{__package__}.')}:{cls.__name__}"
        return {row: key for key, row in TASKS.items()}[place]


def stored_task(assets: Mapping[str, bytes]) -> Task | None:
    if Task.NAME not in assets:
        return None
    try:
        settings = {**json.loads(bytes(assets[Task.NAME]))}
        is_known = (key := settings.pop("task")) in TASKS
    except (ValueError, TypeError, KeyError) as error:
        raise Task.damaged(error) from error
    if not is_known:
        raise FileError(f"This release does not know the file's task, {key!r}. Upgrade Rushlight.")
    return task_class(key).find({Task.NAME: json.dumps(settings).encode()})


def own_task(model: Model) -> Task | None:
    return stored_task(model.program.assets)


def task_class(key: str) -> type[Task]:
    module, _, name = TASKS[key].partition(":")
    return cast(type[Task], getattr(import_module(f"{__package__}.{module}"), name))


def kept(model: Model, make: Callable[[Model], _T]) -> _T:
    """Made once for each model, as a tokenizer should be. It must not refer to the model."""
    made = _KEPT.setdefault(model, {})
    if make not in made:
        made[make] = make(model)
    return cast(_T, made[make])


def forward_of(model: Model) -> Method:
    return model.program.find_method("forward") or model.program.methods[0]


def named_outputs(result: object, first: str = "output") -> dict[str, Array]:
    """The arrays that a method gave. If it did not name them, they are `first`, "output_1"..."""
    if not isinstance(result, Mapping):
        parts = result if isinstance(result, tuple | list) else [result]
        result = {f"output_{n}" if n else first: part for n, part in enumerate(parts)}
    return {name: array for name, array in result.items() if isinstance(array, np.ndarray)}
