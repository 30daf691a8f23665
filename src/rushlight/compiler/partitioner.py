"""Gives each node to a backend, and gathers a backend's nodes into as few regions as can be."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import groupby

from rushlight.compiler.backends.base import Backend
from rushlight.compiler.ir.builder import blocks_of, clone_of, connected
from rushlight.compiler.ir.effects import (
    aliased_operands,
    has_effect,
    with_nested,
    write_targets,
    written_parameters,
)
from rushlight.compiler.ir.graph import (
    CALL,
    Argument,
    Block,
    Constant,
    Definition,
    Module,
    Node,
    Origin,
    Region,
    Value,
    is_in_place,
    values_in,
)
from rushlight.compiler.ir.symbolic import Symbol

_Run = tuple[str | None, list[Node]]
"""Consecutive nodes, and their backend."""


@dataclass(eq=False)
class _Unit:
    """Nodes that stay together: one node, or a write with the views that lead to its target."""

    position: int
    nodes: list[Node]
    backend: str | None
    """None for bytecode."""
    successors: list["_Unit"] = field(default_factory=list)
    waiting_for: int = 0
    stage: int = 0


def partition(module: Module, backends: Sequence[Backend]) -> dict[Node, str]:
    """Sets `Node.region` throughout. Returns why nodes were declined.

    If a backend can call others, those before it go first, and their regions become its nodes.
    """
    split = next((i for i, backend in enumerate(backends) if backend.calls_others), 0)
    apart = {backend.name for backend in backends if not backend.is_callable}
    guests, hosts = _Partitioner(backends[:split]), _Partitioner(backends[split:], apart)
    for method in module.methods:
        _copy_borrowed_results(method.body)
    for backend in backends:
        backend.survey(module)
    for method in module.methods:
        called = guests.partition(method.body) if split else []
        _wrap_regions_as_calls(method.body)
        regions = hosts.partition(method.body)
        _unwrap_calls(method.body, apart)
        is_sole = len(regions or called) == 1
        for number, region in enumerate([*regions, *called], start=1):
            is_only = is_sole and region in (regions or called)
            region.name = method.name if is_only else f"{method.name}.{number}"
    reasons = {
        node: [*guests.reasons.get(node, ()), *hosts.reasons.get(node, ())]
        for node in (*guests.reasons, *hosts.reasons)
    }
    return {node: "; ".join(lines) for node, lines in reasons.items() if lines}


def _wrap_regions_as_calls(block: Block) -> None:
    nodes: list[Node] = []
    for region, members in block.runs():
        if region is None:
            nodes += members
            for inner in (inner for node in members for inner in node.blocks):
                _wrap_regions_as_calls(inner)
        else:
            args: list[Argument] = [*region.inputs, *(symbol.dim for symbol in region.symbols)]
            nodes.append(Node(CALL, args, region.outputs, origin=members[0].origin, callee=members))
    block.nodes = nodes


def _unwrap_calls(block: Block, backends: Set[str]) -> None:
    for inner in blocks_of(block):
        inner.nodes = [
            member
            for node in inner.nodes
            for member in (node.callee if _calls_into(node, backends) else [node])
        ]


def _calls_into(node: Node, backends: Set[str]) -> bool:
    return bool(node.callee) and node.called_region.backend in backends


def _copy_borrowed_results(body: Block) -> None:
    """Makes each tensor that a method returns the output of a node, and returns none twice."""
    taken = set(body.params)
    for position, result in enumerate(body.outputs):
        if (isinstance(result, Constant) or result in taken) and not result.is_scalar:
            body.nodes.append(clone_of(result, Origin()))
            body.results[position] = body.nodes[-1].output
        taken.add(result)


class _Partitioner:
    def __init__(self, backends: Sequence[Backend], apart: Set[str] = frozenset()) -> None:
        """`apart` names the backends whose regions stay outside these backends' own."""
        self._apart = apart
        self.reasons: dict[Node, list[str]] = {}
        self._backends = {backend.name: backend for backend in backends}
        self._not_worthwhile: dict[tuple[str, Node], str] = {}

    def partition(self, block: Block) -> list[Region]:
        runs = self._runs(block)
        while self._release_small_parts(runs):
            runs = self._runs(block)
        runs = list(_with_inputs_apart(runs))
        block.nodes = [node for _, nodes in runs for node in nodes]
        regions, made = [], []
        for backend, nodes in runs:
            if backend is None:
                for inner in (inner for node in nodes for inner in node.blocks):
                    regions += self.partition(inner)
            else:
                regions.append(Region(backend, ""))
                made.append((regions[-1], nodes))
                for member in (member for node in nodes for member in with_nested(node)):
                    member.region = regions[-1]
        describe_boundaries(block)
        for region, nodes in made:
            self._backends[region.backend].arrange(region, nodes)
        return regions

    def _runs(self, block: Block) -> list[_Run]:
        """The block's nodes, in an order that gives each backend the fewest and longest runs."""
        chains = write_targets(block.nodes)
        in_chains = {view for chain in chains.values() for view in chain[:-1]}
        groups = [chains.get(node, [node]) for node in block.nodes if node not in in_chains]
        units = [_Unit(i, nodes, self._choose_backend(nodes)) for i, nodes in enumerate(groups)]
        if len({unit.backend for unit in units}) > 1:
            _link_dependencies(units, written_parameters(block.nodes))
            _sink_to_source_order(units, _assign_earliest_stages(units))
            units.sort(key=lambda unit: unit.stage)
        runs: list[_Run] = []
        for backend, run in groupby(units, lambda unit: unit.backend):
            nodes = [node for unit in run for node in unit.nodes]
            pieces = self._backends[backend].divide(nodes) if backend else [nodes]
            runs += [(backend, piece) for piece in pieces]
        return runs

    def _release_small_parts(self, runs: list[_Run]) -> bool:
        """Lets each backend give up what is not worth a boundary. Says whether any did."""
        count = len(self._not_worthwhile)
        for name, nodes in runs:
            for part in _connected_parts(nodes) if name else ():
                if name and (reason := self._backends[name].why_not_worthwhile(part)):
                    self._not_worthwhile |= {(name, node): reason for node in part}
        return len(self._not_worthwhile) > count

    def _choose_backend(self, nodes: list[Node]) -> str | None:
        declines = self.reasons[nodes[-1]] = []
        if any(_calls_into(inner, self._apart) for inner in with_nested(nodes[-1])):
            return None
        for name, backend in self._backends.items():
            reason = self._not_worthwhile.get((name, nodes[-1])) or _why_declined(nodes, backend)
            if reason is None:
                return name
            if backend.explains_itself:
                declines.append(f"not on {name}: {reason}")
        return None


