"""Every row of the table of targets gives eager's results, and is entered only where it can run."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import rushlight
from rushlight.compiler.backends.native import targets
from rushlight.compiler.backends.native.toolchain import Toolchain
from rushlight.runtime import cpu
from rushlight.runtime.delegates.native import declarations
from tests.native.workloads import WORKLOADS, perceptron
from tests.needs import unavailable
from tests.support import (
    as_module,
    assert_matches,
    assert_ran_on,
    check_against_eager,
    compile_program,
    save_and_load,
    to_numpy,
)

ARM_ROOT = Path("/usr/aarch64-linux-gnu")


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("level", cpu.host_levels())
def test_each_level_that_this_cpu_has(level, workload):
    check_against_eager(*workload(), backend="native", targets=f"{cpu.host_platform()}:{level}")


@pytest.mark.parametrize("workload", WORKLOADS)
def test_gcc_as_cc(workload, monkeypatch):
    if not shutil.which("gcc"):
        unavailable("gcc is not installed")
    monkeypatch.setenv("CC", "gcc")
    assert "gcc" in Toolchain.find(cpu.host_platform()).command[0]
    check_against_eager(*workload(), backend="native", targets="host")


@pytest.fixture(scope="module")
def arm_runner(tmp_path_factory):
    if not (shutil.which("qemu-aarch64") and (ARM_ROOT / "lib/crt1.o").exists()):
        unavailable("qemu-user and libc6-dev-arm64-cross are not both installed")
    files = {"runner.c": Path(__file__).with_name("runner.c").read_bytes()}
    files["kernel_abi.h"] = declarations().encode()
    libc = [str(ARM_ROOT / "lib" / name) for name in ("crt1.o", "libc.so.6")]
    toolchain = Toolchain.find("aarch64-linux")
    compiled = {"runner.o": toolchain.run(["-O1", "-c", "runner.c"], files)}
    path = tmp_path_factory.mktemp("arm") / "runner"
    path.write_bytes(toolchain.run(["-nostdlib", "runner.o", *libc], compiled))
    path.chmod(0o755)
    return path


@pytest.mark.xdist_group("arm")
@pytest.mark.parametrize("workload", WORKLOADS)
def test_neon_under_emulation(workload, arm_runner, tmp_path):
    source, inputs = workload()
    file = compile_program(source, inputs, targets="aarch64-linux").file
    (library,) = file.libraries
    (handle,) = (function.handle for function in file.functions if function.handle)
    assert library.levels == ("neon",)
    with torch.no_grad():
        expected = to_numpy(tree_leaves(as_module(source)(*inputs)))
    (tmp_path / "kernels.so").write_bytes(library.code)
    arrays = [*(file.weights[index].stored for index in handle.parameters), *to_numpy(inputs)]
    for number, array in enumerate(arrays):
        array.tofile(tmp_path / str(number))
    counts = [len(handle.parameters), len(inputs), *range(len(arrays))]
    command = ["qemu-aarch64", "-L", ARM_ROOT, "-E", "LD_PRELOAD=libm.so.6", arm_runner]
    command += ["./kernels.so", *counts, *(output.nbytes for output in expected)]
    written = subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, check=True)
    parts = np.split(
        np.frombuffer(written.stdout, np.float32), np.cumsum([x.size for x in expected])
    )
    assert_matches(
        [part.reshape(x.shape) for part, x in zip(parts, expected, strict=False)], expected
    )


def test_the_compiler_and_the_runtime_name_the_same_levels():
    generated = {name: [level.name for level in row] for name, row in targets.LEVELS.items()}
    assert generated == {name: list(levels) for name, levels in cpu.LEVELS.items()}


def test_host_adds_the_baseline_which_an_older_cpu_then_runs(monkeypatch):
    module, inputs = perceptron()
    program = compile_program(module, inputs, targets="host")
    levels = cpu.host_levels()
    assert set(program.file.libraries[0].levels) == {levels[0], levels[-1]}
    monkeypatch.setattr(cpu, "host_features", set)
    model = save_and_load(program)
    assert_matches(model(*to_numpy(inputs)), module(*inputs))
    assert_ran_on(model, "native")


@pytest.mark.parametrize("target", ["x86_64-linux:avx512", "aarch64-linux"])
def test_code_that_the_cpu_cannot_run_falls_back(target, monkeypatch):
    module, inputs = perceptron()
    program = compile_program(module, inputs, targets=target)
    monkeypatch.setattr(cpu, "host_features", set)
    monkeypatch.setattr(cpu.platform, "machine", lambda: "x86_64")
    with pytest.warns(rushlight.FallbackWarning, match="--target x86_64-"):
        model = save_and_load(program, strict=False)
    assert_matches(model(*to_numpy(inputs)), module(*inputs))
    assert_ran_on(model, "reference")


def test_an_unknown_target_is_refused_with_the_known_ones():
    with pytest.raises(rushlight.CompileError, match=r"'z80'.*aarch64-linux:neon"):
        compile_program(*perceptron(), targets="z80")
