"""The manual's Python runs, and its links lead somewhere."""

import re
import subprocess
import sys

import numpy
import pytest
import torch

import rushlight
from tests.manual import python_of
from tests.needs import ROOT, need_backend

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/*.md"))]
# Put together as the page's prose says.
AFTER_EXTENDING = """
from rushlight.compiler.frontend import capture
from rushlight.compiler.pipeline import build
from rushlight.runtime import loader
from tests.harness import BACKENDS, Function, check_against_eager
x = torch.randn(3, 37)
for backend in BACKENDS:
    check_against_eager(hermite_polynomials, (x,), backend=backend)
captured = capture(Function(lambda x: x.neg().neg().neg()).eval(), (x,))
cancel_negations(captured.module)
loader._Backends._make = lambda self, name: NegatorBackend()
model = loader.instantiate(build(captured, [Negator()]).file)
assert (model(x) == -x.numpy()).all() and model.region_calls == {"negator": 1}
"""


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("README.md", "y"),
        ("docs/api.md", "counter"),
        ("docs/quantization.md", "program"),
        ("docs/vulkan.md", "y"),
    ],
)
def test_a_pages_python_runs(page, made, tmp_path, monkeypatch):
    need_backend(page)
    monkeypatch.chdir(tmp_path)
    names = {"numpy": numpy, "torch": torch, "rushlight": rushlight}
    names |= {"model": torch.nn.Linear(64, 64).eval(), "x": torch.randn(2, 64)}
    exec(python_of(page), names)
    assert made in names
    if made == "counter":
        assert rushlight.inspect("counter.rush")["states"][0]["name"] == "total"


def test_the_extensions_work():
    """In a process of its own, since they add to the tables of operators."""
    program = "import numpy, torch\n" + python_of("docs/extending.md") + AFTER_EXTENDING
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            text = target.read_text() if anchor and target.exists() else ""
            headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
            anchors = {heading.replace(" ", "-") for heading in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {link}")
    assert broken == []
