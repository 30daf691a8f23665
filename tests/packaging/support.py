"""Copies of the project, its wheels, and fresh environments to install them in."""

import os
import shutil
import subprocess
import sys
import zipfile

from tests.needs import ROOT, need_program


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_project(folder):
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("lib"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def make_repository(folder):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    need_program("git")
    copy_project(folder)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    settings = ("user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false")
    run("git", *(word for s in settings for word in ("-c", s)), "commit", "-m", "All", cwd=folder)
    return folder


def build(project, folder, *kinds, **variables):
    """With no `kinds`, it makes the sdist and then the wheel from that."""
    command = sys.executable, "-m", "build", "--no-isolation", *kinds, "-o", folder, project
    run(*command, env={**os.environ, **variables})
    return next(folder.glob("*.whl"))


def core_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (x for x in archive.namelist() if x.startswith("rushlight/core/lib/"))
        return archive.read(name)


class Device:
    """A fresh environment, on a machine that has git and no C compiler."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "bin/python"
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        (folder / "bin/git").symlink_to(shutil.which("git"))
        self.variables = {**os.environ, "PATH": str(folder / "bin"), "CC": "no-such-compiler"}
        self.variables.pop("PYTHONPATH", None)  # it may lead to the working tree

    def install(self, *requirement):
        pip = sys.executable, "-m", "pip", "--python", self.python
        # Unlike the flag, this variable also reaches the environment that pip builds in.
        run(*pip, "install", *requirement, env={**self.variables, "PIP_COMPILE": "0"})

    def run(self, *command):
        """As an account that has compiled nothing, and has no home to keep a cache in."""
        variables = {"PATH": self.variables["PATH"], "HOME": os.devnull}
        return run(*command, cwd=self.folder, env=variables)

    def megabytes(self, pattern="*"):
        files = (path for path in self.folder.rglob(pattern) if not path.is_symlink())
        return sum(path.stat().st_size for path in files if path.is_file()) / 1e6
