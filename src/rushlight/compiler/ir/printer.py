"""The graph as text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from rushlight.compiler.ir.graph import Argument, Block, Constant, Method, Module, Node, Value
from rushlight.compiler.ir.operators import If
from rushlight.compiler.ir.symbolic import Expr, Symbol

_INDENT = "  "


def print_module(module: Module, remarks: Mapping[Node, str] | None = None) -> str:
    """`remarks` are shown beside their nodes."""
    return "\n\n".join("\n".join(_Printer(remarks or {}).method(m)) for m in module.methods)


def describe_type(value: Value) -> str:
    if value.is_scalar:
        return f"{value.dtype.name} number"
    order = f" order{list(value.order)}" if value.order else ""
    place = " on GPU" if value.is_on_device else ""
    return f"{value.dtype.name}[{', '.join(map(str, value.shape))}]{order}{place}"


def _describe_symbol(symbol: Symbol) -> str:
    low = "" if symbol.low is None else f"{symbol.low} <= "
    high = "" if symbol.high is None else f" <= {symbol.high}"
    return f"{low}{symbol}{high}"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (_INDENT + line for line in lines)


class _Printer:
    def __init__(self, remarks: Mapping[Node, str]) -> None:
        self._remarks = remarks
        self._names: dict[Value, str] = {}
        self._taken: Counter[str] = Counter()

    def method(self, method: Method) -> Iterator[str]:
        body = method.body
        yield f"method {method.name}({self._declare(method.inputs)}):"
        if body.symbols:
            yield f"{_INDENT}where {', '.join(map(_describe_symbol, body.symbols))}"
        for state, param in zip(method.states, body.params, strict=False):
            yield f"{_INDENT}state {self._declare([param], state.name)}"
        yield from _indented(self._nodes(body.nodes, show_regions=True))
        for param, final in method.updates.items():
            yield f"{_INDENT}update {self._name(param)} = {self._argument(final)}"
        yield f"{_INDENT}return {self._arguments(body.results)}".rstrip()

    def _nodes(self, nodes: list[Node], show_regions: bool) -> Iterator[str]:
        for region, run in Block(nodes=nodes).runs() if show_regions else [(None, nodes)]:
            if region:
                yield f"region {region.name} on {region.backend}:"
            for node in run:
                lines = self._node(node, show_regions and not region)
                yield from _indented(lines) if region else lines

    def _node(self, node: Node, show_regions: bool) -> Iterator[str]:
        if node.callee:
            yield from self._nodes(node.callee, show_regions=True)
            return
        text = f"{node.op}({self._arguments(node.args)})"
        if node.outputs:
            text = f"{self._declare(node.outputs)} = {text}"
        if node.binds:
            text += f" binding {', '.join(map(str, node.binds))}"
        comment = "; ".join(filter(None, (str(node.origin), self._remarks.get(node))))
        yield f"{text}  # {comment}" if comment else text
        titles = ("then", "else") if node.op == If.op else ("body",)
        for title, block in zip(titles, node.blocks, strict=False):
            yield from _indented(self._block(title, block, show_regions))
        if node.epilogue:
            yield from _indented(self._block("epilogue", node.epilogue, show_regions=False))

    def _block(self, title: str, block: Block, show_regions: bool) -> Iterator[str]:
        taken = ", ".join(filter(None, (*map(str, block.symbols), self._declare(block.params))))
        yield f"{title}({taken}):" if taken else f"{title}:"
        yield from _indented(self._nodes(block.nodes, show_regions))
        yield f"{_INDENT}yield {self._arguments(block.results)}".rstrip()

    def _declare(self, values: Iterable[Value], stem: str = "") -> str:
        return ", ".join(f"{self._name(value, stem)}: {describe_type(value)}" for value in values)

    def _name(self, value: Value, stem: str = "") -> str:
        if value not in self._names:
            stem = ("@" if isinstance(value, Constant) else "%") + (stem or value.name)
            count = self._taken[stem]
            self._taken[stem] += 1
            suffix = str(count) if len(stem) == 1 else f"'{count}" if count else ""
            self._names[value] = stem + suffix
        return self._names[value]

    def _arguments(self, args: Iterable[Argument]) -> str:
        return ", ".join(map(self._argument, args))

    def _argument(self, arg: Argument) -> str:
        if isinstance(arg, list):
            return f"[{self._arguments(arg)}]"
        if isinstance(arg, Constant):
            if arg.rank == 0:
                return f"{arg.dtype.name}({arg.data[()]})"
            layout = " in panels" if arg.layout else ""
            return f"{self._name(arg)}: {describe_type(arg)}{layout}"
        if isinstance(arg, Value):
            return self._name(arg)
        return str(arg) if isinstance(arg, Expr | np.dtype) else repr(arg)
