"""Gives a program's regions their steps, and the rest of its bytecode regions of its own.

Every function keeps its index, and every handle all that its backend reads.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from rushlight.compiler.backends.portable import PortableBackend
from rushlight.compiler.bytecode import emit_function
from rushlight.compiler.emitter import Emitter, regions_in
from rushlight.compiler.ir import graph
from rushlight.compiler.ir.effects import is_custom, with_nested
from rushlight.compiler.ir.graph import Block, Module, Node, Region
from rushlight.compiler.lifting.declared import orders_of
from rushlight.compiler.lifting.lifter import Lifted, Lifter
from rushlight.compiler.lifting.samples import Sample, samples_of
from rushlight.compiler.lifting.scope import Unliftable
from rushlight.compiler.lifting.weights import Constants
from rushlight.compiler.passes.table import REGION_PASSES, run_passes
from rushlight.compiler.steps import emit_steps, has_steps
from rushlight.compiler.upgrade.gathering import gather_regions, outline_after, placement_after
from rushlight.errors import CompileError, FileError
from rushlight.format import outline
from rushlight.format.bytecode import interpreted_functions
from rushlight.format.program import (
    Function,
    Handle,
    Method,
    ProgramFile,
    Tree,
    TreeKind,
    WeightRef,
)
from rushlight.format.steps import PORTABLE
from rushlight.runtime.loader import up_to_date

_NO_TREE = Tree(TreeKind.TUPLE)


@dataclass
class Learned:
    """What lifting a method found out."""

    samples: list[Sample]
    custom_nodes: list[Node] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why some of its bytecode stays as it is."""