def _why_declined(nodes: list[Node], backend: Backend) -> str | None:
    for node in (inner for outer in nodes for inner in with_nested(outer)):
        if (reason := backend.why_declined(node)) is not None:
            return reason if node is nodes[-1] else f"it needs {node.op} ({reason})"
    return None


def _with_inputs_apart(runs: list[_Run]) -> Iterator[_Run]:
    """A region takes its inputs to share no memory, so bytecode copies a view of what it writes."""
    sources: defaultdict[Value, set[Value]] = defaultdict(set)
    for backend, nodes in runs:
        if backend is None:
            for node in nodes:
                for output in node.outputs:
                    operands = aliased_operands(node, output)
                    sources[output].update(operands, *(sources[x] for x in operands))
        elif written := written_parameters(nodes):
            views = [x for x in values_in(Block(nodes=nodes).free()) if sources[x] & written]
            if copies := [clone_of(view, nodes[0].origin) for view in views]:
                Block(nodes=nodes).replace({copy.operand: copy.output for copy in copies})
                yield None, copies
        yield backend, nodes


def _connected_parts(nodes: list[Node]) -> list[list[Node]]:
    """The nodes, grouped so that one that reads another's output is with it."""
    made = {output for node in nodes for output in node.outputs}
    return connected(nodes, lambda node: made.intersection(node.reads()).union(node.outputs))


