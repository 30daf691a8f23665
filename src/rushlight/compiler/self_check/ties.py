"""Finds indices that were chosen among equal values, where eager may choose another."""

from dataclasses import replace

import numpy as np

from rushlight.compiler.capture import Example
from rushlight.compiler.emitter import emit_program
from rushlight.compiler.ir.builder import clone_of
from rushlight.compiler.ir.effects import family
from rushlight.compiler.ir.graph import Block, Method, Module, Node, Value
from rushlight.compiler.self_check.comparison import largest
from rushlight.compiler.self_check.outcomes import Coverage, run_example
from rushlight.format.dtypes import Array
from rushlight.format.program import Tree, TreeKind

_CHOOSERS = {"aten::topk", "aten::sort", "aten::argmax", "aten::argmin"}
_CHOOSING_OVERLOADS = {"aten::max.dim", "aten::min.dim"}


def tied_indices(module: Module, method: Method, example: Example, tolerance: float) -> list[Value]:
    """Runs the method once more, on the reference backend, to see what each choice was among."""
    body = method.body
    nodes, seen = [], {}
    for node in body.nodes:
        if family(node) in _CHOOSERS or node.op in _CHOOSING_OVERLOADS:
            nodes.append(clone_of(node.args[0], node.origin))
            seen[node] = nodes[-1].output
        nodes.append(node)
    if not seen:
        return []
    leaves = tuple(Tree(TreeKind.TENSOR, index=index) for index in range(len(seen)))
    probe = replace(
        method,
        body=Block(body.params, body.symbols, nodes, list(seen.values())),
        result=Tree(TreeKind.TUPLE, leaves),
    )
    methods = [probe if other is method else other for other in module.methods]
    file = emit_program(replace(module, methods=methods), [], "probe")
    outcome = run_example(file, example, Coverage())
    return [
        node.outputs[-1]
        for index, node in enumerate(seen)
        if _has_tie(node, outcome[f"output[{index}]"], node.args[0] in body.params, tolerance)
    ]


def _has_tie(node: Node, candidates: Array, is_given: bool, tolerance: float) -> bool:
    is_exact = is_given or candidates.dtype.kind != "f"
    if is_exact and node.op != "aten::topk":
        return False  # The others take the first of equal values.
    match family(node), node.args:
        case "aten::topk", [_, count, axis, descending, *_]:
            count = count if isinstance(count, int) else candidates.size
        case "aten::sort", [*_, axis, descending]:
            count = candidates.size
        case name, [_, axis, *_]:
            count, descending = 1, name.endswith("max")
    if axis is None or candidates.ndim == 0:
        candidates, axis = candidates.reshape(-1), 0
    ranked = np.sort(np.moveaxis(candidates, axis, -1).astype(np.float64))
    leaders = (ranked[..., ::-1] if descending else ranked)[..., : count + 1]
    margin = 0 if is_exact else tolerance * largest(leaders)
    close = np.isclose(leaders[..., 1:], leaders[..., :-1], rtol=0, atol=margin, equal_nan=True)
    return bool(close.any())
