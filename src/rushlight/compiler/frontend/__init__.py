"""Turns what a user compiles into IR. This package alone imports torch, and only when called."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec

from rushlight.compiler.capture import Capture, TaskWish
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
    task: str | None = None,
    processor: object = None,
    labels: Sequence[str] | None = None,
    check: bool = True,
    progress: Callable[[str], None] | None = None,
) -> Capture:
    """The source as IR and, if `check` is set, what eager PyTorch makes of the example inputs."""
    require_extra(source)
    from rushlight.compiler.frontend.stages import run_stages

    report = progress or (lambda _: None)
    wish = TaskWish(task, processor, labels)
    return run_stages(source, args, kwargs, dynamic_shapes, context, wish, check, report)
