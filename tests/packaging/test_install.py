"""What a device gets: a small environment with no PyTorch, which runs machine code."""

import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch

import rushlight
from tests.needs import ROOT, unavailable


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    if not shutil.which("git"):
        unavailable("git is not installed")
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "src", folder / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    settings = ("user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false")
    run("git", *(word for s in settings for word in ("-c", s)), "commit", "-m", "All", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", source)
    (built,) = (source / "dist").iterdir()
    return built


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU()).eval()
    x = torch.randn(1, 3, 8, 8)
    rushlight.compile(module, (x,)).save(folder / "model.rush")
    np.save(folder / "x.npy", x.numpy())
    return folder, module(x).detach().numpy()


def test_the_wheel_is_pure_and_holds_every_source_file(source, wheel):
    assert wheel.name.endswith("py3-none-any.whl")
    wanted = set(run("git", "ls-files", cwd=source / "src").splitlines())
    with zipfile.ZipFile(wheel) as archive:
        assert wanted == {name for name in archive.namelist() if name.startswith("rushlight/")}


def test_an_install_from_git_gets_the_same_wheel(source, wheel, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+{source.as_uri()}", cwd=tmp_path)
    assert (tmp_path / wheel.name).read_bytes() == wheel.read_bytes()


def test_a_clean_install_is_small_and_runs_natively(wheel, compiled, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # it may lead to the working tree
    environment = tmp_path / "device"
    python, command = environment / "bin/python", environment / "bin/rushlight"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(sys.executable, "-m", "pip", "--python", python, "install", wheel)

    files = [path for path in environment.rglob("*") if not path.is_symlink() and path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 100e6
    assert not list(environment.glob("lib/*/site-packages/torch*"))

    folder, expected = compiled
    run(command, "run", "model.rush", "x.npy", "--strict", "-o", tmp_path / "y.npy", cwd=folder)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=1e-5)
    assert "native" in run(command, "inspect", "model.rush", cwd=folder)

    for model, extra in (("hf:some/model", "`hf` extra"), ("x.pt2", "`compile` extra")):
        words = [command, "compile", model, "-o", tmp_path / "out.rush"]
        refusal = subprocess.run(words, capture_output=True, text=True)
        assert (refusal.returncode, extra in refusal.stderr) == (1, True), refusal.stderr
