"""The C that describes one method, checks a call's sizes, and arranges its results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np

from rushlight.errors import CompileError
from rushlight.format.dtypes import CODE_OF_DTYPE, INT64
from rushlight.format.program import Handle, KernelId, Method, Signature, TensorSpec, Tree, TreeKind
from rushlight.format.sizes import Formula, Size, describe, symbols_in
from rushlight.sdk.code import Code, braced, string_literal

_FUNCTIONS = {"//": "rl_floor_divide", "%": "modulo", "min": "rl_min", "max": "rl_max"}
_OPERATORS = {"and": "&", "or": "|"}
_MEMBERS = {"i": "whole", "f": "real", "b": "truth"}

Result: TypeAlias = tuple[Literal["output", "parameter"], int] | tuple[Literal["number"], float]
"""A kernel's output or a method's parameter by its place, or a number."""


@dataclass(frozen=True)
class Wiring:
    region: str | None
    """None if the method computes nothing."""
    arguments: tuple[int, ...]
    """For each of the kernel's inputs, its place among the method's states and then inputs."""
    results: tuple[Result, ...]


class MethodWriter:
    def __init__(self, number: int, method: Method, wiring: Wiring, handle: Handle | None) -> None:
        self.method, self.handle = method, handle
        self._number, self._wiring = number, wiring
        self.kernel = handle.signature if handle else Signature((), (), ())
        names = [*(symbol.name for symbol in method.signature.symbols), *self.kernel.discovered]
        self.symbols = {name: f"call->symbols[{n}]" for n, name in enumerate(names)}
        arguments = _leaves(method.arguments, "")
        self._inputs = [(name, x) for name, x in arguments if x.kind != TreeKind.CONSTANT]
        places = enumerate(leaf for _, leaf in self._inputs)
        self._places = {leaf.index: n for n, leaf in places if leaf.kind == TreeKind.TENSOR}
        results = [(name or "0", x) for name, x in _leaves(method.result, "") if _is_numeric(x)]
        self._results = [leaf for _, leaf in results]
        self.inputs = [_spec(name, x, method.signature.inputs) for name, x in self._inputs]
        self.outputs = [_spec(name, x, method.signature.outputs) for name, x in results]

    def description(self) -> str:
        """Its rushlight_method."""
        ports = (_array("rushlight_port", map(_port, x)) for x in (self.inputs, self.outputs))
        counts = len(self.inputs), len(self.outputs)
        return braced([string_literal(self.method.name), *ports, *counts])

    def plan(self, first_kernels: Mapping[KernelId, int], offsets: Mapping[int, int]) -> str:
        """Its method_plan."""
        handle = self.handle
        functions = (f"{verb}_{self._number}" for verb in ("bind", "measure", "finish"))
        first_kernel = first_kernels[handle.kernel] if handle else -1
        parameters = _array("int64_t", [offsets[n] for n in handle.parameters] if handle else [])
        failures = _array("char *const", map(string_literal, handle.failures if handle else ()))
        return braced([*functions, first_kernel, len(self.kernel.outputs), parameters, failures])

    def write_functions(self, code: Code) -> None:
        with code.block(f"static const char *bind_{self._number}(const call *call)"):
            self._write_checks(code)
            for n, parameter in enumerate(self._wiring.arguments):
                code.line(f"call->kernel_inputs[{n}] = {self._parameter(parameter)};")
            for n, symbol in enumerate(self.kernel.symbols):
                code.line(f"call->kernel_sizes[{n}] = {self.symbols[symbol.name]};")
            code.line("return NULL;")
        with code.block(f"static void measure_{self._number}(const call *call, double *bytes)"):
            for n, spec in enumerate(self.kernel.outputs):
                is_known = all(symbols_in(x).isdisjoint(self.kernel.discovered) for x in spec.shape)
                sizes = "".join(f" * rl_max({self._spell(x)}, 0)" for x in spec.shape if is_known)
                code.line(f"bytes[{n}] = {spec.dtype.itemsize * is_known}.0{sizes};")
        places = "rushlight_tensor *results, int64_t *sizes, rl_number *numbers"
        with code.block(f"static void finish_{self._number}(const call *call, {places})"):
            for n, name in enumerate(self.kernel.discovered, len(self.kernel.symbols)):
                code.line(f"{self.symbols[name]} = call->kernel_sizes[{n}];")
            for n, (leaf, spec) in enumerate(zip(self._results, self.outputs, strict=True)):
                code.line(f"results[{n}].data = {self._data(code, n, leaf, spec)};")
                code.line(f"results[{n}].shape = sizes;")
                code.lines(f"*sizes++ = {self._spell(size)};" for size in spec.shape)

    def _write_checks(self, code: Code) -> None:
        def require(condition: str, rule: str) -> None:
            code.line(f"if (!({condition})) return {string_literal(f'The model needs {rule}.')};")

        seen = list(self._observations())
        self._solve(code, [(size, actual) for _, size, actual in seen])
        for symbol in self.method.signature.symbols:
            places = [place for place, size, _ in seen if symbol.name in symbols_in(size)]
            for relation, bound in ((">=", symbol.low), ("<=", symbol.high)):
                if bound is not None:
                    rule = f"{symbol.name} {relation} {bound} ({places[0]})"
                    require(f"{self.symbols[symbol.name]} {relation} {bound}", rule)
        for place, size, actual in seen:
            require(f"{self._spell(size)} == {actual}", f"{place} to equal {describe(size)}")
        for guard in self.method.guards:
            require(self._spell(guard), f"sizes with {describe(guard)}")

    def _observations(self) -> Iterator[tuple[str, Size, str]]:
        for n, ((name, leaf), spec) in enumerate(zip(self._inputs, self.inputs, strict=True)):
            if leaf.kind == TreeKind.SIZE:
                yield name, leaf.size, f"*(const int64_t *)call->inputs[{n}].data"
            for axis, size in enumerate(spec.shape):
                if not isinstance(size, int):
                    yield f"dimension {axis} of {name}", size, f"call->inputs[{n}].shape[{axis}]"

    def _solve(self, code: Code, seen: list[tuple[Size, str]]) -> None:
        """Takes each size to be linear in its one unknown. Later checks catch the rest."""
        unknown = {symbol.name for symbol in self.method.signature.symbols}
        usable = [(size, actual) for size, actual in seen if _is_polynomial(size)]
        usable.sort(key=lambda pair: not isinstance(pair[0], str))
        while unknown:
            solvable = [pair for pair in usable if len(symbols_in(pair[0]) & unknown) == 1]
            if not solvable:
                raise CompileError(
                    f"The size {min(unknown)} of {self.method.name} cannot be worked out from its "
                    "inputs. Compile the model with it as a whole dimension of an input."
                )
            size, actual = solvable[0]
            (name,) = symbols_in(size) & unknown
            at_0, at_1 = (self._spell(size, {name: trial}) for trial in "01")
            solved = f"rl_floor_divide({actual} - {at_0}, {at_1} - {at_0})"
            code.line(f"{self.symbols[name]} = {actual if size == name else solved};")
            unknown.remove(name)

    def _parameter(self, index: int) -> str:
        states = self.method.states
        if index < len(states):
            return f"call->states[{states[index]}]"
        return f"call->inputs[{self._places[index - len(states)]}].data"

    def _data(self, code: Code, position: int, leaf: Tree, spec: TensorSpec) -> str:
        if leaf.kind == TreeKind.TENSOR:
            source = self._wiring.results[leaf.index]
            if source[0] == "output":
                return f"call->kernel_outputs[{source[1]}]"
            if source[0] == "parameter":
                return self._parameter(source[1])
            value = _number(source[1])
        else:
            value = self._spell(leaf.size) if leaf.kind == TreeKind.SIZE else _number(leaf.value)
        code.line(f"numbers[{position}].{_MEMBERS[spec.dtype.kind]} = {value};")
        return f"&numbers[{position}]"

    def _spell(self, size: Size, trial: Mapping[str, str] | None = None) -> str:
        if not isinstance(size, Formula):
            return {**self.symbols, **(trial or {})}[size] if isinstance(size, str) else f"{size}LL"
        function, operator = _FUNCTIONS.get(size.op), _OPERATORS.get(size.op, size.op)
        form = f"{function}({{}}, {{}})" if function else f"({{}} {operator} {{}})"
        return reduce(form.format, (self._spell(x, trial) for x in size.operands))


def _leaves(tree: Tree, name: str) -> Iterator[tuple[str, Tree]]:
    if tree.kind in (TreeKind.TENSOR, TreeKind.SIZE, TreeKind.CONSTANT):
        yield name, tree
    for position, child in enumerate(tree.children):
        key = tree.keys[position] if tree.keys else position
        yield from _leaves(child, f"{name}.{key}" if name else str(key))


def _is_numeric(leaf: Tree) -> bool:
    return leaf.kind != TreeKind.CONSTANT or isinstance(leaf.value, int | float)


def _is_polynomial(size: Size) -> bool:
    return not isinstance(size, Formula) or (
        size.op in "+*" and all(map(_is_polynomial, size.operands))
    )


def _spec(name: str, leaf: Tree, tensors: Sequence[TensorSpec]) -> TensorSpec:
    if leaf.kind != TreeKind.TENSOR:
        dtype = INT64 if leaf.kind == TreeKind.SIZE else np.asarray(leaf.value).dtype
        return TensorSpec(name, dtype, ())
    spec = tensors[leaf.index]
    if spec.dtype.kind == "c":
        raise CompileError(
            f"{name} is complex, which a bundle cannot pass. Use torch.view_as_real."
        )
    return TensorSpec(name, spec.dtype, spec.shape, is_mutated=spec.is_mutated)


def _array(element: str, items: Iterable[object]) -> str:
    """A constant array, with a final zero because C has no empty one."""
    return f"(const {element}[]){braced([*items, 0])}"


def _port(spec: TensorSpec) -> str:
    shape = _array("int64_t", [size if isinstance(size, int) else -1 for size in spec.shape])
    numbers = len(spec.shape), CODE_OF_DTYPE[spec.dtype], spec.dtype.itemsize, int(spec.is_mutated)
    return braced([string_literal(spec.name), shape, *numbers])


def _number(value: object) -> str:
    if not isinstance(value, float):
        return f"{value:d}LL"
    return value.hex().replace("inf", "__builtin_inf()").replace("nan", '__builtin_nan("")')
