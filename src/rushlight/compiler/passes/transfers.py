"""Makes explicit each move of a tensor to the GPU and back.

A value that a GPU region makes stays there. It is downloaded only for readers on the CPU, so no
download is dead, and none is followed by an upload.
"""

from collections import defaultdict
from dataclasses import replace

from rushlight.compiler.ir.builder import blocks_of, operands
from rushlight.compiler.ir.effects import DOWNLOAD, UPLOAD, written_parameters
from rushlight.compiler.ir.graph import Block, Method, Module, Node, Region, State, Value
from rushlight.compiler.partitioner import describe_boundaries

GPU = "vulkan"


def insert_transfers(module: Module, at_ends: bool) -> None:
    """Unless `at_ends`, the methods' own inputs and results are left on the GPU."""
    _keep_states_on_device(module)
    for method in module.methods:
        _Transfers(method, at_ends).insert()


def _is_on_gpu(node: Node) -> bool:
    return node.region is not None and node.region.backend == GPU


def _keep_states_on_device(module: Module) -> None:
    """Those that only the GPU touches. The host must see the write flag after every call."""
    readers: defaultdict[State, list[bool]] = defaultdict(list)
    for method in module.methods:
        states = dict(zip(method.body.params, method.states, strict=False))
        for node in method.body.walk():
            for value in states.keys() & operands(node):
                readers[states[value]].append(_is_on_gpu(node))
    for method in module.methods:
        for param, state in zip(method.body.params, method.states, strict=False):
            is_resident = readers[state] and all(readers[state]) and state is not module.write_flag
            param.is_on_device = state.is_on_device = bool(is_resident)


class _Transfers:
    def __init__(self, method: Method, at_ends: bool) -> None:
        self._method, self._body, self._at_ends = method, method.body, at_ends
        self._on_device: dict[Value, Value] = {}
        self._written = written_parameters(method.body.nodes)
        inside = {inner for node in self._body.walk() if _is_on_gpu(node) for inner in node.nested}
        self._blocks = [block for block in blocks_of(self._body) if block not in inside]
        on_cpu = (node for block in self._blocks for node in block.nodes if not _is_on_gpu(node))
        self._read_by_cpu = {value for node in on_cpu for value in operands(node)}
        for block in self._blocks[not at_ends :]:
            self._read_by_cpu.update(block.outputs)

    def insert(self) -> None:
        if not self._at_ends:
            self._take_inputs_on_device()
        for block in self._blocks:
            runs, block.nodes = block.runs(), []
            for region, run in runs:
                block.nodes += self._surround(region, run) if region and _is_on_gpu(run[0]) else run
        if not self._at_ends:
            self._body.results = list(map(self._result_on_device, self._body.outputs))
        for block in self._blocks:
            describe_boundaries(block, GPU)

    def _take_inputs_on_device(self) -> None:
        for position, value in list(enumerate(self._body.params))[len(self._method.states) :]:
            if value not in self._written and not value.is_scalar:
                self._body.params[position] = twin = self._twin(value)
                if value in self._read_by_cpu:
                    self._body.nodes.insert(0, Node(DOWNLOAD, [twin], [value]))

    def _result_on_device(self, result: Value) -> Value:
        if result not in self._on_device and not result.is_scalar:
            self._body.nodes.append(Node(UPLOAD, [result], [self._twin(result)]))
        return self._on_device.get(result, result)

    def _twin(self, value: Value) -> Value:
        self._on_device[value] = replace(value, is_on_device=True)
        return self._on_device[value]

    def _surround(self, region: Region, nodes: list[Node]) -> list[Node]:
        """An input that the region writes to makes its round trip with no node to show for it."""
        uploads = [
            Node(UPLOAD, [x], [replace(x, is_on_device=True, order=None)], region=region)
            for x in region.inputs
            if not (x in self._on_device or x.is_on_device or x in self._written or x.is_scalar)
        ]
        twins = {value: self._twin(value) for value in region.outputs}
        for node in nodes:
            node.outputs = [twins.get(value, value) for value in node.outputs]
        Block(nodes=nodes).replace(self._on_device | {up.operand: up.output for up in uploads})
        wanted = [value for value in region.outputs if value in self._read_by_cpu]
        return [*uploads, *nodes, *(Node(DOWNLOAD, [twins[x]], [x], region=region) for x in wanted)]
