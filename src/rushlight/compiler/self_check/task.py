"""Holds the whole path from a raw input to its result against the model's own library."""

import warnings
from collections.abc import Callable, Iterable, Iterator

from rushlight.compiler.capture import Capture, Prediction
from rushlight.compiler.self_check.findings import Findings
from rushlight.compiler.self_check.machines import Written
from rushlight.errors import ExecutionError, InputError
from rushlight.format.program import ProgramFile
from rushlight.runtime.custom_ops import temporary_ops
from rushlight.runtime.loader import instantiate
from rushlight.runtime.model import Model
from rushlight.tasks.options import UnfitError
from rushlight.tasks.predict import predict, task_of
from rushlight.tasks.refusals import NoTask
from rushlight.tasks.text import TruncationWarning


def check_task(
    file: ProgramFile,
    captured: Capture,
    findings: Findings,
    report: Callable[[str], None],
    written: Written | None = None,
) -> dict[str, bytes]:
    """The assets that refuse `predict`, unless it gives what is expected."""
    if not captured.predictions or any(method.requires_transfers for method in file.methods):
        return {}
    report("Checking the task from raw input")
    with (
        warnings.catch_warnings(action="ignore"),
        temporary_ops(captured.custom_operators),
        instantiate(file, file=written.open() if written else None, gpu="unchecked") as model,
    ):
        name = task_of(model).name
        warnings.simplefilter("error", TruncationWarning)
        problems = list(_problems(model, captured.predictions))
    if not problems:
        findings.notes.append(
            f"No sample fits these sizes, so {name} is not checked from raw input."
        )
        return {}
    if (problem := next(filter(None, problems), None)) is None:
        findings.notes.append(f"Checked {name} from raw input to its result.")
        return {}
    refusal = NoTask(f"Rushlight does not reproduce this model's {name}: {problem}.")
    findings.warn(str(refusal))
    return refusal.as_assets()


def _problems(model: Model, predictions: Iterable[Prediction]) -> Iterator[str | None]:
    """One for each sample, except those that do not fit the sizes that the user chose."""
    for prediction in predictions:
        try:
            result = predict(model, prediction.input, **prediction.options)
        except (UnfitError, TruncationWarning):
            continue
        except (ExecutionError, InputError) as error:
            yield f"it fails on a sample ({error})"
        except Exception as error:  # a model may give outputs of any form, and must still compile
            yield f"it fails on a sample ({error!r})"
        else:
            yield prediction.difference(result, prediction.expected)
