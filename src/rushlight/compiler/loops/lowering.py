"""Lowers a region's nodes to steps, deciding which values are stored and which are fused."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from rushlight.compiler.ir.graph import (
    IF,
    LOOP,
    Argument,
    Block,
    Constant,
    Node,
    Region,
    Value,
    is_in_place,
    map_leaves,
    values_in,
)
from rushlight.compiler.ir.symbolic import as_symbol, minimum, symbols_of
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.chains import ATTENTION, with_attention_joined
from rushlight.compiler.loops.context import Context, is_quick, is_whole_buffer
from rushlight.compiler.loops.fields import Field, number
from rushlight.compiler.loops.indices import Indices, flatten_index, positions_of
from rushlight.compiler.loops.ops import INDEX_FUNCTIONS
from rushlight.compiler.loops.ops.views import narrow
from rushlight.compiler.loops.scalars import Load, Scalar, index, load
from rushlight.compiler.loops.steps import Allocate, Bind, Choose, LoweredRegion, Repeat, Store
from rushlight.format.dtypes import BOOL, FLOAT32, INT64

Epilogue: TypeAlias = Callable[[Field], Field]
TemplateRule: TypeAlias = Callable[..., Field | None]
"""Takes a Context, an Epilogue and the node's arguments. None leaves it to the index function."""

# Past this size an expression is stored, which bounds both register pressure and compile time.
_MOST_FUSED_PARTS = 96


def lower(
    region: Region, nodes: Sequence[Node], templates: Mapping[str, TemplateRule], fuse: bool
) -> LoweredRegion:
    lowering = _Lowering(region.inputs, templates, fuse)
    inputs = [lowering.read(value).buffer for value in region.inputs]
    lowering.lower_block(Block(nodes=list(nodes), results=list(region.outputs)))
    outputs: list[Buffer] = []
    for position, value in enumerate(region.outputs):
        buffer = lowering.own_buffer(value, taken=outputs)
        if symbols_of(*value.shape) <= set(region.symbols):
            buffer.home, buffer.position = Home.OUTPUT, position
        outputs.append(buffer)
    return LoweredRegion(lowering.context.steps, list(lowering.context.weights), inputs, outputs)


def accumulator(shape: Sequence[Any]) -> Field:
    """A template's raw result, for its epilogue to read."""
    buffer = Buffer(FLOAT32, 0, Home.ACCUMULATOR)
    return Field.of(shape, lambda i: load(buffer, flatten_index(i, shape)))


def store_of(target: Field, source: Field, indices: Sequence[Any]) -> Store:
    place = target[indices]
    assert isinstance(place, Load)
    return Store(place, source[indices].to(target.dtype))


