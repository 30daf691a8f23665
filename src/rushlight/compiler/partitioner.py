"""Gives each node to a backend, and gathers a backend's nodes into as few regions as can be."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from rushlight.compiler.backends.base import Backend
from rushlight.compiler.ir.builder import clone_of
from rushlight.compiler.ir.effects import (
    aliased_operands,
    has_effect,
    is_custom,
    with_nested,
    write_targets,
    written_parameters,
)
from rushlight.compiler.ir.graph import (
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
from rushlight.compiler.ir.symbolic import Symbol, symbols_of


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
    """Sets `Node.region` throughout. Returns why nodes were declined."""
    reasons: dict[Node, str] = {}
    for method in module.methods:
        _copy_borrowed_results(method.body)
        regions = _partition_block(method.body, backends, reasons)
        for number, region in enumerate(regions, start=1):
            region.name = method.name if len(regions) == 1 else f"{method.name}.{number}"
    return reasons


def _copy_borrowed_results(body: Block) -> None:
    """Makes each tensor that a method returns the output of a node, and returns none twice."""
    taken = set(body.params)
    for position, result in enumerate(body.results):
        if (isinstance(result, Constant) or result in taken) and not result.is_scalar:
            body.nodes.append(clone_of(result, Origin()))
            body.results[position] = body.nodes[-1].output
        taken.add(result)


def _partition_block(
    block: Block, backends: Sequence[Backend], reasons: dict[Node, str]
) -> list[Region]:
    chains = write_targets(block.nodes)
    in_chains = {view for chain in chains.values() for view in chain[:-1]}
    groups = [chains.get(node, [node]) for node in block.nodes if node not in in_chains]
    units = [
        _Unit(position, nodes, _choose_backend(nodes, backends, reasons))
        for position, nodes in enumerate(groups)
    ]
    if len({unit.backend for unit in units}) > 1:
        _link_dependencies(units, written_parameters(block.nodes))
        _sink_to_source_order(units, _assign_earliest_stages(units))
        units.sort(key=lambda unit: unit.stage)
        block.nodes = [node for unit in units for node in unit.nodes]

    regions = []
    for backend, run in groupby(units, lambda unit: unit.backend):
        nodes = [node for unit in run for node in unit.nodes]
        if backend is None:
            for inner in (inner for node in nodes for inner in node.blocks):
                regions += _partition_block(inner, backends, reasons)
        else:
            regions.append(Region(backend, ""))
            for member in (member for node in nodes for member in with_nested(node)):
                member.region = regions[-1]
    _describe_boundaries(block)
    return regions


def _choose_backend(
    nodes: list[Node], backends: Sequence[Backend], reasons: dict[Node, str]
) -> str | None:
    chosen, declines = None, []
    for backend in backends:
        reason = _why_declined(nodes, backend)
        if reason is None:
            chosen = backend.name
            break
        declines.append(f"not on {backend.name}: {reason}")
    if declines:
        reasons[nodes[-1]] = "; ".join(declines)
    return chosen


def _why_declined(nodes: list[Node], backend: Backend) -> str | None:
    for node in (inner for outer in nodes for inner in with_nested(outer)):
        reason = "it is a custom operator" if is_custom(node) else backend.why_declined(node)
        if reason is not None:
            return reason if node is nodes[-1] else f"it needs {node.op} ({reason})"
    return None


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


def _describe_boundaries(block: Block) -> None:
    """Fills in what each region takes and gives, in the order of the block's own signature."""
    results = values_in(block.results)
    needed: set[Definition] = {*results, *symbols_of(*(d for r in results for d in r.shape))}
    signature: list[Definition] = [*block.params, *block.symbols, *dict.fromkeys(results)]
    rank = {definition: index for index, definition in enumerate(signature)}

    def in_order(definitions: list[Definition]) -> list[Definition]:
        return sorted(definitions, key=lambda definition: rank.get(definition, len(rank)))

    runs = [(region, list(run)) for region, run in groupby(block.nodes, lambda n: n.region)]
    for region, nodes in reversed(runs):
        taken = in_order(Block(nodes=nodes).free())
        if region:
            given = in_order([d for node in nodes for d in node.defines() if d in needed])
            region.inputs = [v for v in values_in(taken) if not isinstance(v, Constant)]
            region.symbols = [symbol for symbol in taken if isinstance(symbol, Symbol)]
            region.outputs = values_in(given)
            region.discovered = sorted((s for s in given if isinstance(s, Symbol)), key=str)
        needed.update(taken)
