"""The commands on a model that takes arrays and numbers."""

import json
import re
import signal
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import torch

import rushlight

X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = np.ones((2, 3), np.float32)


class Shifted(torch.nn.Module):
    def forward(self, x, y, shift):
        return {"sum": x + y + shift, "../file": x * 2}


class Nested(torch.nn.Module):
    def forward(self, pair, scale=3):
        return (pair[0] - pair[1]) * scale


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    rows = {0: torch.export.Dim("rows", min=1, max=8)}
    x, y = torch.from_numpy(X), torch.from_numpy(Y)
    shapes = (rows, rows, torch.export.Dim.DYNAMIC)
    exported = torch.export.export(Shifted(), (x, y, 5), dynamic_shapes=shapes)
    torch.export.save(exported, folder / "shifted.pt2")
    rushlight.compile(exported).save(folder / "shifted.rush")
    nested = torch.export.export(Nested(), ((x, y), 3))
    rushlight.compile({"one": nested, "two": exported}, backends=("reference",)).save(
        folder / "both.rush"
    )
    return folder


@pytest.fixture(autouse=True)
def inputs(cli, files):
    for file in files.iterdir():
        Path(file.name).symlink_to(file)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    np.savez("named.npz", y=Y, x=X)
    np.savez("unnamed.npz", X, Y)
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    Path("empty.npy").touch()


def test_version():
    printed = subprocess.check_output([sys.executable, "-m", "rushlight", "--version"], text=True)
    assert printed == f"rushlight {version('rushlight')}\n"


@pytest.mark.parametrize(
    "words", ["x.npy y.npy 4", "shift=4 y=y.npy x.npy", "named.npz 4", "unnamed.npz 4"]
)
def test_inputs_go_by_position_or_by_name(cli, words):
    cli("run", "shifted.rush", *words.split(), "-o", "out.npz")
    with np.load("out.npz") as written:
        np.testing.assert_array_equal(written["sum"], X + Y + 4)


def test_nested_and_fixed_arguments(cli):
    cli("run", "both.rush", "pair.1=y.npy", "x.npy", "--method", "one", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), (X - Y) * 3)


def test_results_stay_inside_their_folder(cli):
    cli("run", "shifted.rush", "named.npz", 4, "-o", "out")
    assert sorted(path.name for path in Path("out").iterdir()) == ["_._file.npy", "sum.npy"]


