import subprocess

import pytest
import torch

import rushlight
from tests.harness import check_against_eager, compile_program

INPUTS = (torch.ones(5),)


def build():
    return compile_program(torch.nn.Tanh(), INPUTS).file.libraries[0].code


@pytest.fixture
def runs(monkeypatch, tmp_path):
    """The compiler's runs, with a cache that starts empty."""
    commands, run = [], subprocess.run

    def record(command, **options):
        commands.append(command)
        return run(command, **options)

    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(subprocess, "run", record)
    return commands


def test_a_second_build_comes_from_the_cache_unless_that_is_damaged(runs, tmp_path):
    first, count = build(), len(runs)
    assert count > 0
    assert (build(), len(runs)) == (first, count)
    for entry in filter(lambda path: path.is_file(), (tmp_path / "native").iterdir()):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert (build(), len(runs)) == (first, 2 * count)


def test_it_builds_where_no_cache_can_be_written(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.delenv("HOME", raising=False)
    check_against_eager(torch.nn.Tanh(), INPUTS, backend="native")


@pytest.mark.parametrize("setting", ["no-such-compiler", "'unclosed", "true"])
def test_a_cc_that_builds_nothing_is_named(setting, monkeypatch):
    monkeypatch.setenv("CC", setting)
    with pytest.raises(rushlight.CompileError, match="CC"):
        build()


def test_names_that_look_like_c_stay_text():
    name = 'a"b*/ \\ ??/ é'
    module = torch.nn.Sequential()
    module.add_module("*/ é", torch.nn.Linear(5, 3))
    model = check_against_eager(module, INPUTS, backend="native", name=name, version=name)
    assert model.program.name == name
