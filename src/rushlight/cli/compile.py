"""`rushlight compile`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

import rushlight
from rushlight.cli import terminal
from rushlight.cli.inputs import read_values
from rushlight.cli.report import print_report
from rushlight.cli.samples import made_up_input
from rushlight.compiler.axes import AxisSettings
from rushlight.errors import CompileError, FileError
from rushlight.format.reader import read_program
from rushlight.runtime.ptl.recognition import is_torchscript_file


def _repeatable(flag: str, metavar: str, explanation: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{explanation} May be repeated.")


def command(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="hf:NAME, hf:FOLDER, a .pt2 or a .ptl."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .rush file to write.")],
    inputs: Annotated[
        list[str] | None,
        _repeatable("--input", "[NAME=]FILE", "An example input, from a .npy or .npz file."),
    ] = None,
    shapes: Annotated[
        list[str] | None,
        _repeatable(
            "--shape", "[NAME=]SIZES[:DTYPE]", "A made-up example input, such as 1,3,224,224."
        ),
    ] = None,
    dynamic: Annotated[
        list[str] | None,
        _repeatable(
            "--dynamic",
            "INPUT:AXIS=RANGE",
            "Name a dimension (input_ids:0=batch:1..8), or fix its size (input_ids:1=128).",
        ),
    ] = None,
    context: Annotated[
        int | None,
        typer.Option(
            metavar="TOKENS",
            help="A language model's longest sequence. By default 2048, or its limit if lower.",
        ),
    ] = None,
    backends: Annotated[
        list[str] | None,
        _repeatable("--backend", "NAME", "native (default), xnnpack, vulkan or reference."),
    ] = None,
    targets: Annotated[
        list[str] | None,
        _repeatable("--target", "TARGET", "A CPU to build for. The default is host."),
    ] = None,
    quantize: Annotated[
        str | None, typer.Option(metavar="MODE", help="int8, int4, int8-static or fp16.")
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Images, or .npy and .npz inputs, for int8-static."),
    ] = None,
    keep_float: Annotated[
        list[str] | None, _repeatable("--keep-float", "MODULE", "A module not to quantise.")
    ] = None,
    vulkan_images: Annotated[
        bool, typer.Option("--vulkan-images", help="Keep activations in images, for mobile GPUs.")
    ] = False,
    disable: Annotated[
        list[str] | None, _repeatable("--disable", "PASS", "A pass to leave out.")
    ] = None,
    kernels: Annotated[
        Path | None, typer.Option(metavar="LIBRARY", help="Save the machine code apart, here.")
    ] = None,
    no_check: Annotated[
        bool, typer.Option("--no-check", help="Skip the comparison with eager PyTorch.")
    ] = False,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The model's name in kernel ids.")
    ] = None,
    model_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The model's version in kernel ids.")
    ] = None,
) -> None:
    """Compile a model into one file."""
    _check_destinations(source, output, kernels)
    axes = AxisSettings.parse(dynamic or ())
    if axes and not source.startswith("hf:") and not is_torchscript_file(Path(source)):
        raise CompileError(
            "--dynamic applies to hf: and .ptl models. A .pt2 has its shapes built in, with every "
            "number that was computed from them. Export it again with torch.export's "
            "dynamic_shapes, and those dimensions will stay dynamic here."
        )
    examples = read_values(inputs or ())
    for shape in shapes or ():
        examples.add(*made_up_input(shape))
    chosen: dict[str, Any] = {
        "dynamic_shapes": axes,
        "backends": _split(backends),
        "targets": _split(targets),
        "quantize": quantize,
        "calibration": calibration,
        "keep_float": keep_float,
        "vulkan_images": vulkan_images,
        "disable": _split(disable),
        "name": name,
        "version": model_version,
    }
    with terminal.stages() as progress:
        program = rushlight.compile(
            source,
            tuple(examples.positional),
            examples.named,
            context=context,
            check=not no_check,
            progress=progress,
            **{option: value for option, value in chosen.items() if value},
        )
        progress("Saving")
        program.save(output, kernels=kernels)
    print_report(output, read_program(output))
    if program.notes:
        terminal.say()
    for note in program.notes:
        terminal.say(note)


def _split(lists: list[str] | None) -> tuple[str, ...]:
    return tuple(item.strip() for items in lists or () for item in items.split(","))


def _check_destinations(source: str, output: Path, kernels: Path | None) -> None:
    """Finds before the work what would otherwise fail after it."""
    taken = {os.path.realpath(source)}
    for path in (output, kernels) if kernels else (output,):
        if os.path.isdir(path):
            raise FileError(f"Cannot write {path}, which is a folder. Give a file's name.")
        if not os.path.isdir(path.parent):
            raise FileError(f"Cannot write {path}: there is no folder {path.parent}.")
        if os.path.realpath(path) in taken:
            raise FileError(f"{path} is named twice, and would be overwritten. Choose another.")
        taken.add(os.path.realpath(path))