class Rebuilder:
    def __init__(self, stored: ProgramFile) -> None:
        """`stored` has been verified."""
        self._stored, self._old = stored, up_to_date(stored)
        self._constants = Constants(stored.weights)
        self._outline = _outline_of(stored)
        self._lifted: dict[int, Lifted] = {}
        self._regions: dict[int, Region] = {}
        """The old regions that have been lifted."""
        self._gathered: set[int] = set()
        """The methods' functions that have been given new regions."""
        self.learned = {method.name: Learned(samples_of(method)) for method in stored.methods}

    def program(self) -> ProgramFile:
        old = self._old
        methods = tuple(map(self._lift, old.methods))
        module = self._optimised()
        emitter = Emitter(module, [PortableBackend()], old.version, frozenset())
        # Upgraders have been inlined, and a file could not hold them.
        emitter.functions += old.functions[: len(self._stored.functions)]
        for index in range(len(self._stored.functions)):
            emitter.functions[index] = self._function(index, emitter)

        def renumbered(weight: int | None) -> int | None:
            return None if weight is None else emitter.weight(self._constants[weight])

        states = tuple(replace(state, initial=renumbered(state.initial)) for state in old.states)
        described = {outline.ASSET: outline.encode(self._outline)} if self._outline else {}
        return replace(
            old,
            methods=methods,
            functions=tuple(emitter.functions),
            weights=tuple(emitter.weights),
            states=states,
            assets=old.assets | described,
        )

    def _lift(self, method: Method) -> Method:
        learned, described = self.learned[method.name], self._outline.get(method.name, [])
        lifter = Lifter(self._old, method, self._constants, learned.samples, described)
        for index in interpreted_functions(self._old, [method.function], lambda _: False):
            function = self._old.functions[index]
            if index in self._lifted or not (function.handle or index == method.function):
                continue
            try:
                lifted = self._lifted[index] = lifter.lift(index)
            except Unliftable as obstacle:
                learned.obstacles.append(f"{function.name} stays as it is, because {obstacle}")
                continue
            learned.custom_nodes += filter(is_custom, lifted.block.walk())
            if function.handle:
                self._regions[index] = _as_region(function.handle, lifted)
            elif regions := list(gather_regions(lifted.block)):
                self._gathered.add(index)
                for number, region in enumerate(regions, start=1):
                    region.name = f"{method.name}.{PORTABLE}{number}"
                if described:
                    self._outline[method.name] = outline_after(described, lifted.block)
                method = replace(method, placement=placement_after(method.placement, lifted.block))
        return method

    def _optimised(self) -> Module:
        """A weight that old code reads keeps its layout. The passes choose for the others."""
        old, constants = self._old, self._constants
        rewritten = self._gathered | {i for i in self._lifted if self._is_outdated(i)}
        kept = [f for index, f in enumerate(old.functions) if index not in rewritten]
        read = {index for f in old.functions if f.handle for index in f.handle.parameters}
        named = read.union(*map(_weights_named, kept))
        # Seeing another reader, no pass makes a merged copy of these.
        bodies = [Block(results=[constants[index] for index in named])]
        bodies += (self._lifted[index].block for index in (*self._regions, *self._gathered))
        module = Module(old.name, [graph.Method(old.name, x, _NO_TREE, _NO_TREE) for x in bodies])
        run_passes(module, REGION_PASSES, frozenset())
        for index in read:
            constants[index].layout = old.weights[index].layout
        return module

    def _is_outdated(self, index: int) -> bool:
        return self._old.functions[index] is not self._stored.functions[index]

    def _function(self, index: int, emitter: Emitter) -> Function:
        function = self._old.functions[index]
        if index in self._gathered or self._is_outdated(index):
            rewritten = self._rewritten(index, emitter)
        else:
            rewritten = self._kept(function, emitter)
        if (handle := function.handle) is None:
            return rewritten
        parameters = tuple(emitter.weight(self._constants[each]) for each in handle.parameters)
        handle = replace(handle, parameters=parameters)
        if index in self._regions and has_steps(nodes := self._lifted[index].block.nodes):
            region, calls = self._regions[index], self._lifted[index].callees
            objects = [next(r for r in calls if calls[r] == each) for each in handle.objects]
            steps, _ = emit_steps(f"{region.name}@steps", region, nodes, emitter.weight, objects)
            handle = replace(handle, steps=len(emitter.functions))
            emitter.functions.append(steps)
        return replace(rewritten, handle=handle)

    def _kept(self, function: Function, emitter: Emitter) -> Function:
        constants = (
            WeightRef(emitter.weight(self._constants[x.index])) if isinstance(x, WeightRef) else x
            for x in function.constants
        )
        return replace(function, constants=tuple(constants))

    def _rewritten(self, index: int, emitter: Emitter) -> Function:
        name = self._old.functions[index].name
        if (lifted := self._lifted.get(index)) is None:
            raise CompileError(f"{name} has operators of an old version, and cannot be rewritten")
        block, callees = lifted.block, dict(lifted.callees)
        for region, nodes in regions_in(block) if index in self._gathered else ():
            if region not in callees:
                callees[region] = emitter.region(region, nodes)
                whole = block.nodes, block.params, block.symbols, block.results, lifted.discovered
                if whole == (
                    nodes,
                    region.inputs,
                    region.symbols,
                    region.outputs,
                    region.discovered,
                ):
                    return emitter.functions.pop()
        return emit_function(name, block, lifted.discovered, emitter.weight, callees)


def _as_region(handle: Handle, lifted: Lifted) -> Region:
    block, name = lifted.block, handle.kernel.method
    region = Region(PORTABLE, name, block.params, block.symbols, block.outputs, lifted.discovered)
    region.orders = orders_of(region, handle.signature)
    for node in (inner for outer in block.nodes for inner in with_nested(outer)):
        node.region = region
    return region


def _weights_named(function: Function) -> Iterator[int]:
    return (x.index for x in function.constants if isinstance(x, WeightRef))


def _outline_of(program: ProgramFile) -> dict[str, list[outline.OutlineNode]]:
    with suppress(KeyError, FileError):
        return outline.decode(program.assets[outline.ASSET])
    return {}
