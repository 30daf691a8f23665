"""Turns what a user compiles into IR. This package alone imports torch, and only when called."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec

from rushlight.compiler.capture import NO_WISH, Capture, TaskWish
from rushlight.errors import MissingDependencyError


def require_extra(source: object) -> None:
    """Names the one extra that brings everything this source needs."""
    if find_spec("torch") is None:
        extra = "hf" if isinstance(source, str) and source.startswith("hf:") else "compile"
        raise MissingDependencyError(
            f'Compiling needs PyTorch. Install the `{extra}` extra: pip install ".[{extra}]"'
        )


def capture(
    source: object,
    args: object = (),
    kwargs: Mapping[str, object] | None = None,
    *,
    dynamic_shapes: object = None,
    context: int | None = None,
    adapter: str | None = None,
    wish: TaskWish = NO_WISH,
    check: bool = True,
    progress: Callable[[str], None] | None = None,
) -> Capture:
    """The source as IR and, if `check` is set, what eager PyTorch makes of the example inputs."""
    require_extra(source)
    from rushlight.compiler.frontend.exporting.repeats import tracing_every_layer
    from rushlight.compiler.frontend.exporting.repeats.marks import RepeatError
    from rushlight.compiler.frontend.stages import run_stages

    report = progress or (lambda _: None)
    arguments = source, args, kwargs, dynamic_shapes, context, adapter, wish, check, report
    with suppress(RepeatError):
        return run_stages(*arguments)
    with tracing_every_layer():
        return run_stages(*arguments)
