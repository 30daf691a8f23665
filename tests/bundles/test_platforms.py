"""The operator table and the templates give eager's results on every platform that can be run."""

import re
import subprocess

import pytest
import torch
from torch.utils._pytree import tree_leaves

from rushlight.format.container import MAGIC
from rushlight.sdk.toolchain import Toolchain
from tests.bundles.running import Runner, compile_for_bundle
from tests.captures import CapturedOnce
from tests.harness import TARGETS, as_module, assert_matches, compile_program, to_numpy
from tests.native.workloads import WORKLOADS, perceptron
from tests.needs import need_program
from tests.operators.checking import assert_close, exported
from tests.operators.table import CASES
from tests.sdk.running import HOST, run

LARGE = pytest.mark.large
ROWS = [case for case in CASES if not case.reference_only]
EMULATED = ["aarch64-linux", pytest.param("riscv64-linux", marks=LARGE), "wasm32-wasi"]
WHOLE = pytest.param(1, marks=LARGE, id="whole")


def check_rows(runner, rows, *options):
    calls = [(row, inputs) for row in rows for inputs in (row.inputs, row.resized) if inputs]
    words = [(f"row{rows.index(row)}", to_numpy(inputs)) for row, inputs in calls]
    for (row, inputs), results in zip(calls, runner.call_in_turn(words, *options), strict=True):
        assert_close(results, tree_leaves(to_numpy(row.function(*inputs))), row.name)
    for number, row in enumerate(rows):
        for inputs, message in row.refused:
            outcome = runner.start(*runner.words(to_numpy(inputs)), "--method", f"row{number}")
            assert outcome.returncode == 1
            assert re.search(message, outcome.stderr), row.name


def as_one_program(rows, targets):
    methods = {f"row{number}": exported(row) for number, row in enumerate(rows)}
    return compile_for_bundle(methods, targets=targets)


@pytest.mark.parametrize("every", [26, WHOLE])
@pytest.mark.parametrize("platform", EMULATED[1:])
def test_the_operator_table(platform, every, tmp_path):
    """tests/arm has Arm's."""
    rows = ROWS[len(platform) % every :: every]
    check_rows(Runner(as_one_program(rows, platform), tmp_path, platform), rows)


@pytest.mark.parametrize("every", [34, WHOLE])
def test_the_operator_table_under_sanitizers(every, tmp_path):
    rows = ROWS[::every]
    runner = Runner(as_one_program(rows, TARGETS), tmp_path)
    for sanitizers in ("address,undefined", "thread"):
        runner.sanitize(sanitizers)
        check_rows(runner, rows, "--threads", 3)


@pytest.fixture(scope="module")
def workloads():
    sources = {make.__name__: make() for make in WORKLOADS}
    methods = {name: torch.export.export(as_module(f), x) for name, (f, x) in sources.items()}
    with torch.no_grad():
        expected = [tree_leaves(as_module(f)(*x)) for f, x in sources.values()]
    calls = [(name, to_numpy(x)) for name, (_, x) in sources.items()]
    return CapturedOnce(methods), calls, expected


@pytest.mark.parametrize("platform", EMULATED)
def test_the_templates(workloads, platform, tmp_path):
    methods, calls, expected = workloads
    program = compile_for_bundle(methods, targets=platform)
    assert_matches(Runner(program, tmp_path, platform).call_in_turn(calls), expected)


def test_the_templates_under_sanitizers(workloads, tmp_path):
    methods, calls, expected = workloads
    runner = Runner(compile_for_bundle(methods), tmp_path)
    for sanitizers in ("address,undefined", "thread"):
        runner.sanitize(sanitizers)
        assert_matches(runner.call_in_turn(calls, "--threads", 3), expected)


@pytest.mark.parametrize("quantize", [None, "int8", "int4"])
def test_arm_tiles_keep_their_sums_in_registers(quantize, tmp_path):
    layer = torch.nn.Linear(256, 256)
    dynamic = ({0: torch.export.Dim("rows")},)
    options = {"targets": "aarch64-linux", "quantize": quantize, "dynamic_shapes": dynamic}
    code = compile_for_bundle(layer, (torch.randn(9, 256),), **options)._ingredients.code
    source = next(iter(code.kernels("aarch64-linux").values()))
    text = Toolchain.find("aarch64-linux").assembly(source)
    tiles = re.findall(r"^\w+_tile_\dx\d:.*?^\.Lfunc_end", text, re.DOTALL | re.MULTILINE)
    assert len(tiles) > 1
    assert [tile.split(":")[0] for tile in tiles if re.search(r"\sq\d+, .*Spill", tile)] == []


@pytest.mark.parametrize(
    ("platform", "files"),
    [
        ("aarch64-android", {"libmodel.so": b"\x7fELF", "model-run": b"\x7fELF"}),
        pytest.param(
            "aarch64-macos",
            {"libmodel.dylib": b"\xcf\xfa\xed\xfe", "model-run": b"\xcf\xfa\xed\xfe"},
            marks=LARGE,
        ),
    ],
)
def test_platforms_that_are_only_linked(platform, files, tmp_path):
    compile_program(*perceptron(), targets=platform).bundle(tmp_path)
    for name, magic in {"libmodel.a": b"!<arch>", "model.weights": MAGIC, **files}.items():
        assert (tmp_path / name).read_bytes().startswith(magic)


def test_an_android_library_needs_nothing_of_a_compilers_own(tmp_path):
    """It is linked against empty stand-ins, so only a device would refuse it."""
    need_program("readelf")
    compile_program(*perceptron(), targets="aarch64-android").bundle(tmp_path)
    symbols = run("readelf", "--dyn-syms", "-W", tmp_path / "libmodel.so")
    assert re.findall(r" UND (_\w+)", symbols) == ["__errno"]


def test_a_cpu_without_the_instructions_is_refused(tmp_path):
    need_program("qemu-aarch64")
    module, inputs = perceptron()
    program = compile_program(module, inputs, targets="aarch64-linux:dotprod", quantize="int8")
    runner = Runner(program, tmp_path, "aarch64-linux")
    assert_matches(runner(*to_numpy(inputs)), [module(*inputs)], 0.05)
    runner.command = ["qemu-aarch64", "-cpu", "cortex-a53", runner.command[-1]]
    outcome = runner.start("in0_0.npy")
    assert outcome.returncode == 1
    assert "lacks the instructions" in outcome.stderr


def test_several_platforms_get_a_folder_each(tmp_path):
    module, inputs = perceptron()
    compile_program(module, inputs, targets=[*TARGETS, "aarch64-android"]).bundle(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {HOST, "aarch64-android"}
    library = subprocess.run(["ldd", tmp_path / HOST / "libmodel.so"], capture_output=True)
    needed = set(re.findall(r"(\w+)\.so\S* =>", library.stdout.decode()))
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libpthread"}
