"""What a file holds, as data that is ready for JSON. None of the file's code is run."""

import math
from typing import Any

from rushlight.format.bytecode import interpreted_functions, is_built_in
from rushlight.format.program import (
    Handle,
    Literal,
    Method,
    ProgramFile,
    Signature,
    TensorSpec,
    Tree,
    TreeKind,
)
from rushlight.format.sizes import Size
from rushlight.format.sizes import describe as describe_size
from rushlight.runtime.tiers import foresee


def describe(program: ProgramFile) -> dict[str, Any]:
    states = [
        {
            "name": state.name,
            "dtype": state.dtype.name,
            "shape": list(state.shape),
            "bytes": math.prod(state.shape) * state.dtype.itemsize,
        }
        for index, state in enumerate(program.states)
        if index != program.write_flag
    ]
    return {
        "name": program.name,
        "version": program.version,
        "format_version": program.format_version,
        "operator_versions": {
            "aten": program.aten_operator_version,
            "rushlight": program.own_operator_version,
        },
        "sizes": {
            "weights": sum(weight.stored.nbytes for weight in program.weights),
            "code": sum(len(library.code or b"") for library in program.libraries),
            "assets": sum(map(len, program.assets.values())),
        },
        "targets": [
            {"platform": each.platform, "levels": [*each.levels], "embedded": each.code is not None}
            for each in program.libraries
        ],
        "tiers": [tier._asdict() for tier in foresee(program)],
        "states": states,
        "assets": {name: len(data) for name, data in program.assets.items()},
        "methods": {method.name: _method(method, program) for method in program.methods},
    }


def _method(method: Method, program: ProgramFile) -> dict[str, object]:
    reached = interpreted_functions(program, [method.function], lambda _: False)
    functions = [program.functions[index] for index in reached]
    operators = {row.name for function in functions for row in function.operators}
    parameters = zip(method.arguments.keys, method.arguments.children, strict=True)
    return {
        **_signature(method.signature),
        "arguments": {name: _tree(tree) for name, tree in parameters},
        "result": _tree(method.result),
        "requires_transfers": method.requires_transfers,
        "guards": [describe_size(guard) for guard in method.guards],
        "states": [program.states[i].name for i in method.states if i != program.write_flag],
        "placement": {
            share.backend: {"ops": share.ops, "flops": share.flops} for share in method.placement
        },
        "kernels": [_kernel(function.handle, program) for function in functions if function.handle],
        "custom_operators": sorted(name for name in operators if not is_built_in(name)),
    }


def _kernel(handle: Handle, program: ProgramFile) -> dict[str, object]:
    objects = (program.functions[index].handle for index in handle.objects)
    return {
        "id": str(handle.kernel),
        "backend": handle.backend,
        **_signature(handle.signature),
        "parameters": len(handle.parameters),
        "objects": [{"id": str(o.kernel), "backend": o.backend} for o in objects if o],
        "arena_bytes": _size(handle.memory.arena_bytes),
    }


def _signature(signature: Signature) -> dict[str, object]:
    return {
        "inputs": [_tensor(spec) for spec in signature.inputs],
        "outputs": [_tensor(spec) for spec in signature.outputs],
        "symbols": {spec.name: {"min": spec.low, "max": spec.high} for spec in signature.symbols},
    }


def _tensor(spec: TensorSpec) -> dict[str, object]:
    return {
        "name": spec.name,
        "dtype": spec.dtype.name,
        "shape": [_size(size) for size in spec.shape],
        "mutated": spec.is_mutated,
    }


def _tree(tree: Tree) -> dict[str, object]:
    """One key that says the kind, such as {"tuple": [{"tensor": 0}, {"constant": None}]}."""
    children = [_tree(child) for child in tree.children]
    content: object = children
    if tree.kind in (TreeKind.DICT, TreeKind.NAMED_TUPLE):
        content = dict(zip(map(str, tree.keys), children, strict=True))
    elif tree.kind == TreeKind.TENSOR:
        content = tree.index
    elif tree.kind == TreeKind.SIZE:
        content = _size(tree.size)
    elif tree.kind == TreeKind.CONSTANT:
        content = _literal(tree.value)
    return {tree.kind.name.lower(): content}


def _size(size: Size) -> int | str:
    return size if isinstance(size, int) else describe_size(size)


def _literal(value: Literal) -> object:
    if isinstance(value, tuple):
        return [_literal(item) for item in value]
    lacks_json_form = isinstance(value, complex) or (
        isinstance(value, float) and not math.isfinite(value)
    )
    return repr(value) if lacks_json_form else value