def test_results_are_summarised(cli):
    printed = cli("run", "shifted.rush", "named.npz", 4).out
    assert "sum: float32 [2, 3]\n  [5, 6, 7, 8, 9, 10]" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run shifted.rush x.npy", "No value is given for y, shift"),
        ("run shifted.rush named.npz 4 -2", "too many inputs"),
        ("run shifted.rush named.npz x=x.npy 4", "x is given twice"),
        ("run shifted.rush z=x.npy", "no input z"),
        ("run shifted.rush pickled.npy y.npy 4", "never read"),
        ("run shifted.rush empty.npy y.npy 4", "empty.npy is damaged"),
        ("run shifted.rush absent.npy y.npy 4", "Cannot read absent.npy"),
        ("run shifted.rush [/bold]cat.jpg", "'[/bold]cat.jpg' is not a .npy"),
        ("run shifted.rush named.npz 4 -o out.npy", "Give -o a .npz"),
        ("run shifted.rush named.npz 4 -o absent/out.npz", "absent/out.npz"),
        ("run both.rush named.npz", "Choose one of one, two"),
        ("run x.npy", "x.npy"),
        ("inspect absent.rush", "absent.rush"),
        ("compile absent.pt2 -o out.rush", "absent.pt2"),
        ("compile shifted.pt2 -o shifted.pt2", "would be overwritten"),
        ("compile shifted.pt2 -o absent/out.rush", "no folder absent"),
        ("compile shifted.pt2 -o out.rush --disable nonsense", "nonsense"),
        ("compile shifted.pt2 -o out.rush --dynamic x:0=n", "Export it again"),
        ("compile hf:./absent -o out.rush", "no folder ./absent"),
        ("compile hf:./absent -o out.rush --dynamic x=n", "INPUT:AXIS"),
        ("compile hf:./absent -o out.rush --dynamic x:0=n:8..2", "must end above"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(cli, words, message):
    before = set(Path().iterdir())
    outcome = cli(*words.split(), status=1)
    assert message in outcome.err.partition("error: ")[2]
    assert outcome.out == ""
    assert set(Path().iterdir()) == before


def test_a_mistyped_option_is_not_an_input(cli):
    assert "--thraeds" in cli("run", "shifted.rush", "--thraeds", 2, status=2).err


def test_ctrl_c_stops_a_compile_cleanly(cli, interruptible, monkeypatch):
    """It comes inside torch, whose own failures are caught and explained."""

    def interrupted(*_):
        signal.raise_signal(signal.SIGINT)

    decomposing = torch.export.exported_program, "_split_decomp_table_to_cia_and_python_decomp"
    monkeypatch.setattr(*decomposing, interrupted)
    before = set(Path().iterdir())
    printed = cli("compile", "shifted.pt2", "-o", "m.rush", status=130).err
    assert printed.endswith("Loading the model\n")
    assert set(Path().iterdir()) == before


def test_compiling_with_kernels_apart(cli):
    naming = ("--name", "shifter", "--model-version", "7")
    report = cli("compile", "shifted.pt2", "-o", "m.rush", "--kernels", "m.so", *naming).out
    assert "shifter, version 7" in report
    assert "shifter@7" in cli("run", "m.rush", "named.npz", 4, "--strict", status=1).err
    assert "[5, 6, 7" in cli("run", "m.rush", "named.npz", 4, "--strict", "--kernels", "m.so").out


@pytest.mark.filterwarnings("default::rushlight.FallbackWarning")
def test_a_strangers_file_falls_back_with_a_tidy_warning_unless_a_flag_decides(cli, stranger):
    outcome = cli("run", "shifted.rush", "named.npz", 4)
    assert outcome.err.startswith("warning: ") and "--allow-native" in outcome.err
    assert "[5, 6, 7" in outcome.out
    for flag in ("--allow-native", "--no-native"):
        assert cli("run", "shifted.rush", "named.npz", 4, flag, "--strict") == replace(
            outcome, err=""
        )
    cli("inspect", "shifted.rush", "--html", "page.html")
    for shown in (cli("inspect", "shifted.rush").out, Path("page.html").read_text()):
        assert re.search("portable.*in place of native.*not trusted.*--allow-native", shown)
    assert re.search("anyone else +portable.*--allow-native", cli("doctor").out)
    assert "not both" in cli("run", "shifted.rush", "--allow-native", "--no-native", status=2).err


def test_strict_refuses_to_fall_back(cli, stranger):
    outcome = cli("run", "shifted.rush", "named.npz", 4, "--strict", status=1)
    assert "forbids falling back" in outcome.err and "--allow-native" in outcome.err


def test_inspect(cli):
    printed = " ".join(cli("inspect", "shifted.rush").out.split())
    assert "input x float32 [rows, 3]" in printed
    assert "dynamic rows 1..8" in printed
    assert "runs on native" in printed
    assert "native will run: this account compiled this file" in printed
    assert json.loads(cli("inspect", "shifted.rush", "--json").out) == rushlight.inspect(
        "shifted.rush"
    )


@pytest.mark.parametrize(("words", "rows"), [((), 1), (("named.npz", 4), 2)])
def test_bench(cli, words, rows):
    report = json.loads(cli("bench", "shifted.rush", *words, "--runs", 3, "--json").out)
    assert (report["runs"], report["shapes"]) == (3, [[rows, 3], [rows, 3]])
    assert report["min_ms"] <= report["median_ms"] <= report["max_ms"]


def test_only_a_mobile_file_imports_the_code_for_one(cli, monkeypatch):
    mobile = re.compile(r"rushlight\.(mobile|compiler\.frontend\.migration)\b")
    for path in Path(rushlight.__file__).parent.rglob("*.py"):
        if not {"mobile", "migration"} & set(path.parts[-3:]):
            assert not re.search(f"^(from|import) {mobile.pattern}", path.read_text(), re.M), path

    # Those that import it late would now fail.
    for name in {"rushlight.mobile", *filter(mobile.match, sys.modules)}:
        monkeypatch.setitem(sys.modules, name, None)
    cli("compile", "shifted.pt2", "-o", "m.rush", "--backend", "reference")
    cli("inspect", "m.rush", "--json")
    cli("inspect", "m.rush", "--bytecode")
    cli("run", "m.rush", "named.npz", 4)
    cli("profile", "m.rush", "--runs", 1)
