"""From a model to a program: capture, rewrite, partition, emit, check."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from rushlight.compiler.backends.base import Backend
from rushlight.compiler.backends.custom import CustomBackend
from rushlight.compiler.backends.native.backend import NativeBackend
from rushlight.compiler.backends.native.leftovers import leftovers
from rushlight.compiler.capture import Capture, TaskMethodError, TaskWish
from rushlight.compiler.emitter import emit_program, emit_reference
from rushlight.compiler.frontend import require_extra
from rushlight.compiler.garbage import with_few_collections
from rushlight.compiler.ir.printer import print_module
from rushlight.compiler.ir.verifier import verify
from rushlight.compiler.outline import outline_of
from rushlight.compiler.partitioner import partition
from rushlight.compiler.passes.every_row import add_verify
from rushlight.compiler.passes.table import GRAPH_PASSES, INTEGER_LAYERS, REGION_PASSES, run_passes
from rushlight.compiler.passes.transfers import GPU, insert_transfers
from rushlight.compiler.program import Program
from rushlight.compiler.quantization.cache import narrow_cache
from rushlight.compiler.quantization.limit import quantize_within_limit
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.stage import quantize_module
from rushlight.compiler.recipe import Recipe
from rushlight.compiler.retreat import build_retreating
from rushlight.compiler.self_check import Scope, check_file, check_libraries, hold
from rushlight.compiler.self_check.every_row import without_inexact_verify
from rushlight.compiler.self_check.findings import DisagreementError, Findings
from rushlight.compiler.self_check.judge import Judge
from rushlight.compiler.self_check.machines import InProcess, Written
from rushlight.compiler.self_check.quantized import QuantizedJudge
from rushlight.compiler.self_check.task import check_task
from rushlight.compiler.tokenizer import with_tables
from rushlight.errors import CompileError, CompileWarning, UnsupportedOperatorError
from rushlight.format import kernel_text, outline
from rushlight.format.bytecode import numpy_operators
from rushlight.format.program import ProgramFile
from rushlight.format.steps import PORTABLE
from rushlight.sdk.bundle.writer import Ingredients
from rushlight.sdk.library import MachineCode
from rushlight.tasks.refusals import NoTables

_WHOLE = Scope()
_SUM_ROWS_ALIKE = ({"native", PORTABLE}, {PORTABLE})
"""These backends round a row in the same way, whatever rows are beside it."""
_TURN = threading.RLock()
"""Tracing changes torch for the whole process, so compiles take turns."""


def compile(
    source: object,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    *,
    dynamic_shapes: object = None,
    adapter: str | os.PathLike[str] | None = None,
    context: int | None = None,
    cache: str | None = None,
    task: str | None = None,
    processor: object = None,
    labels: Sequence[str] | None = None,
    backends: str | Sequence[str] = ("native",),
    targets: str | Sequence[str] = ("host",),
    quantize: str | None = None,
    calibration: object = None,
    keep_float: str | Iterable[str] = (),
    max_error: float | None = None,
    disable: str | Iterable[str] = (),
    check: bool = True,
    name: str | None = None,
    version: str = "1",
    vulkan_images: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Program:
    """Compiles a model ahead of time.

    Args:
        source: An nn.Module, an ExportedProgram, a dict of them by method name, the path of a
            .pt2 file, or "hf:NAME".
        args, kwargs: Example inputs.
        dynamic_shapes: The dimensions that may vary, as torch.export takes them.
        adapter: For "hf:NAME", the folder or hub name of a LoRA adapter to merge into it.
        context: For a model from "hf:NAME" that generates text, the most tokens in its cache.
        cache: A causal model's type for keys and values: "float32", "float16" or "int8". By
            default float16 if it is quantised and loses little by that.
        task: What `predict` is to do, by the name of transformers' pipeline. "hf:NAME" has its own.
        processor: For a module's task, its tokenizer, image processor or feature extractor.
        labels: For a module's task, the name of each class.
        backends: An order of preference. "portable" takes what the others leave.
        targets: The CPUs to generate machine code for.
        quantize: "int8", "int4", "int8-static" or "fp16".
        calibration: Inputs like the real ones, or a folder of images. "int8-static" needs them.
        keep_float: The names of modules that are not to be quantised.
        max_error: The share by which quantising may move an output. Each mode has a default.
        disable: The names of passes to block.
        check: Whether to run the result and compare it with eager PyTorch.
        name, version: Identify the model, and are part of each kernel's id.
        vulkan_images: Whether convolutions keep their activations in images, as mobile GPUs favour.
        progress: Told the name of each stage as it begins.
    """
    if name is not None:
        _require_label("name", name)
    _require_label("version", version)
    if progress is not None and not callable(progress):
        raise CompileError(f"`progress` must be a function of a stage's name, not {progress!r}.")
    if context is not None and type(context) is not int:
        raise CompileError(f"`context` must be a whole number of tokens, not {context!r}.")
    if adapter is not None and not (adapter and isinstance(adapter, str | os.PathLike)):
        raise CompileError(f"`adapter` must be a folder or a name on the hub, not {adapter!r}.")
    recipe = Recipe.of(
        backends,
        targets,
        quantize,
        calibration,
        keep_float,
        disable,
        vulkan_images,
        max_error,
        cache,
    )
    wish = TaskWish(task, processor, labels)
    require_extra(source)
    chosen = recipe.create_backends()

    # Imported late, so that a bad option is refused without waiting for torch.
    from rushlight.compiler.frontend import capture

    report = progress or (lambda stage: None)

    def attempt(wish: TaskWish, backends: Sequence[Backend]) -> Program:
        captured = capture(
            source,
            args,
            kwargs,
            dynamic_shapes=dynamic_shapes,
            context=context,
            adapter=None if adapter is None else os.fspath(adapter),
            wish=wish,
            check=check or recipe.quantization is not None,
            progress=report,
        )
        if cache is not None and captured.cache is None:
            raise CompileError(
                '`cache` is for a causal language model from "hf:NAME" that is compiled with no '
                "example inputs or dynamic shapes. Leave it out."
            )
        captured.module.name = name or captured.module.name
        scope = _WHOLE if check else None
        options = recipe.blocked, version, report, recipe.quantization, scope
        try:
            return build_retreating(
                captured, recipe, backends, lambda x, on: build(x, on, *options)
            )
        except DisagreementError as error:
            if error.call.method in captured.task_methods and not wish.failure:
                raise TaskMethodError(error.problem) from error
            raise
        except UnsupportedOperatorError as error:
            if captured.task_methods and not wish.failure:  # the next attempt shows who is at fault
                raise TaskMethodError(str(error)) from error
            raise

    with _TURN, with_few_collections():
        try:
            program = attempt(wish, chosen)
        except TaskMethodError as error:
            program = attempt(replace(wish, failure=error), recipe.create_backends())
    for caveat in program.caveats:
        warnings.warn(caveat, CompileWarning, stacklevel=2)
    return program


def build(
    captured: Capture,
    backends: Sequence[Backend],
    blocked: frozenset[str] = frozenset(),
    version: str = "1",
    report: Callable[[str], None] = lambda stage: None,
    quantization: Quantization | None = None,
    check: Scope | None = _WHOLE,
) -> Program:
    """Everything after the frontend. It may rewrite the captured module."""
    backends, findings = [CustomBackend(), *backends], Findings()
    scope = _what_can_be_checked(captured, check, findings)
    captured.module.assets = with_tables(captured.module.assets)
    if refusal := NoTables.find(captured.module.assets):
        findings.warn(str(refusal))
    report("Optimising the graph")
    names = {backend.name for backend in backends}
    if captured.cache and names - {CustomBackend.name} in _SUM_ROWS_ALIKE:
        add_verify(captured.module)
    verify(captured.module, after="import")
    # A GPU multiplies floats in any case, and has its best kernels for those.
    run_passes(captured.module, GRAPH_PASSES, blocked.union([INTEGER_LAYERS] * (GPU in names)))
    findings.notes += captured.module.notes
    judge = Judge(captured, findings, scope.tolerance) if scope else None
    if quantization and scope:
        report("Checking the float graph against eager PyTorch")
        floats = InProcess(emit_reference(captured.module, version), captured)
        hold(floats, Judge(captured, findings), scope)
        captured.module.assets |= check_task(floats.file, captured, findings, report)
        report("Quantising")
        narrow_cache(captured, quantization, names, findings)
        chosen = quantize_within_limit(captured, quantization, names, findings)
        chosen.require_within(scope)
        captured, quantization = chosen.reference.captured, chosen.options
        is_half = quantization.mode == "fp16" and GPU in names
        judge = QuantizedJudge(chosen.reference, chosen.in_halves, findings, is_half)
    elif quantization:
        report("Quantising")
        narrow_cache(captured, quantization, names, findings)
        quantize_module(captured, quantization, names).report(findings)

    module = captured.module
    reasons = partition(module, backends)
    verify(module, after="partitioning")
    run_passes(module, REGION_PASSES, blocked)
    if any(backend.name == GPU for backend in backends):
        insert_transfers(module, at_ends="vulkan-transfers" not in blocked)
        verify(module, after="inserting transfers")
    graph = print_module(module, reasons)
    module.assets = {**module.assets, outline.ASSET: outline_of(module, reasons)}

    report("Generating code")
    file = emit_program(module, backends, version, blocked)
    native = next((b for b in backends if isinstance(b, NativeBackend)), None)
    code = native.code() if native else None
    if code and code.ids:
        file.assets[kernel_text.ASSET] = kernel_text.encode(code.text())
    written = without_inexact_verify(Written(file), captured, findings)
    file = written.file
    needs = {b.name: b.needs for b in backends if b.needs and file.has_regions_on(b.name)}
    ingredients = Ingredients(
        [backend.name for backend in backends[1:]],
        [line for method in module.methods for line in leftovers(method, reasons)],
        code,
    )
    if native and native.bundles_more and code and code.ids:
        complete = partial(_code_for_bundle, native, file, judge, scope)
        ingredients = replace(ingredients, complete_code=complete)
    if judge and scope:
        report("Checking the quantised code" if quantization else "Checking against eager PyTorch")
        check_file(written, judge, ingredients, list(needs), scope)
        if not quantization and (no_task := check_task(file, captured, findings, report, written)):
            file = replace(file, assets={**file.assets, **no_task})
    else:
        findings.notes.append("Not checked against eager PyTorch.")
    if PORTABLE in names and (left := numpy_operators(file)):
        findings.warn(
            f"{file.name} runs only from Python, since these need NumPy: {', '.join(left)}. The C "
            "library will refuse it. To ship it in an app, move them out of the model."
        )
    targets, caveats = _describe_targets(file, needs), findings.caveats.values()
    data = written.data_if_made if file is written.file else None
    return Program(file, graph, findings.notes, targets, ingredients, quantization, caveats, data)


def _code_for_bundle(
    native: NativeBackend, file: ProgramFile, judge: Judge | None, scope: Scope | None
) -> MachineCode:
    """Most programs are never bundled, so its further levels are written and checked only now."""
    with _TURN, with_few_collections():
        code, libraries = native.bundled()
        if judge and scope:
            check_libraries(replace(file, libraries=tuple(libraries)), judge, scope)
    return code


def _what_can_be_checked(
    captured: Capture, check: Scope | None, findings: Findings
) -> Scope | None:
    given = {example.method for example in captured.examples}
    if check and (others := [m.name for m in captured.module.methods if m.name not in given]):
        findings.warn(f"Not checked, for want of example inputs: {', '.join(others)}.")
    return check if given else None


def _require_label(option: str, text: object) -> None:
    if not (isinstance(text, str) and text and text.isprintable()):
        raise CompileError(f"`{option}` must be a non-empty line of text, not {text!r}.")


def _describe_targets(file: ProgramFile, needs: Mapping[str, str]) -> list[str]:
    conditions = [
        f"Its {backend} regions need {what} on the device, or they run on portable."
        for backend, what in needs.items()
    ]
    if not file.libraries:
        where = "on any CPU" if any(f.handle for f in file.functions) else "from Python, on NumPy"
        return [f"It holds no machine code, and runs {where}.", *conditions]
    cpus = "; ".join(f"{lib.platform} ({', '.join(lib.levels)})" for lib in file.libraries)
    return [f"Fastest on {cpus}. Other CPUs run it on portable.", *conditions]
