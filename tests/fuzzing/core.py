"""Fuzzes the whole core with libFuzzer, under the address and undefined-behaviour sanitisers."""

import os
import subprocess
import tempfile
from pathlib import Path

from rushlight.runtime import cpu
from rushlight.sdk.runtime import upgraders_source
from tests.compatibility.history import UPGRADERS
from tests.core.building import ADDRESSES, link, sanitized_core
from tests.core.opening import refusal_in_c, refusal_in_python
from tests.core.sources import fuzzer_source
from tests.fuzzing.seeds import write_seeds
from tests.needs import ROOT

FOUND = ROOT / "build/found"
_AS_VULKAN = "-Wl,--export-dynamic-symbol=vkGetInstanceProcAddr"  # c/idle_gpu.c's
# The target counts what the core holds, and how long an input takes, for itself.
_SETTINGS = {
    "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=4:quarantine_size_mb=48",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def build(folder, level=None):
    objects = sanitized_core(level) | {
        "upgraders.c": ADDRESSES.compile(upgraders_source(UPGRADERS)),
        "fuzzer.c": ADDRESSES.compile(fuzzer_source()),
    }
    options, wrapped = (
        (*ADDRESSES.flags, "-fsanitize=fuzzer", _AS_VULKAN),
        ("rl_nanoseconds", "rl_entropy"),
    )
    return link(folder / "fuzzer", objects.values(), *options, wrapped=wrapped)


def fuzz(fuzzer, *arguments, settings=None, **options):
    """An input that fails is saved in FOUND. To run it again, give its path to the fuzzer."""
    FOUND.mkdir(parents=True, exist_ok=True)
    usual = f"-artifact_prefix={FOUND}/core-", "-entropic_scale_per_exec_time=1"
    environment = {**_SETTINGS, **os.environ, **(settings or {})}
    return subprocess.run([fuzzer, *usual, *arguments], env=environment, check=False, **options)


def compare_verifiers(fuzzer, inputs):
    """For each input, why C and then Python refuse its file, or None."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"SAVE_FILES_IN": folder}
        fuzz(fuzzer, "-detect_leaks=0", *inputs, settings=settings, capture_output=True)
        files = (Path(folder, f"{number}.rush").read_bytes() for number in range(len(inputs)))
        verdicts = [(refusal_in_c(data), refusal_in_python(data)) for data in files]
    return dict(zip(inputs, verdicts, strict=True))


def start(seconds, level_name):
    """It goes on from the corpus that earlier runs have left."""
    level = {x.name: x for x in cpu.runnable_levels()}[level_name] if level_name else None
    write_seeds(corpus := ROOT / "build/fuzzing/corpus")
    return fuzz(build(corpus.parent, level), corpus, f"-max_total_time={seconds}").returncode
