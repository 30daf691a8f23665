"""`rushlight-run` on the backends that stand on a library, which a static program cannot open."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from rushlight.sdk.runtime import runtime_sources
from rushlight.sdk.toolchain import Toolchain
from tests.harness import assert_matches, compile_program
from tests.needs import need_backend, need_program
from tests.sdk.running import Calls, kit, run
from tests.vulkan.driver import driver_source
from tests.xnnpack.sizes import taking_any_size


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A module, and what gives its file for a backend."""
    folder = tmp_path_factory.mktemp("backends")
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 1))

    def file_for(backend):
        need_backend(backend)
        if not (path := folder / f"{backend}.rush").exists():
            with taking_any_size():
                compile_program(module, (torch.ones(1, 3, 9, 9),), backend=backend).save(path)
        return path

    return module, file_for


@pytest.fixture
def call(files, tmp_path):
    """Holds one call to eager, and gives what it printed and what it warned of."""
    module, file_for = files

    def call(backend, *options, program=None, x=None, **variables):
        x = torch.randn(1, 3, 9, 9) if x is None else x
        caches = {"RUSHLIGHT_CACHE_DIR": "cache", "MESA_SHADER_CACHE_DIR": file_for(backend).parent}
        variables = caches | variables
        settings = (f"{name}={value}" for name, value in variables.items())
        program = program or kit() / "bin/rushlight-run"
        runner = Calls(tmp_path, ["env", *settings, program, file_for(backend), "--allow-native"])
        outcome = runner.start(*runner.words([x]), "-o", "out", *options)
        assert outcome.returncode == 0, outcome
        assert_matches(np.load(tmp_path / "out/0.npy"), module(x))
        return outcome.stdout.removeprefix("forward ran on ").strip(), outcome.stderr

    return call


@pytest.mark.parametrize(
    ("backend", "ran_on"),
    [("xnnpack", "xnnpack"), ("xnnpack+native", "xnnpack and native"), ("vulkan", "vulkan")],
)
def test_it_runs_and_profiles_each_backend(call, backend, ran_on):
    assert call(backend, "--strict") == (ran_on, "")
    report = json.loads(call(backend, "--profile", 2, "--json")[0])
    rows = [row for row in report["kernels"] if row["backend"] == backend.partition("+")[0]]
    assert report["backend"] == ran_on and max(row["gflops"] for row in rows) > 0


def test_it_tells_of_a_call_that_the_backend_declined(call):
    x = torch.randn(1, 3, 9, 9)
    x[0, 0, 0, 0] = torch.nan
    assert call("xnnpack", x=x) == ("portable", "")


def test_it_warns_once_of_a_gpu_that_is_wrong(call, tmp_path):
    source = driver_source()
    source = replace(source, text=source.text + "controls driver = {.miscompiles = 1};")
    (tmp_path / "wrong.so").write_bytes(Toolchain.system().build_shared([source], "wrong.so"))
    printed, warnings = call("vulkan", "--time", 2, RUSHLIGHT_VULKAN_LIBRARY="wrong.so")
    assert printed.splitlines()[0] == "portable"
    assert warnings.startswith("rushlight-run: warning: ") and warnings.count("\n") == 1
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        call("vulkan", "--gpu", "unchecked", RUSHLIGHT_VULKAN_LIBRARY="wrong.so")


@pytest.mark.parametrize(
    ("backend", "variable"),
    [
        ("xnnpack", "RUSHLIGHT_XNNPACK"),
        ("vulkan", "RUSHLIGHT_VULKAN_LIBRARY"),
        ("vulkan", "RUSHLIGHT_VULKAN_DEVICE"),
    ],
)
def test_variables_choose_the_library_and_the_device(call, backend, variable):
    ran_on, warning = call(backend, **{variable: "nonesuch"})
    assert ran_on == "portable" and "nonesuch" in warning


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({}, "cache/vulkan"),
        ({"RUSHLIGHT_CACHE_DIR": "", "XDG_CACHE_HOME": "xdg"}, "xdg/rushlight/vulkan"),
        ({"RUSHLIGHT_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": "."}, ".cache/rushlight/vulkan"),
    ],
)
def test_its_cache_is_where_pythons_is(call, tmp_path, variables, folder):
    assert call("vulkan", **variables) == ("vulkan", "")
    assert any((tmp_path / folder).iterdir())


def test_a_library_that_cannot_open_them_has_none_of_their_code():
    for sources, is_whole in [
        (runtime_sources("aarch64-linux"), True),
        (runtime_sources("aarch64-linux", has_delegates=False), False),
        (runtime_sources("wasm32-wasi"), False),
    ]:
        found = {name in sources["runtime.c"].text for name in ("xnn_initialize", "QueueSubmit")}
        assert found == {is_whole}


def test_without_its_twin_it_names_the_remedy(call, tmp_path):
    (tmp_path / "bin").mkdir()
    alone = shutil.copy(kit() / "bin/rushlight-run", tmp_path / "bin")
    ran_on, warnings = call("xnnpack", program=alone)
    assert ran_on == "portable" and "Copy the whole SDK" in warnings

    (twin := tmp_path / "libexec/rushlight-run").parent.mkdir()
    twin.write_text("#!/absent/ld.so")
    twin.chmod(0o700)
    ran_on, warnings = call("xnnpack", program=alone)
    assert ran_on == "portable" and "src/rushlight-run.c" in warnings

    need_program("gcc")
    parts = kit() / "src/rushlight-run.c", kit() / "lib/librushlight.a"
    run("gcc", *parts, "-lm", "-lpthread", "-ldl", "-o", tmp_path / "own")
    assert call("xnnpack", program=tmp_path / "own") == ("xnnpack", "")
