"""Finds a model's task, and plans it. Each module here builds the tasks of its name."""

from importlib import import_module
from pkgutil import iter_modules

from rushlight.compiler.frontend.huggingface.plan import Plan, Subject, refuse_task
from rushlight.compiler.frontend.huggingface.tasks.registry import BUILDERS
from rushlight.errors import CompileError
from rushlight.tasks.table import TASKS, name_of

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def plan_task(subject: Subject) -> tuple[Plan | None, dict[str, bytes]]:
    """The plan, if the model has a task, or else any assets that refuse it."""
    if (key := _choose(subject)) is None:
        return None, {}
    try:
        return BUILDERS[key].build(subject), {}
    except Exception as error:  # a builder runs transformers, which may raise anything
        return None, refuse_task(name_of(key), error)


def _choose(subject: Subject) -> str | None:
    suited, wanted = [key for key in TASKS if BUILDERS[key].suits(subject)], subject.wish.name
    for key in suited:
        if wanted in (None, name_of(key)):
            return key
    if wanted is None:
        return None
    others = f"Choose from: {', '.join(map(name_of, suited))}." if suited else "Leave `task` out."
    raise CompileError(f"{subject.checkpoint.title} does not do {wanted}. {others}")
