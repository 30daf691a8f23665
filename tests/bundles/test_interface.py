"""The C interface, the runner, the examples and the command."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import rushlight
from rushlight.cli import main
from rushlight.runtime.cpu import host_levels
from tests.bundles.running import Runner
from tests.harness import assert_matches, compile_program
from tests.native.workloads import Counter
from tests.needs import ROOT, need_program
from tests.sdk.running import kit, run


@pytest.fixture(scope="module")
def counting():
    dynamic = ({0: torch.export.Dim("rows", min=1, max=8)},)
    return compile_program(Counter(), (torch.ones(3, 4),), dynamic_shapes=dynamic)


@pytest.fixture(scope="module")
def counter(counting, tmp_path_factory):
    return Runner(counting, tmp_path_factory.mktemp("two models é") / "counter", name="counter")


def test_two_models_in_one_program(counter):
    need_program("gcc")
    folder, table = counter.folder.parent, torch.arange(21.0).view(7, 3)
    program = compile_program(nn.Embedding.from_pretrained(table), (torch.tensor([1]),))
    program.bundle(folder / "table", "table")
    client = ["gcc", Path(__file__).with_name("client.c"), "-Icounter", "-Itable"]
    # Whole, so that any symbol that two of them define is an error.
    client += ["-Wl,--whole-archive", "counter/libcounter.a", "table/libtable.a"]
    client += [kit() / "lib/librushlight.a", "-Wl,--no-whole-archive,--wrap=calloc,--wrap=malloc"]
    run(*client, "-Wall", "-Werror", "-lm", "-pthread", "-o", "client", cwd=folder)
    assert run("./client", cwd=folder) == "done\n"


def test_the_library_has_no_writable_globals(counter):
    need_program("objdump")
    symbols = run("objdump", "-t", counter.folder / "libcounter.a").splitlines()
    assert any("counter_run" in line for line in symbols)
    assert [x for x in symbols if " O .bss" in x or " O .data\t" in x] == []


def test_every_external_symbol_begins_with_the_name(counter):
    need_program("nm")
    listing = "nm", "--defined-only", "--extern-only", "--format=just-symbols"
    static = run(*listing, counter.folder / "libcounter.a").split()
    assert [x for x in static if not x.startswith("counter_") and not x.endswith(".o:")] == []
    header = (counter.folder / "counter.h").read_text()
    documented = re.findall(r"^counter_API .*?(counter_\w+)[(\[;]", header, re.MULTILINE)
    assert "counter_registry" in documented
    assert run(*listing, "--dynamic", counter.folder / "libcounter.so").split() == sorted(
        documented
    )


def test_the_weights_are_a_rush_file_with_no_code(counter):
    x, model = (
        torch.randn(2, 4),
        rushlight.load(counter.folder / "counter.weights", allow_native=False),
    )
    assert model.program.libraries == ()
    assert_matches(model(x.numpy()), Counter()(x))


def test_calls_in_turn_share_the_state_and_can_be_timed(counter):
    eager, x = Counter(), torch.randn(2, 4)
    assert_matches(counter.call_in_turn([("forward", [x.numpy()])] * 2), [[eager(x)], [eager(x)]])
    assert "median of 3 more" in counter.start("in0_0.npy", "--time", 3).stdout
    assert "input x: float32 [rows, 4], 1 <= rows <= 8" in counter.start("--help").stdout


def test_damaged_files_get_an_error(counting, tmp_path):
    # Under the default name, it shares its sanitised runtime with other tests.
    checked = Runner(counting, tmp_path / "bundle")
    checked.sanitize("address,undefined")
    (name,) = checked.words([np.ones((2, 4), np.float32)])
    array, weights = ((checked.folder / x).read_bytes() for x in (name, "model.weights"))
    edits = [(b"(2, 4)", b"(9, 4)"), (b"(2, 4)", b"(-2,4)"), (b"<f4", b"<U4"), (b"shape", b"sh")]
    edits += [(b"(2, 4), }" + b" " * 18, b"(2, 9999999999999999999), }"), (b"4), }", b"4,,,,")]
    arrays = [array[:n] for n in range(0, len(array), 13)] + [array.replace(*x) for x in edits]
    flipped = weights[:-1] + bytes([weights[-1] ^ 1])
    cases = [(x, weights) for x in arrays] + [(array, weights[:n]) for n in (0, 9, 64, -1)]
    for given, held in [*cases, (array, flipped)]:
        (tmp_path / "x.npy").write_bytes(given)
        (tmp_path / "w").write_bytes(held)
        outcome = checked.start(
            tmp_path / "x.npy", "--weights", tmp_path / "w", "-o", tmp_path / "o"
        )
        assert outcome.returncode == 1
        assert outcome.stderr.startswith("model-run: ")
        assert not (tmp_path / "o").exists()


def test_the_command_and_the_classifier_example(tmp_path, capsys):
    need_program("cmake", "gcc")
    layers = [nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 15 * 15, 12)]
    module = nn.Sequential(*layers).eval()
    picture = Image.open(ROOT / "examples/cat.png").convert("RGB").resize((32, 32))
    picture.save(tmp_path / "cat.ppm")
    pixels = (np.asarray(picture) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = torch.from_numpy(pixels).float().permute(2, 0, 1)[None].contiguous()
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "net.pt2")
    bundle = tmp_path / "bundle"
    words = [tmp_path / "net.pt2", "--name", "classifier", "-o", bundle]
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["bundle", *map(str, words)])
    assert "libclassifier.a" in capsys.readouterr().out
    assert (bundle / f"src/classifier_{host_levels()[-1]}.c").exists()

    example = ROOT / "examples/c_classifier"
    run("cmake", "-S", example, "-B", tmp_path / "app", f"-Dclassifier_DIR={bundle}")
    run("cmake", "--build", tmp_path / "app")
    run("cmake", "-S", bundle / "src", "-B", tmp_path / "own")
    run("cmake", "--build", tmp_path / "own")
    shutil.copy(tmp_path / "own/libclassifier.a", tmp_path)
    build = ["gcc", f"-I{bundle}", example / "classify.c", "-o"]
    run(*build, "rebuilt", "libclassifier.a", "-lm", "-pthread", cwd=tmp_path)
    run(*build, "shared", bundle / "libclassifier.so", f"-Wl,-rpath,{bundle}", cwd=tmp_path)
    for program in ("app/classify", "rebuilt", "shared"):
        lines = run(tmp_path / program, bundle / "classifier.weights", tmp_path / "cat.ppm")
        classes = [int(line.split()[1].rstrip(":")) for line in lines.splitlines()]
        assert classes == module(x)[0].topk(5).indices.tolist()


def test_what_cannot_be_bundled_is_named(tmp_path):
    x = (torch.randn(8),)
    with pytest.raises(rushlight.CompileError, match=r"cannot run:\n.*_qr.*test_interface.py"):
        compile_program(lambda x: torch.linalg.qr(x.view(4, 2)).R, x).bundle(tmp_path / "out")
    with pytest.raises(rushlight.CompileError, match="cannot use the xnnpack backend"):
        compile_program(torch.relu, x, backend="xnnpack+native").bundle(tmp_path / "out")
    with pytest.raises(rushlight.CompileError, match="prefixes its C functions"):
        compile_program(torch.relu, x).bundle(tmp_path / "out", "my-model")
    assert not (tmp_path / "out").exists()


def test_a_compiled_file_is_not_called_damaged(tmp_path, capsys):
    compile_program(torch.relu, (torch.randn(8),)).save(tmp_path / "good.rush")
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["bundle", str(tmp_path / "good.rush"), "-o", str(tmp_path / "out")])
    assert re.search("already compiled.*rushlight sdk", capsys.readouterr().err)


def test_a_bundle_is_written_whole_or_not_at_all(tmp_path):
    (tmp_path / "model.h").mkdir()
    with pytest.raises(rushlight.FileError, match=r"model\.h: it is a folder"):
        compile_program(torch.relu, (torch.randn(8),)).bundle(tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["model.h"]
