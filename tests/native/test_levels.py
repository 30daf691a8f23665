"""A bundle's C accepts the levels that its CPU has, and no others. The widest run on stand-ins."""

import ctypes
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from rushlight.format.levels import Feature, levels_of
from rushlight.runtime import cpu
from rushlight.sdk.targets import detection
from rushlight.sdk.toolchain import Source, Toolchain
from tests.needs import ROOT, need_program
from tests.sdk.running import run

# A bit that no x86 CPU sets, and a word that no Arm system is asked for.
UNHEARD_OF = {"x86_64": ("LEAF_1_ECX", 16), "aarch64": ("LEAF_7_EBX", 0)}
MAIN = """
int main(void) {
  int accepted = 0;
  for (int n = 0; n < sizeof LEVELS / sizeof *LEVELS; n++) accepted |= cpu_has(LEVELS[n]) << n;
  return accepted;
}"""


def accepted(platform, folder, *emulator):
    known = levels_of(platform)
    feature = Feature("FUTURE", "", *UNHEARD_OF[platform.partition("-")[0]])
    levels = [replace(known[-1], name="future", features=(feature,)), *known]
    toolchain, program = Toolchain.find(platform).for_programs(), folder / "detect"
    code = toolchain.compile(Source(f"#include <stdint.h>\n{detection(levels)}{MAIN}"))
    program.write_bytes(toolchain.link_program([code]))
    program.chmod(0o700)
    bits = subprocess.run([*emulator, program], capture_output=True).returncode
    return [level.name for n, level in enumerate(levels) if bits >> n & 1]


def test_c_and_numpy_agree_about_this_cpu(tmp_path):
    assert accepted(cpu.host_platform(), tmp_path) == cpu.host_levels()


@pytest.mark.parametrize(
    ("architecture", "model", "levels"),
    [
        ("x86_64", "Haswell", ["avx2", "baseline"]),
        ("x86_64", "Haswell,-xsave", ["baseline"]),
        ("x86_64", "Haswell,-fma", ["baseline"]),
        ("aarch64", "max", ["i8mm", "dotprod", "neon"]),
        ("aarch64", "cortex-a76", ["dotprod", "neon"]),
        ("aarch64", "a64fx", ["neon"]),  # It has halves, but no dot products.
        ("aarch64", "cortex-a53", ["neon"]),
    ],
)
def test_an_emulated_cpu(architecture, model, levels, tmp_path):
    need_program(emulator := f"qemu-{architecture}")
    assert accepted(f"{architecture}-linux", tmp_path, emulator, "-cpu", model) == levels


@pytest.mark.parametrize("system", ["linux", "android", "darwin", "win32"])
@pytest.mark.parametrize("count", range(4))
def test_python_asks_an_arm_system(system, count, monkeypatch):
    """Its CPU has the first `count` of halves, dot products and i8mm."""
    words = dict([(16, 1 << 10), (16, 1 << 10 | 1 << 20), (26, 1 << 13)][:count])
    names = [b"hw.optional.arm.FEAT_" + x for x in (b"FP16", b"DotProd", b"I8MM")][:count]
    library = SimpleNamespace(
        getauxval=lambda entry: words.get(entry.value, 0),
        sysctlbyname=lambda name, answer, *_: answer.__setitem__(0, name in names),
        IsProcessorFeaturePresent=lambda number: number in (67, 43, 66)[:count],
    )
    with monkeypatch.context() as patch:
        patch.setattr(cpu, "host_architecture", lambda: "aarch64")
        patch.setattr(ctypes, "CDLL", lambda _: library)
        patch.setattr(sys, "platform", system)
        levels = cpu.host_levels()
    assert levels == ["i8mm", "dotprod", "neon"][min(3 - count, 2) :]


@pytest.mark.large
@pytest.mark.skipif("avx2" not in cpu.host_levels(), reason="the stand-ins need AVX2")
@pytest.mark.parametrize(
    "words",
    [
        "tests/native/test_decoding.py tests/native/test_attention.py",
        "tests/portable/test_built_in.py",
        "tests/native/test_decoding.py --no-vnni -k rows",
        "tests/quantization/test_static_schedules.py",
        "tests/quantization/test_static_schedules.py --avx-vnni",
    ],
)
def test_the_widest_levels(words):
    command = sys.executable, "-m", "pytest", "-p", "tests.native.widest", "-k", "not small_enough"
    run(*command, *words.split(), cwd=ROOT)
