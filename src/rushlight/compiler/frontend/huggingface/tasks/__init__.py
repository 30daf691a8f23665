"""Finds a model's task, and plans it. Each module here builds the tasks of its name."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from pkgutil import iter_modules

from transformers import PreTrainedModel

from rushlight.compiler.frontend.huggingface.plan import Plan, Subject, refuse_task
from rushlight.compiler.frontend.huggingface.tasks.registry import BUILDERS
from rushlight.compiler.frontend.huggingface.vision.planning import preparation_alone
from rushlight.errors import CompileError
from rushlight.tasks.table import NO_TASK, TASKS, name_of

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def plan_task(subject: Subject) -> tuple[Plan | None, dict[str, bytes]]:
    """The plan, if the model has a task, and any assets that refuse it."""
    if (key := _choose(subject)) is None:
        return None, {}
    try:
        if subject.wish.failure:
            raise subject.wish.failure
        plan = BUILDERS[key].build(subject)
        return replace(plan, fallback=partial(preparation_alone, subject)), {}
    except Exception as error:  # a builder runs transformers, which may raise anything
        return preparation_alone(subject), refuse_task(name_of(key), error)


def _choose(subject: Subject) -> str | None:
    wanted = subject.wish.name
    for key in TASKS:
        if wanted in (None, name_of(key)) and BUILDERS[key].suits(subject):
            return key
    if wanted in (None, NO_TASK):
        return None
    title = subject.checkpoint.title
    if subject.wish.processor is not None or not isinstance(subject.model, PreTrainedModel):
        raise CompileError(
            f"{title} cannot do {wanted} with this `processor`. Give the tokenizer, image "
            "processor or feature extractor that makes its inputs."
        )
    suited = dict.fromkeys(name_of(key) for key in TASKS if BUILDERS[key].suits(subject))
    others = f"Choose from: {', '.join(suited)}." if suited else "Leave `task` out."
    raise CompileError(f"{title} does not do {wanted}. {others}")
