"""From a model to a program: capture, rewrite, partition, emit, check."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rushlight.compiler.backends.base import Backend
from rushlight.compiler.backends.custom import CustomBackend
from rushlight.compiler.backends.native.backend import NativeBackend
from rushlight.compiler.bundle.wiring import wire
from rushlight.compiler.bundle.writer import Ingredients
from rushlight.compiler.capture import Capture
from rushlight.compiler.emitter import emit_program
from rushlight.compiler.frontend import require_extra
from rushlight.compiler.ir.printer import print_module
from rushlight.compiler.ir.verifier import verify
from rushlight.compiler.outline import outline_of
from rushlight.compiler.partitioner import partition
from rushlight.compiler.passes.table import GRAPH_PASSES, REGION_PASSES, run_passes
from rushlight.compiler.passes.transfers import GPU, insert_transfers
from rushlight.compiler.program import Program
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.stage import quantize_module
from rushlight.compiler.recipe import Recipe
from rushlight.compiler.self_check import check_against_eager
from rushlight.compiler.self_check.quantized import QuantizedOracle
from rushlight.errors import CompileError
from rushlight.format import outline
from rushlight.format.program import ProgramFile


def compile(
    source: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    context: int | None = None,
    backends: str | Sequence[str] = ("native",),
    targets: str | Sequence[str] = ("host",),
    quantize: str | None = None,
    calibration: Any = None,
    keep_float: str | Iterable[str] = (),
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
        context: For a causal language model from "hf:NAME", the most tokens that its cache holds.
        backends: An order of preference. "reference" always comes last.
        targets: The CPUs to generate machine code for.
        quantize: "int8", "int4", "int8-static" or "fp16".
        calibration: Inputs like the real ones, or a folder of images. "int8-static" needs them.
        keep_float: The names of modules that are not to be quantised.
        disable: The names of passes to block.
        check: Whether to run the result on the example inputs and compare it with eager PyTorch.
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
    recipe = Recipe.of(backends, targets, quantize, calibration, keep_float, disable, vulkan_images)
    require_extra(source)
    chosen = recipe.create_backends()

    # Imported late, so that a bad option is refused without waiting for torch.
    from rushlight.compiler.frontend import capture

    report = progress or (lambda stage: None)
    captured = capture(
        source,
        args,
        kwargs,
        dynamic_shapes=dynamic_shapes,
        context=context,
        check=check or recipe.quantization is not None,
        progress=report,
    )
    captured.module.name = name or captured.module.name
    return build(captured, chosen, recipe.blocked, version, report, recipe.quantization, check)


def build(
    captured: Capture,
    backends: Sequence[Backend],
    blocked: frozenset[str] = frozenset(),
    version: str = "1",
    report: Callable[[str], None] = lambda stage: None,
    quantization: Quantization | None = None,
    check: bool = True,
) -> Program:
    """Everything after the frontend. It rewrites the captured module."""
    module, backends = captured.module, [CustomBackend(), *backends]
    report("Optimising the graph")
    verify(module, after="import")
    run_passes(module, GRAPH_PASSES, blocked)
    notes, oracle = [], None
    if quantization:
        if check and captured.examples:
            report("Checking the float graph against eager PyTorch")
            check_against_eager(emit_program(module, [], version), captured, optional=[])
        report("Quantising")
        notes = quantize_module(captured, quantization, {backend.name for backend in backends})
        if check and captured.examples:
            oracle = QuantizedOracle(emit_program(module, [], version), captured)
            notes += oracle.describe_error()
    if not check:
        captured = replace(captured, examples=[])
    reasons = partition(module, backends)
    verify(module, after="partitioning")
    run_passes(module, REGION_PASSES, blocked)
    if any(backend.name == GPU for backend in backends):
        insert_transfers(module, at_ends="vulkan-transfers" not in blocked)
        verify(module, after="inserting transfers")
    graph = print_module(module, reasons)
    module.assets = {**module.assets, outline.ASSET: outline_of(module, reasons)}

    report("Generating code")
    file = emit_program(module, backends, version)
    if captured.examples:
        report("Checking the quantised code" if oracle else "Checking against eager PyTorch")
    needs = {b.name: b.needs for b in backends if b.needs and file.has_regions_on(b.name)}
    if oracle and quantization:
        checked = oracle.check(file, list(needs), quantization.mode == "fp16" and GPU in needs)
    else:
        checked = check_against_eager(file, captured, optional=list(needs))
    ingredients = Ingredients(
        [backend.name for backend in backends[1:]],
        [wire(method, reasons) for method in module.methods],
        next((b.code() for b in backends if isinstance(b, NativeBackend)), None),
    )
    return Program(file, graph, [*notes, *checked], _describe_targets(file, needs), ingredients)


def _require_label(option: str, text: object) -> None:
    if not (isinstance(text, str) and text and text.isprintable()):
        raise CompileError(f"`{option}` must be a non-empty line of text, not {text!r}.")


def _describe_targets(file: ProgramFile, needs: Mapping[str, str]) -> list[str]:
    conditions = [
        f"Its {backend} regions need {what} on the device, or they fall back to NumPy."
        for backend, what in needs.items()
    ]
    if not file.libraries:
        where = "on any CPU" if needs else "on NumPy on any CPU"
        return [f"It holds no machine code, and runs {where}.", *conditions]
    cpus = "; ".join(f"{lib.platform} ({', '.join(lib.levels)})" for lib in file.libraries)
    return [f"Fast on {cpus}. Other CPUs fall back to NumPy.", *conditions]
