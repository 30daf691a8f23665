"""Every row of the table of targets gives eager's results, and is entered only where it can run."""

import shutil
from collections import Counter
from unittest.mock import patch

import pytest

import rushlight
from rushlight.compiler.backends.native import unit
from rushlight.runtime import cpu
from rushlight.sdk.toolchain import Toolchain
from tests.harness import (
    LOWERED_BACKENDS,
    TARGETS,
    assert_matches,
    assert_ran_on,
    check_against_eager,
    compile_program,
    large,
    save_and_load,
    to_numpy,
)
from tests.native.workloads import WORKLOADS, convolutions, loops, perceptron
from tests.needs import need_program, unavailable

OLDEST = f"{cpu.host_platform()}:{cpu.host_levels()[-1]}"


@pytest.mark.parametrize("backend", LOWERED_BACKENDS)
@pytest.mark.parametrize("level", cpu.host_levels(), indirect=True)
@pytest.mark.parametrize("workload", WORKLOADS)
def test_each_level_that_this_cpu_has(level, backend, workload):
    check_against_eager(*workload(), backend=backend, targets=f"{cpu.host_platform()}:{level}")


@pytest.mark.parametrize(
    ("workload", "targets"),
    [
        *((x, TARGETS) if x in (convolutions, loops) else large(x, TARGETS) for x in WORKLOADS),
        *((x, OLDEST) if x is perceptron else large(x, OLDEST) for x in WORKLOADS),
    ],
)
def test_gcc_as_cc(workload, targets, monkeypatch):
    """GCC builds all the workloads in the bundles' test under sanitisers too."""
    if not shutil.which("gcc"):
        unavailable("gcc is not installed")
    monkeypatch.setenv("CC", "gcc")
    assert "gcc" in Toolchain.find(cpu.host_platform()).command[0]
    check_against_eager(*workload(), backend="native", targets=targets)


def test_host_is_the_best_level_and_an_older_cpu_runs_the_baseline_if_it_was_named(monkeypatch):
    module, inputs = perceptron()
    best, *others = (level.name for level in cpu.runnable_levels() if not level.extends)
    if not others:
        pytest.skip("this CPU has one level for floats")
    alone = compile_program(module, inputs, targets="host")
    both = compile_program(module, inputs, targets=["host", OLDEST])
    assert alone.file.libraries[0].levels == (best,)
    assert both.file.libraries[0].levels == (best, others[-1])
    monkeypatch.setattr(cpu, "host_features", set)
    with pytest.warns(rushlight.FallbackWarning, match=f"--target {cpu.host_platform()}"):
        models = {"portable": save_and_load(alone, strict=False), "native": save_and_load(both)}
    for backend, model in models.items():
        assert_matches(model(*to_numpy(inputs)), module(*inputs))
        assert_ran_on(model, backend)


def test_the_levels_of_one_library_are_compiled_in_parts(monkeypatch):
    monkeypatch.setattr(unit, "LEAST_SPLIT_BYTES", 0)
    levels = [f"{cpu.host_platform()}:{level}" for level in cpu.host_levels()]
    with patch.object(Toolchain, "begin") as begin:
        check_against_eager(*perceptron(), backend="native", targets=levels)
    (sources,) = begin.call_args.args
    assert set(Counter(source.flags for source in sources).values()) == {2}


def test_emulation_runs_the_parts_that_the_file_holds(monkeypatch):
    need_program("qemu-aarch64")
    monkeypatch.setattr(unit, "LEAST_SPLIT_BYTES", 0)
    watching = patch.object(Toolchain, "_compile", autospec=True, side_effect=Toolchain._compile)
    with watching as built:
        program = compile_program(*perceptron(), targets="aarch64-linux:neon", check=True)
    assert "aarch64-linux:neon under emulation" in str(program)
    sources = {call.args[1] for call in built.call_args_list}
    assert sum("_0_neon(rl_context *context) {" in source.text for source in sources) == 1


@pytest.mark.parametrize("target", ["x86_64-linux:avx512", "aarch64-linux"])
def test_code_that_the_cpu_cannot_run_falls_back(target, monkeypatch):
    module, inputs = perceptron()
    program = compile_program(module, inputs, targets=target)
    monkeypatch.setattr(cpu, "host_features", set)
    monkeypatch.setattr(cpu.platform, "machine", lambda: "x86_64")
    with pytest.warns(rushlight.FallbackWarning, match="--target x86_64-"):
        model = save_and_load(program, strict=False)
    assert_matches(model(*to_numpy(inputs)), module(*inputs))
    assert_ran_on(model, "portable")


def test_an_unknown_target_is_refused_with_the_known_ones():
    with pytest.raises(rushlight.CompileError, match=r"'z80'.*aarch64-linux:neon"):
        compile_program(*perceptron(), targets="z80")
