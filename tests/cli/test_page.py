"""`inspect --html`, in a real browser."""

import os
import subprocess

import pytest
import torch
from torch import nn

from tests.bundles.running import Runner
from tests.harness import assert_matches, compile_program
from tests.needs import need_program

AWKWARD = "it's */ é</script><script>document+=pwned()</script>\\"


def loaded(page, fragment=""):
    """The document after its scripts have run, and what they wrote to the console."""
    need_program("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom enable-logging=stderr"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={page.parent / 'browser'}", page.as_uri() + fragment]
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return outcome.stdout, [line for line in outcome.stderr.splitlines() if "CONSOLE" in line]


class Spectrum(nn.Module):
    def forward(self, x):
        return torch.linalg.svdvals(x)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["vulkan+native"], indirect=True)
def test_the_page_shows_backends_transfers_reasons_memory_and_a_profile(cli, backend, tmp_path):
    def block():
        return nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 8))

    module = nn.Sequential(block(), block(), block(), Spectrum())
    compile_program(module, (torch.randn(3, 8),), backend=backend).save("net.rush")
    cli("profile", "net.rush", "--runs", 1, "-o", "trace.json")
    cli("inspect", "net.rush", "--html", "page.html", "--profile", "trace.json")
    written = (tmp_path / "page.html").read_text()
    document, console = loaded(tmp_path / "page.html", "#n0-5")
    assert console == []
    for part in (
        "node vulkan",
        "node reference",
        "node transfer",
        "<rect",
        "Profile of",
        "_linalg_svd",
    ):
        assert part in document
    assert document.count("<details open") == written.count("<details open") + 1
    assert "http" not in written
    assert (
        "as a profile"
        in cli("inspect", "net.rush", "--html=p", "--profile=page.html", status=1).err
    )


@pytest.mark.slow
def test_awkward_names_compile_bundle_and_display_as_text(cli, tmp_path):
    module = nn.Sequential()
    module.add_module(AWKWARD.rstrip("\\"), nn.Embedding(4, 3))
    x, method = torch.tensor([1, 3]), f'"{AWKWARD}'
    program = compile_program({method: torch.export.export(module.eval(), (x,))}, name=method)
    runner = Runner(program, tmp_path / "a bündle")
    assert_matches(runner.call_in_turn([(method, [x.numpy()])]), [[module(x)]])
    assert AWKWARD[:-1] in runner.start(*runner.words([x.numpy() + 1])).stderr

    program.save("ä model.rush")
    assert AWKWARD[:-1] in cli("profile", "ä model.rush", "--runs", 1, "-o", "trace.json").out
    cli("inspect", "ä model.rush", "--html", "page.html", "--profile", "trace.json")
    document, console = loaded(tmp_path / "page.html")
    assert console == []
    assert document.count("<script>") == 1
    assert "it's */ é&lt;/script&gt;" in document
