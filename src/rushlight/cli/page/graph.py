"""A method's nodes, as a tree of modules that opens a level at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rushlight.cli.page.markup import Html, table, tag
from rushlight.cli.terminal import with_unit
from rushlight.format.outline import OutlineNode

_TRANSFERS = ("rushlight::upload", "rushlight::download")
_DEEPEST = 32
_LINKS_SHOWN = 12


class Graph:
    def __init__(
        self, method: int, nodes: Sequence[OutlineNode], times: Mapping[str, float]
    ) -> None:
        self._method, self._nodes = method, nodes
        self._times: defaultdict[str, float] = defaultdict(float)
        for label, milliseconds in times.items():
            parts = label.partition(" ")[2].split(".")
            for depth in range(1, len(parts) + 1):
                self._times[".".join(parts[:depth])] += milliseconds

    def legend(self) -> Html:
        kinds = sorted(set(map(_kind, self._nodes)))
        return tag("p", *(tag("span", kind, class_=f"key {kind}") for kind in kinds))

    def notable_nodes(self) -> Iterator[Html]:
        """Transfers, and the nodes that a backend declined, by reason."""
        groups: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for number, node in enumerate(self._nodes):
            if node.op in _TRANSFERS or node.declined:
                groups[node.op, node.declined or "a transfer"].append(number)
        if groups:
            yield tag("h3", "Transfers and declined nodes")
            yield table(
                (str(len(numbers)), *key, self._links(numbers)) for key, numbers in groups.items()
            )

    def tree(self) -> Html:
        return tag("div", *self._level(range(len(self._nodes)), 0), class_="graph")

    def _level(self, numbers: Sequence[int], depth: int) -> Iterator[Html]:
        groups: defaultdict[tuple[str, ...] | int, list[int]] = defaultdict(list)
        for number in numbers:
            path = self._nodes[number].module.split(".")[:_DEEPEST]
            is_deeper = len(path) > depth and path[0]
            groups[tuple(path[: depth + 1]) if is_deeper else number].append(number)
        for parts, members in groups.items():
            if isinstance(parts, int) or len(members) == 1:
                yield self._row(members[0])
            else:
                inside = self._level(members, depth + 1)
                is_alone = {"open": ""} if len(members) * 2 > len(self._nodes) else {}
                yield tag("details", self._summary(parts, members), *inside, **is_alone)

    def _summary(self, parts: Sequence[str], numbers: list[int]) -> Html:
        nodes = [self._nodes[number] for number in numbers]
        shares = Counter(map(_kind, nodes))
        bar = (tag("i", class_=kind, style=f"flex:{count}") for kind, count in shares.items())
        return tag(
            "summary",
            tag("span", *bar, class_="bar"),
            tag("b", parts[-1]),
            tag("small", f"{len(nodes)} nodes", self._costs(".".join(parts), nodes)),
        )

    def _row(self, number: int) -> Html:
        node = self._nodes[number]
        place = " ".join(filter(None, (node.module, node.source)))
        return tag(
            "div",
            tag("small", f"#{number}"),
            tag("b", node.op.replace("aten::", "")),
            self._links(node.inputs),
            tag("span", f"→ {node.result}" if node.result else ""),
            tag("small", place, self._costs("", [node])),
            tag("em", node.declined),
            id=f"n{self._method}-{number}",
            class_=f"node {_kind(node)}",
        )

    def _costs(self, module: str, nodes: Sequence[OutlineNode]) -> str:
        flops, weights = sum(n.flops for n in nodes), sum(n.weight_bytes for n in nodes)
        costs = [with_unit(x, unit) for x, unit in ((flops, "FLOP"), (weights, "B")) if x]
        costs += [f"{self._times[module]:.3f} ms"] if module and module in self._times else []
        return "".join(f" · {cost}" for cost in costs)

    def _links(self, numbers: Sequence[int]) -> Html:
        links = [tag("a", f"#{n}", href=f"#n{self._method}-{n}") for n in numbers[:_LINKS_SHOWN]]
        return tag("span", *links, "…" * (len(numbers) > _LINKS_SHOWN))


def _kind(node: OutlineNode) -> str:
    return "transfer" if node.op in _TRANSFERS else node.backend
