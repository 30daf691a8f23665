"""What one call of an operator becomes, under the modes in which torch decomposes a whole graph."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch._C import DispatchKey
from torch._dispatch.python import enable_python_dispatcher
from torch._export.utils import _compiling_state_context, _is_cia_op, _is_preservable_cia_op
from torch._functorch._aot_autograd.functional_utils import has_data_mutation
from torch._guards import TracingContext, tracing
from torch._higher_order_ops.effects import _get_effect
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch._subclasses.functional_tensor import (
    FunctionalTensor,
    FunctionalTensorMode,
    dispatch_functionalize,
)
from torch.export import _trace, exported_program
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.proxy_tensor import extract_val, make_fx

from rushlight.compiler.frontend.decompositions.registry import Decompositions
from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.ir.literals import literal_key

_LAYOUT_QUESTIONS = torch.ops.aten.sym_stride.int, torch.ops.aten.sym_storage_offset.default


class NotPiecewiseError(Exception):
    """An operator cannot be decomposed apart from the rest of its graph."""


class Piece(NamedTuple):
    graph: Graph
    result: Any
    written: list[int]
    """The places of the operands that the call writes."""


class Pieces:
    def __init__(self, table: Decompositions, of_others: dict[Any, Any]) -> None:
        self._table, self._of_others = table, of_others
        self._traced: dict[Hashable, Piece] = {}

    @staticmethod
    @contextmanager
    def tracing(table: Decompositions, mode: FakeTensorMode) -> Iterator["Pieces"]:
        split = exported_program._split_decomp_table_to_cia_and_python_decomp
        of_composites, of_others = split(dict(table))
        with (
            mode,
            exported_program._override_composite_implicit_decomp(of_composites),
            tracing(TracingContext(mode)),
            _trace._ignore_backend_decomps(),
            _compiling_state_context(),
            torch.no_grad(),
            enable_python_dispatcher(),
        ):
            yield Pieces(table, of_others)

    def keeps(self, operator: OpOverload) -> bool:
        """Whether it stays as it is, whatever its arguments."""
        if operator in self._table or operator._schema.is_mutable or _get_effect(operator):
            return False
        if DispatchKey.Autograd in operator.py_kernels:
            return False
        return bool(not _is_cia_op(operator) or _is_preservable_cia_op(operator))

    def trace(self, operator: OpOverload, arguments: Any) -> tuple[Piece, list[Node]]:
        """Also gives the nodes among the arguments, for which the piece has its placeholders."""
        places: dict[Node, int] = {}
        args, kwargs = map_arg(arguments, lambda x: ("node", places.setdefault(x, len(places))))
        values = [node.meta["val"] for node in places]
        if (key := (operator, key_of([args, [*kwargs.items()], values]))) not in self._traced:
            self._traced[key] = self._trace(operator, arguments, places)
        return self._traced[key], list(places)

    def _trace(self, operator: OpOverload, arguments: Any, places: dict[Node, int]) -> Piece:
        written: list[int] = []

        def call(*operands: Any) -> list[object]:
            args, kwargs = map_arg(arguments, lambda node: operands[places[node]])
            result = operator(*args, **kwargs)
            written.extend(n for n, x in enumerate(operands) if _was_written(x))
            return [result]

        mode = FunctionalTensorMode(export=True)
        functional = dispatch_functionalize(call, mode)
        # Copies of a piece share their fakes, and a tracer would take two such operands for one.
        fakes = [extract_val(node.meta["val"]) for node in places]
        try:
            with mode:
                graph = make_fx(functional, self._of_others)(*fakes).graph
        except Exception as error:
            raise NotPiecewiseError from error
        for node in graph.nodes:
            is_foreign = node.op == "get_attr" or node.target in _LAYOUT_QUESTIONS
            if is_foreign or node.meta.get("unbacked_bindings"):
                raise NotPiecewiseError
        outputs: Any = graph.output_node().args[0]
        return Piece(graph, outputs[0], written)


def key_of(value: object) -> Hashable:
    """Equal for fakes that tracing would treat alike."""
    if isinstance(value, torch.Tensor):
        layout = key_of([value.shape, value.stride(), value.storage_offset()])
        return layout, value.dtype, value.device, value.is_conj(), value.is_neg()
    if isinstance(value, SYMBOLIC):
        return type(value).__name__, value.node.expr
    return tuple(map(key_of, value)) if isinstance(value, list | tuple) else literal_key(value)


def _was_written(operand: object) -> bool:
    if not isinstance(operand, FunctionalTensor):
        return False
    return has_data_mutation(operand) or torch._functionalize_has_metadata_mutation(operand.elem)