class _Lowering:
    def __init__(
        self, inputs: list[Value], templates: Mapping[str, TemplateRule], fuse: bool
    ) -> None:
        self.context = Context()
        self.context.node = Node("copy", [], [])
        self._templates = templates
        self._fuse = fuse
        self._fields: dict[Value, Field] = {}
        self._readers: Counter[Value] = Counter()
        self._inputs = set(inputs)
        for position, value in enumerate(inputs):
            buffer = Buffer(value.dtype, value.numel, Home.INPUT, position)
            self.define(value, Field.over(buffer, value.shape))

    def define(self, value: Value, field: Field) -> None:
        if field.shape != value.shape:
            field = Field.of(value.shape, field.__getitem__)
        field = field.to(value.dtype)
        self._fields[value] = replace(field, is_number=value.is_scalar)

    def read(self, argument: Argument) -> Any:
        if isinstance(argument, Constant):
            return self.context.weight(argument)
        return self._fields[argument] if isinstance(argument, Value) else argument

    def own_buffer(self, value: Value, taken: list[Buffer]) -> Buffer:
        """A temporary that holds exactly the value, in row-major order."""
        field = self.read(value)
        if is_whole_buffer(field):
            buffer: Buffer = field.buffer
            if buffer.home is Home.TEMPORARY and not buffer.slack and buffer not in taken:
                return buffer
        return self.context.copy(field).buffer

    def lower_block(self, block: Block) -> None:
        joins = self._fuse and ATTENTION in self._templates
        nodes = with_attention_joined(block) if joins else block.nodes
        reads = [values_in(node.reads()) for node in nodes]
        self._readers.update(value for values in reads for value in values)
        self._readers.update(value for value in block.results if isinstance(value, Value))
        for node, values in zip(nodes, reads, strict=True):
            self.context.node = node
            if node.op == IF:
                self._lower_if(node)
            elif node.op == LOOP:
                self._lower_loop(node)
            else:
                if is_in_place(node):
                    self._detach_readers(node.args[0], values)
                self._lower_operator(node)
                for output in node.outputs:
                    if self._readers[output] and self._should_store(output):
                        self._store_shared(output)
            self._readers.subtract(values)
            for value in (*values, *node.outputs):
                if not self._readers[value]:
                    self._fields.pop(value, None)

    def _lower_operator(self, node: Node, read: Callable[[Argument], Any] | None = None) -> None:
        functions = (partial(self._apply, block) for block in node.blocks)
        arguments = [*map_leaves(node.args, read or self.read), *functions]
        template = self._templates.get(node.op)
        results: Any = template and template(self.context, self._epilogue(node), *arguments)
        if results is None:
            results = INDEX_FUNCTIONS[node.op](self.context, *arguments)
            if node.epilogue:
                results = self._epilogue(node)(results)
        if isinstance(results, Field):
            results = [results]
        for output, field in zip(node.outputs, results or (), strict=True):
            self._bind_sizes(node, output, field)
            self.define(output, field)

    def _epilogue(self, node: Node) -> Epilogue:
        if node.epilogue is None:
            return lambda raw: raw.to(node.output.dtype)
        return partial(self._apply, node.epilogue)

    def _apply(
        self, block: Block, raw: Field, prepare: Callable[[Field], Field] = lambda x: x
    ) -> Field:
        """An elementwise block's result. It reads each tensor from around it through `prepare`."""
        node, outer = self.context.node, set(values_in(block.free()))

        def read(argument: Argument) -> Any:
            is_outer = isinstance(argument, Value) and argument in outer
            return prepare(self.read(argument)) if is_outer else self.read(argument)

        self.define(block.params[0], raw)
        for fused in block.nodes:
            self.context.node = fused
            self._lower_operator(fused, read)
        self.context.node = node
        result: Field = self.read(block.results[0])
        return result

    def _should_store(self, value: Value) -> bool:
        field = self._fields[value]
        if field.is_free:
            return False
        if not self._fuse or sum(1 for _ in field.body.walk()) > _MOST_FUSED_PARTS:
            return True
        return self._readers[value] > 1 and not is_quick(field)

    def _store(self, value: Value) -> None:
        self.define(value, self.context.saved(self._fields[value], value.order))

    def _store_shared(self, value: Value) -> None:
        """Along an axis that it was only broadcast over, one element is enough."""
        field = self._fields[value]
        varies = [v in field.body.symbols for v in field.variables]
        # Not even one where the axis is empty, since the checks that make its loads safe had none.
        own = [n if v else minimum(n, 1) for v, n in zip(varies, field.shape, strict=True)]
        stored = self.context.saved(Field.of(own, field.__getitem__), value.order)

        def element(i: Indices) -> Scalar:
            return stored[[position if v else 0 for v, position in zip(varies, i, strict=True)]]

        self.define(value, Field.of(value.shape, element))

    def _detach_readers(self, target: Value, operands: list[Value]) -> None:
        """Stores whatever would otherwise read the old contents only after they are overwritten."""
        written = self._fields[target].body
        assert isinstance(written, Load)
        for value, field in list(self._fields.items()):
            is_read_later = self._readers[value] > (value in operands)
            if is_read_later and value not in self._inputs and field.reads(written.buffer):
                self._store(value)
        self.context.forget_copies()

    def _bind_sizes(self, node: Node, output: Value, field: Field) -> None:
        if output.is_scalar and node.binds:
            self.context.emit(Bind(node.binds[0], field.body.to(INT64)))
        for declared, actual in zip(output.shape, field.shape, strict=True):
            symbol = as_symbol(declared)
            if symbol is not None and symbol in node.binds and declared != actual:
                self.context.emit(Bind(symbol, index(actual)))

    def _condition(self, argument: Argument) -> Scalar:
        return number(self.read(argument), BOOL)

    def _store_captured(self, node: Node) -> None:
        """Computes once, outside, what the node's blocks read from around them."""
        for block in node.blocks:
            for value in values_in(block.free()):
                if not self.read(value).is_free:
                    self._store(value)

    def _lower_if(self, node: Node) -> None:
        self._store_captured(node)
        buffers = [Buffer(output.dtype, output.numel) for output in node.outputs]
        targets = [Field.over(b, v.shape) for b, v in zip(buffers, node.outputs, strict=True)]
        sides = []
        for block in node.blocks:
            with self.context.nested() as steps:
                self.lower_block(block)
                results = [self.read(result) for result in block.results]
                for output, result in zip(node.outputs, results, strict=True):
                    self._bind_sizes(node, output, result)
                for buffer, result in zip(buffers, results, strict=True):
                    self.context.emit(Allocate(buffer))
                    self.context.assign(Field.over(buffer, result.shape), result)
            sides.append(steps)
        self.context.emit(Choose(self._condition(node.args[0]), *sides))
        for output, target in zip(node.outputs, targets, strict=True):
            self.define(output, target)

    def _lower_loop(self, node: Node) -> None:
        context = self.context
        self._store_captured(node)
        limit, first_condition, *initial = node.args
        (body,) = node.blocks
        (trip,) = body.symbols
        goes_on = context.copy(Field((), self._condition(first_condition)))
        carried = [context.copy(self.read(value)) for value in initial]
        stacks = [context.allocate(v.dtype, v.shape) for v in node.outputs[len(carried) :]]
        for parameter, field in zip(body.params, carried, strict=True):
            self.define(parameter, field)
        with context.nested() as steps:
            self.lower_block(body)
            context.node = node
            condition = Field((), self._condition(body.results[0]))
            results = [self.read(result) for result in body.results[1:]]
            for stack, row in zip(stacks, results[len(carried) :], strict=True):
                context.assign(narrow(stack, 0, trip.dim, 1), row)
            self._assign_together([goes_on, *carried], [condition, *results[: len(carried)]])
        context.emit(Repeat(trip, limit, goes_on.body, steps))
        for output, field in zip(node.outputs, [*carried, *stacks], strict=True):
            self.define(output, field)

    def _assign_together(self, targets: list[Field], sources: list[Field]) -> None:
        """Assigns each source as it was before any of the targets changed."""
        changed = [
            (target, source)
            for target, source in zip(targets, sources, strict=True)
            if source[positions_of(target.variables)] is not target.body
        ]
        written = [target.body.buffer for target, _ in changed if isinstance(target.body, Load)]
        saved = [
            self.context.copy(source) if any(map(source.reads, written)) else source
            for _, source in changed
        ]
        for (target, _), source in zip(changed, saved, strict=True):
            self.context.assign(target, source)
