"""Programs in C and C++ that are built against the SDK."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight.cli import main
from tests.harness import assert_matches, compile_program
from tests.needs import need_model, need_program
from tests.sdk.running import kit, run

APP = Path(__file__).with_name("app.c")
STRICT = "-Wall", "-Wextra", "-Werror", "-pedantic"
PROJECT = f"""
cmake_minimum_required(VERSION 3.13)
project(app C CXX)
find_package(rushlight {rushlight.__version__} REQUIRED)
add_executable(in_c app.c)
target_link_libraries(in_c rushlight::rushlight)
add_executable(in_cxx app.cc)
target_link_libraries(in_cxx rushlight::shared)
"""


def small_cnn(activation=nn.ReLU):
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), activation(), nn.Conv2d(8, 8, 3, 2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * 5 * 5, 10))


def saved(module, path, side=14, **options):
    """The program, and eager's answer to the input that the app makes."""
    x = (torch.arange(3 * side * side) % 251 / 251).view(1, 3, side, side)
    program = compile_program(module, (x,), **options)
    program.save(path)
    with torch.no_grad():
        return program, module(x).flatten()


def check_app(app, path, backend, expected, **options):
    ran_on, *values = run(app, path, **options).split()
    assert ran_on == backend
    assert_matches(np.array(values, np.float32), expected)


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """The SDK in another place than it was written to, a file, and its answer."""
    folder = tmp_path_factory.mktemp("moved")
    _, answer = saved(small_cnn(), folder / "net.rush")
    return shutil.copytree(kit(), folder / "sdk"), folder / "net.rush", answer


def test_cmake(moved, tmp_path):
    need_program("cmake", "gcc", "g++")
    sdk, file, answer = moved
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    for name in ("app.c", "app.cc"):
        shutil.copy(APP, tmp_path / name)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={sdk}")
    run("cmake", "--build", tmp_path / "out")
    for app in ("in_c", "in_cxx"):
        check_app(tmp_path / "out" / app, file, "portable", answer)


@pytest.mark.parametrize(
    ("compiler", "linking"), [("gcc -std=c99", []), ("g++ -std=c++11 -static", ["--static"])]
)
def test_pkg_config(moved, compiler, linking, tmp_path):
    need_program("pkg-config", compiler.split()[0])
    sdk, file, answer = moved
    paths = {"PKG_CONFIG_PATH": f"{sdk}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{sdk}/lib"}
    variables = {**os.environ, **paths}
    flags = run("pkg-config", *linking, "--cflags", "--libs", "rushlight", env=variables).split()
    run(*compiler.split(), *STRICT, APP, *flags, "-o", tmp_path / "app")
    check_app(tmp_path / "app", file, "portable", answer, env=variables)


def test_nothing_says_where_it_was_written():
    files = [path for path in kit().rglob("*") if path.is_file()]
    assert files and [path for path in files if bytes(kit()) in path.read_bytes()] == []


@pytest.mark.parametrize("library", ["librushlight.so", "librushlight.a"])
def test_it_exports_what_the_header_declares_and_no_more(library):
    need_program("readelf")
    header = (kit() / "include/rushlight.h").read_text()
    declared = set(re.findall(r"^RUSHLIGHT_API .*?(\w+)\(", header, re.MULTILINE))
    symbols = run("readelf", "--syms", "-W", kit() / "lib" / library)
    assert "rushlight_run" in declared
    assert set(re.findall(r"(?:GLOBAL|WEAK) +DEFAULT +\d+ (\w+)", symbols)) == declared


def test_the_library_is_small():
    assert (kit() / "lib/librushlight.so").stat().st_size < 850_000


def check_linked_kernels(shipped, retrained, altered, folder, side):
    need_program("gcc")
    program, answer = saved(shipped, folder / "shipped.rush", side)
    program.bundle(folder)
    libraries = folder / "libmodel.a", kit() / "lib/librushlight.a", "-lm", "-pthread"
    headers = f"-I{folder}", f"-I{kit()}/include"
    run("gcc", "-DWITH_KERNELS", *STRICT, *headers, APP, *libraries, "-o", app := folder / "app")
    check_app(app, folder / "shipped.rush", "native", answer)
    for module, backend in ((retrained, "native"), (altered, "portable")):
        _, other = saved(module, folder / "update.rush", side, version="2")
        assert not torch.allclose(other, answer, rtol=0.01)
        check_app(app, folder / "update.rush", backend, other)


def test_a_retrained_model_binds_to_linked_kernels_and_an_altered_one_does_not(tmp_path):
    check_linked_kernels(small_cnn(), small_cnn(), small_cnn(nn.Tanh), tmp_path, 14)


class Logits(nn.Module):
    def __init__(self, classifier):
        super().__init__()
        self.classifier = classifier

    def forward(self, x):
        return self.classifier(x).logits


@pytest.mark.large
def test_the_same_for_resnet(tmp_path):
    from transformers import AutoModelForImageClassification

    need_model(name := "microsoft/resnet-50")
    shipped, retrained, altered = (
        AutoModelForImageClassification.from_pretrained(name) for _ in range(3)
    )
    for parameter in retrained.parameters():
        parameter.data *= 1 + 0.05 * torch.randn_like(parameter)
    altered.resnet.embedder.embedder.activation = nn.SiLU()
    check_linked_kernels(*map(Logits, (shipped, retrained, altered)), tmp_path, 224)


@pytest.mark.parametrize(
    ("words", "cause"),
    [("--target vax -o sdk", "Choose among: x86_64-linux"), ("-o file", "which is a file")],
)
def test_the_command_explains_a_mistake(words, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["sdk", *words.split()])
    assert cause in capsys.readouterr().err
    assert os.listdir() == ["file"]
