"""The source and the options that `compile`, `bundle` and `compare` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from rushlight.cli.inputs import read_values
from rushlight.cli.samples import made_up_input
from rushlight.compiler.axes import AxisSettings
from rushlight.errors import CompileError
from rushlight.format.recognition import is_torchscript_file
from rushlight.runtime.loader import backend_names

NoCheck = Annotated[
    bool, typer.Option("--no-check", help="Skip the comparison with eager PyTorch.")
]
ModelVersion = Annotated[
    str, typer.Option(metavar="VERSION", help="The model's version in kernel ids.")
]

_BACKENDS = ", ".join(backend_names()).replace("native", "native (default)")


def _repeatable(flag: str, metavar: str, explanation: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{explanation} May be repeated.")


@dataclass(frozen=True)
class Build:
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="hf:NAME, hf:FOLDER, a .pt2 or a .ptl."),
    ]
    inputs: Annotated[
        list[str] | None,
        _repeatable("--input", "[NAME=]FILE", "An example input, from a .npy or .npz file."),
    ] = None
    shapes: Annotated[
        list[str] | None,
        _repeatable(
            "--shape", "[NAME=]SIZES[:DTYPE]", "A made-up example input, such as 1,3,224,224."
        ),
    ] = None
    dynamic: Annotated[
        list[str] | None,
        _repeatable(
            "--dynamic",
            "INPUT:AXIS=RANGE",
            "Name a dimension (input_ids:0=batch:1..8), or fix its size (input_ids:1=128).",
        ),
    ] = None
    adapter: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A LoRA adapter to merge: a folder, or a hub name."),
    ] = None
    context: Annotated[
        int | None,
        typer.Option(
            metavar="TOKENS",
            help="A language model's longest sequence. By default 2048, or its limit if lower.",
        ),
    ] = None
    cache: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE", help="A language model's keys and values: float32, float16 or int8."
        ),
    ] = None
    task: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What `run` is to do, such as fill-mask."),
    ] = None
    backends: Annotated[
        list[str] | None,
        _repeatable("--backend", "NAME", f"{_BACKENDS} or reference."),
    ] = None
    targets: Annotated[
        list[str] | None,
        _repeatable("--target", "TARGET", "A CPU to build for. The default is host."),
    ] = None
    quantize: Annotated[
        str | None, typer.Option(metavar="MODE", help="int8, int4, int8-static or fp16.")
    ] = None
    calibration: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Images, or .npy and .npz inputs, for int8-static."),
    ] = None
    keep_float: Annotated[
        list[str] | None, _repeatable("--keep-float", "MODULE", "A module not to quantise.")
    ] = None
    max_error: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="How far quantising may move an output, such as 0.2."),
    ] = None
    vulkan_images: Annotated[
        bool, typer.Option("--vulkan-images", help="Keep activations in images, for mobile GPUs.")
    ] = False
    disable: Annotated[
        list[str] | None, _repeatable("--disable", "PASS", "A pass to leave out.")
    ] = None

    def options(self) -> dict[str, Any]:
        """The arguments of rushlight.compile."""
        return self.source_options() | self.recipe_options()

    def source_options(self) -> dict[str, Any]:
        axes = AxisSettings.parse(self.dynamic or ())
        is_traced_here = self.source.startswith("hf:") or is_torchscript_file(Path(self.source))
        if axes and not is_traced_here:
            raise CompileError(
                "--dynamic applies to hf: and .ptl models. A .pt2 has its shapes built in, with "
                "every number that was computed from them. Export it again with torch.export's "
                "dynamic_shapes, and those dimensions will stay dynamic here."
            )
        examples = read_values(self.inputs or ())
        for shape in self.shapes or ():
            examples.add(*made_up_input(shape))
        return {
            "source": self.source,
            "args": tuple(examples.positional),
            "kwargs": examples.named or None,
            "dynamic_shapes": axes or None,
            "adapter": self.adapter,
            "context": self.context,
            "task": self.task,
        }

    def recipe_options(self) -> dict[str, Any]:
        chosen = {
            "backends": _split(self.backends),
            "targets": _split(self.targets),
            "quantize": self.quantize,
            "calibration": self.calibration,
            "keep_float": self.keep_float,
            "vulkan_images": self.vulkan_images,
            "disable": _split(self.disable),
        }
        given = {option: value for option, value in chosen.items() if value}
        return given | {"max_error": self.max_error, "cache": self.cache}


def _split(lists: list[str] | None) -> tuple[str, ...]:
    return tuple(item.strip() for items in lists or () for item in items.split(","))