def _link_dependencies(units: list[_Unit], written: set[Value]) -> None:
    """Orders the units by what they read, and by their effects."""
    definers: dict[Definition, _Unit] = {}
    views_of_written = set(written)
    last_write: list[_Unit] = []
    last_effect: list[_Unit] = []
    since_write: list[_Unit] = []
    for unit in units:
        reads = [definition for node in unit.nodes for definition in node.reads()]
        before = [definers[definition] for definition in reads if definition in definers]
        if not views_of_written.isdisjoint(reads):
            before += last_write
        # An assertion may be all that keeps a data-dependent size within bounds.
        if any(isinstance(read, Symbol) and read in definers for read in reads):
            before += last_effect
        if is_in_place(unit.nodes[-1]):
            # Whatever stood before a write may read the old contents, or may refuse the call.
            before += since_write
            last_write, since_write = [unit], []
        elif has_effect(unit.nodes[-1]):
            before += last_effect
            last_effect = [unit]
        since_write.append(unit)
        for earlier in dict.fromkeys(before):
            earlier.successors.append(unit)
            unit.waiting_for += 1
        for node in unit.nodes:
            definers.update(dict.fromkeys(node.defines(), unit))
            for output in node.outputs:
                if not views_of_written.isdisjoint(aliased_operands(node, output)):
                    views_of_written.add(output)


def _assign_earliest_stages(units: list[_Unit]) -> list[str | None]:
    """Lets one backend run until it must wait for another. Gives each stage's backend.

    Bytecode goes first whenever it can: it costs no region, and frees the most for the next one.
    """
    ready: defaultdict[str | None, list[int]] = defaultdict(list)
    for unit in units:
        if not unit.waiting_for:
            ready[unit.backend].append(unit.position)
    stages: list[str | None] = []
    while waiting := [backend for backend, queue in ready.items() if queue]:
        backend = None if None in waiting else min(waiting, key=lambda name: ready[name][0])
        while ready[backend]:
            unit = units[heapq.heappop(ready[backend])]
            unit.stage = len(stages)
            for later in unit.successors:
                later.waiting_for -= 1
                if not later.waiting_for:
                    heapq.heappush(ready[later.backend], later.position)
        stages.append(backend)
    return stages


def _sink_to_source_order(units: list[_Unit], stages: list[str | None]) -> None:
    """Undoes needless hoisting, which would part a mask or a view from the node that fuses it."""
    latest: dict[str | None, int] = {}
    home = {}
    for unit in units:
        home[unit] = latest[unit.backend] = max(unit.stage, latest.get(unit.backend, 0))
    for unit in reversed(units):
        stage = min([home[unit], *(later.stage for later in unit.successors)])
        while stages[stage] != unit.backend:
            stage -= 1
        unit.stage = stage


def describe_boundaries(block: Block, backend: str | None = None) -> None:
    """Fills in what each region takes and gives, in the order of the block's own signature."""
    needed = set(block.given())
    signature: list[Definition] = [*block.params, *block.symbols, *dict.fromkeys(block.outputs)]
    rank = {definition: index for index, definition in enumerate(signature)}

    def in_order(definitions: list[Definition]) -> list[Definition]:
        return sorted(definitions, key=lambda definition: rank.get(definition, len(rank)))

    for region, nodes in reversed(block.runs()):
        taken = in_order(Block(nodes=nodes).free())
        if region and backend in (None, region.backend):
            given = in_order([d for node in nodes for d in node.defines() if d in needed])
            region.inputs = [v for v in values_in(taken) if not isinstance(v, Constant)]
            region.symbols = [symbol for symbol in taken if isinstance(symbol, Symbol)]
            region.outputs = values_in(given)
            region.discovered = sorted((s for s in given if isinstance(s, Symbol)), key=str)
        needed.update(taken)
