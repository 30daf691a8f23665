"""The library operators in a program that was exported elsewhere."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module

import torch
from torch.export import ExportedProgram

from rushlight.compiler.frontend.exported.fakes import expr_of
from rushlight.compiler.frontend.exported.fx import all_nodes, operator_name
from rushlight.compiler.frontend.libraries.registry import LIBRARY_DECOMPOSITIONS
from rushlight.errors import CompileWarning

_DEFINED_BY = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization",
    "torchvision": "torchvision",
}
_REGIONS = (
    "Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"
)
_TORCHVISION_SCHEMAS = {
    "nms": "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    "roi_align": f"({_REGIONS}, int sampling_ratio, bool aligned) -> Tensor",
    "roi_pool": f"({_REGIONS}) -> (Tensor, Tensor)",
    "ps_roi_align": f"({_REGIONS}, int sampling_ratio) -> (Tensor, Tensor)",
    "ps_roi_pool": f"({_REGIONS}) -> (Tensor, Tensor)",
    "deform_conv2d": "(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, "
    "SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, "
    "SymInt dilation_w, SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
}
_OWN_DEFINITIONS: set[str] = set()


def is_defined(operator: str) -> bool:
    namespace, name = operator.split("::")
    return hasattr(getattr(torch.ops, namespace), name)


def define(operators: Iterable[str]) -> None:
    """By importing their libraries. A file cannot ask for any but these."""
    for operator in operators:
        namespace, name = operator.split("::")
        if namespace in _DEFINED_BY and not is_defined(operator):
            with suppress(Exception):  # a torchvision built for another torch raises anything
                import_module(_DEFINED_BY[namespace])
        if namespace == "torchvision" and name in _TORCHVISION_SCHEMAS and not is_defined(operator):
            _library().define(name + _TORCHVISION_SCHEMAS[name])
            _library().impl(name, LIBRARY_DECOMPOSITIONS[operator], "CompositeImplicitAutograd")
            _OWN_DEFINITIONS.add(operator)


def warn_of_library_limits(program: ExportedProgram) -> None:
    """The caveats of a program that was exported by its user."""
    for node in all_nodes(program):
        name = operator_name(node.target)
        if name in _OWN_DEFINITIONS:
            message = (
                f"torchvision cannot be imported, so {name} is checked only against Rushlight's "
                "own definition of it."
            )
            warnings.warn(message, CompileWarning, stacklevel=1)
        if name == "torchvision::nms" and _is_assumed_plural(node, program):
            message = (
                "torch.export assumed that nms keeps at least 2 boxes, so a call in which it keeps "
                "fewer will raise an error. Compile the nn.Module itself to serve every count."
            )
            warnings.warn(message, CompileWarning, stacklevel=1)


def _is_assumed_plural(nms: torch.fx.Node, program: ExportedProgram) -> bool:
    limits = program.range_constraints.get(expr_of(nms.meta["val"].shape[0]))
    return limits is not None and bool(limits.lower >= 2)


@cache
def _library() -> torch.library.Library:
    """Its operators last as long as it does."""
    return torch.library.Library("torchvision", "FRAGMENT")
