"""The operators that torchvision and PyTorch's quantisation add to ATen's."""

from torch._export.utils import _get_decomp_for_cia, _is_preservable_cia_op
from torch._ops import OpOverload
from torch.export import ExportedProgram

from rushlight.compiler.frontend.decompositions.registry import Decompositions
from rushlight.compiler.frontend.exported.fx import all_nodes
from rushlight.compiler.frontend.libraries import quantized, regions, suppression  # noqa: F401 (importing registers them)
from rushlight.compiler.frontend.libraries.registry import LIBRARY_DECOMPOSITIONS


def library_decompositions(program: ExportedProgram) -> Decompositions:
    """Found for each program, since a library may have been imported after the last one."""
    table: Decompositions = {}
    for target in {node.target for node in all_nodes(program)}:
        if isinstance(target, OpOverload) and target.namespace != "aten":
            if target.name() in LIBRARY_DECOMPOSITIONS:
                table[target] = LIBRARY_DECOMPOSITIONS[target.name()]
            elif _is_preservable_cia_op(target):  # it is defined by other operators
                table[target] = _get_decomp_for_cia(target)
    return table
