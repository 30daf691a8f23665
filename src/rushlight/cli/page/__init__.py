"""The page that `rushlight inspect --html` writes. It loads nothing from elsewhere."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path

from rushlight.cli.page.graph import Graph
from rushlight.cli.page.markup import Html, table, tag
from rushlight.cli.page.memory import memory_plans
from rushlight.cli.report import (
    TIERS_TITLE,
    describe_contents,
    describe_interface,
    describe_placement,
    describe_tiers,
)
from rushlight.cli.terminal import with_unit
from rushlight.errors import FileError
from rushlight.format import outline
from rushlight.format.program import Method, ProgramFile

_ROWS_SHOWN = 15


def render(path: Path, program: ProgramFile, profile: Path | None) -> str:
    stored = program.assets.get(outline.ASSET)
    outlines = outline.decode(stored) if stored else {}
    profiled, times = _read_profile(profile) if profile else ("", {})
    graphs = [
        Graph(number, outlines.get(method.name, []), times if method.name == profiled else {})
        for number, method in enumerate(program.methods)
    ]
    head = [
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        tag("title", program.name),
        tag("style", _resource("page.css")),
    ]
    largest = sorted(program.weights, key=lambda weight: -weight.stored.nbytes)[:_ROWS_SHOWN]
    weights = [
        (w.name, f"{w.stored.dtype} {list(w.shape)}", with_unit(w.stored.nbytes, "B"))
        for w in largest
    ]
    body = [
        tag("h1", program.name),
        tag("p", f"{path.name}, version {program.version}, {with_unit(path.stat().st_size, 'B')}"),
        table(describe_contents(program)),
        tag("details", tag("summary", "Largest weights"), table(weights)),
        tag("h2", TIERS_TITLE),
        table(describe_tiers(program)),
        *_profile_section(profiled, times),
        *(
            tag("section", *_method(program, method, graph))
            for method, graph in zip(program.methods, graphs, strict=True)
        ),
        tag("script", _resource("page.js")),
    ]
    return "<!doctype html>\n" + tag("html", tag("head", *head), tag("body", *body), lang="en")


def _method(program: ProgramFile, method: Method, graph: Graph) -> Iterator[Html]:
    yield tag("h2", method.name)
    yield table((*describe_interface(method), *describe_placement(method)))
    yield from graph.notable_nodes()
    yield from memory_plans(program, method)
    yield tag("h3", "Graph")
    yield graph.legend()
    yield tag("input", type="search", placeholder="Find a module or an operator")
    yield graph.tree()


def _profile_section(method: str, times: Mapping[str, float]) -> Iterator[Html]:
    if total := sum(times.values()):
        yield tag("h2", f"Profile of {method}: {total:.4g} ms")
        slowest = sorted(times.items(), key=lambda item: -item[1])[:_ROWS_SHOWN]
        yield table((f"{ms:.3f} ms", f"{ms / total:.1%}", label) for label, ms in slowest)


def _read_profile(path: Path) -> tuple[str, Mapping[str, float]]:
    """The method, and milliseconds by kernel."""
    times: defaultdict[str, float] = defaultdict(float)
    try:
        trace = json.loads(path.read_bytes())
        method = str(trace["otherData"]["method"])
        for event in trace["traceEvents"]:
            times[str(event["name"])] += event["dur"] / 1e3
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise FileError(
            f"Cannot read {path} as a profile ({error}). Write one with `rushlight profile -o`."
        ) from error
    return method, times


def _resource(name: str) -> Html:
    return Html(resources.files(__package__).joinpath(name).read_text("utf-8"))
