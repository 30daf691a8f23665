"""`rushlight-run`, whose source is also a bundle's runner."""

import json
import re
import signal
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest
import torch
from torch.export import Dim, export

from rushlight.cli import main
from tests.harness import Function, assert_matches, compile_program
from tests.native.workloads import Counter
from tests.sdk.running import rushlight_run

DTYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("mödels"), ({0: Dim("rows", min=1, max=8)},)
    counter = compile_program(Counter(), (torch.ones(3, 4),), dynamic_shapes=rows)
    counter.save(folder / "counter.rush")
    counter.save(folder / "apart.rush", kernels=folder / "apart.so")

    def copying(*shape, dtype):
        return export(Function(torch.clone), (torch.zeros(shape, dtype=getattr(torch, dtype)),))

    copies = {dtype: copying(2, 3, 4, dtype=dtype) for dtype in DTYPES}
    copies |= {f"one_{x}": copying(dtype=x) for x in ("int8", "float16", "complex64")}
    copies["halves"] = copying(1 << 16, dtype="float16")
    copies["large"] = export(Function(lambda x: x.repeat(1 << 20)), (torch.zeros(()),))
    compile_program(copies, backend="portable").save(folder / "copies.rush")
    return folder


@pytest.fixture
def counter(models, tmp_path):
    return rushlight_run(tmp_path, models / "counter.rush", "--allow-native")


@pytest.fixture
def copies(models, tmp_path):
    return rushlight_run(tmp_path, models / "copies.rush")


def refusal(runner, *words):
    outcome = runner.start(*words, "-o", "refused")
    assert (outcome.returncode, outcome.stderr[:15]) == (1, "rushlight-run: ")
    assert not (runner.folder / "refused").exists()
    return outcome.stderr


def sample(dtype):
    parts = np.random.uniform(-100 * (dtype != "uint8"), 100, (2, 2, 3, 4))
    values = {"b": parts[0] > 0, "c": parts[0] + 1j * parts[1]}.get(dtype[0], parts[0])
    return values.astype(dtype)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("endian", "<>")
def test_every_dtype_in_every_order(copies, order, endian):
    arrays = list(map(sample, DTYPES))
    saved = ([x.astype(x.dtype.newbyteorder(endian), order)] for x in arrays)
    assert_matches(
        copies.call_in_turn([*zip(DTYPES, saved, strict=True)]), [[x] for x in arrays], 0
    )


def test_a_dtype_is_converted_as_numpy_would_where_that_keeps_its_meaning(copies):
    pairs = [("float64", "float32"), ("float16", "float64"), ("int64", "int8"), ("bool", "int32")]
    pairs += [("uint8", "int16"), ("complex128", "complex64"), ("float32", "complex128")]
    given = [(wanted, sample(held)) for held, wanted in pairs]
    results = copies.call_in_turn([(wanted, [x]) for wanted, x in given])
    assert_matches(results, [[x.astype(wanted)] for wanted, x in given], 0)


def test_floats_round_to_the_nearest_half(copies):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        ties = (halves.astype(np.float64) + np.nextafter(halves, np.float16(0))) / 2
        given = [halves.astype(np.float32), ties, ties * (1 + 1e-9)]
    for x, (y,) in zip(given, copies.call_in_turn([("halves", [x]) for x in given]), strict=True):
        np.testing.assert_array_equal(y, x.astype(np.float16))


@pytest.mark.parametrize(
    ("method", "array", "cause"),
    [
        ("int16", np.ones((2, 3, 4), np.float32), "it is float32, and the model takes int16"),
        ("float32", np.ones((2, 3, 4), np.uint8), "it is uint8, and the model takes float32"),
        ("float32", np.ones((2, 3, 4), np.complex64), "it is complex64, and"),
        ("int8", np.full((2, 3, 4), 128), "does not fit in int8"),
        ("uint8", np.full((2, 3, 4), -1, np.int8), "does not fit in uint8"),
        ("int64", np.full((2, 3, 4), 2**63, np.uint64), "does not fit in int64"),
        ("bool", np.full((2, 3, 4), 2), "does not fit in bool"),
        ("float32", np.full((2, 3, 4), 1e39), "does not fit in float32"),
        ("float32", np.array(["one"]), "not plain numbers"),
        ("float32", np.array([None]), "not plain numbers"),
        ("float32", np.zeros(2, "f4,i4"), "not plain numbers"),
        ("float32", np.ones((2, 3, 5), np.float32), "5"),
    ],
)
def test_an_input_that_does_not_suit_is_explained(copies, method, array, cause):
    assert cause in refusal(copies, *copies.words([array]), "--method", method)


def test_other_ways_to_give_an_array(copies, tmp_path):
    x, words = sample("float32"), ["--method", "float32", "-o", "out"]
    for version in (2, 3):
        with open(tmp_path / "x.npy", "wb") as file:
            np.lib.format.write_array(file, x, (version, 0))
        piped = (tmp_path / "x.npy").read_bytes()
        subprocess.run(
            [*copies.command, "/dev/stdin", *words], input=piped, cwd=tmp_path, check=True
        )
        assert_matches(np.load(tmp_path / "out/0.npy"), x, 0)
    np.savez(tmp_path / "x.npz", x)
    assert "numpy.save" in refusal(copies, "x.npz", *words[:2])


def test_numbers_are_inputs_and_outputs_are_shown(copies):
    words = "-7 --method one_int8 --then 0.25 --method one_float16 --then 3 --method one_complex64"
    assert copies.start(*words.split()).stdout.splitlines() == [
        *("one_int8 ran on portable", "output 0: int8 [] = -7"),
        *("one_float16 ran on portable", "output 0: float16 [] = 0.25"),
        *("one_complex64 ran on portable", "output 0: complex64 [] = 3+0j"),
    ]
    assert "whole number" in refusal(copies, "1.5", "--method", "one_int8")


@pytest.mark.parametrize(
    ("words", "folders"),
    [
        ("a --then b -o out", ["out/call1", "out"]),
        ("a -o out --then b", ["out", "out/call2"]),
        ("a -o out --then b -o out", ["out/call1", "out"]),
        ("a -o one --then b -o two/deep", ["one", "two/deep"]),
    ],
)
def test_no_call_loses_its_results(counter, tmp_path, words, folders):
    eager, inputs = Counter(), [torch.randn(2, 4), torch.randn(3, 4)]
    files = dict(zip("ab", counter.words(inputs), strict=True))
    assert counter.start(*(files.get(word, word) for word in words.split())).returncode == 0
    assert_matches([np.load(tmp_path / x / "0.npy") for x in folders], list(map(eager, inputs)))


def test_help_describes_the_model(counter):
    assert counter.start("--help").stdout.splitlines()[-3:] == [
        "forward runs native",
        "  input x: float32 [rows, 4], 1 <= rows <= 8",
        "  output 0: float32 [?, 4]",
    ]
    assert rushlight_run(counter.folder).start("--help").stdout.startswith("usage: rushlight-run")


def test_a_files_code_runs_only_if_it_is_allowed(models, tmp_path):
    runner, x = rushlight_run(tmp_path, models / "counter.rush"), torch.randn(2, 4)
    doubting = runner.start(*runner.words([x]), "-o", "out")
    assert doubting.stderr.startswith("rushlight-run: warning: ")
    assert "--allow-native" in doubting.stderr
    assert_matches(np.load(tmp_path / "out/0.npy"), Counter()(x))
    assert "--allow-native" in refusal(runner, "in0.npy", "--strict")
    assert runner.start("in0.npy", "--no-native").stderr == ""


def test_kernels_that_were_saved_apart(models, tmp_path):
    runner = rushlight_run(tmp_path, models / "apart.rush", "--kernels", models / "apart.so")
    assert "forward runs native" in runner.start("--help").stdout
    assert_matches(runner(x := torch.randn(2, 4)), [Counter()(x)])


@pytest.mark.parametrize(
    ("trust", "backend"), [("--allow-native", "native"), ("--no-native", "portable")]
)
def test_a_profile_is_that_of_the_command(models, tmp_path, monkeypatch, capsys, trust, backend):
    monkeypatch.chdir(tmp_path)
    runner = rushlight_run(tmp_path, models / "counter.rush", trust)
    inputs = runner.words([torch.ones(2, 4)])

    def from_both(*words):
        capsys.readouterr()  # Building the runner prints too.
        with suppress(SystemExit):
            main(["profile", *runner.command[1:], *inputs, "--runs=3", "-o", "theirs", *words])
        ours = runner.start(*inputs, "--profile", 3, "--trace", "ours", *words)
        return ours.stdout, capsys.readouterr().out

    def untimed(rows, *times):
        return [{**row, **{key: row[key] >= 0 for key in times}} for row in rows]

    reports = [json.loads(text) for text in from_both("--json")]
    ours, theirs = (untimed(x["kernels"], "ms", "gflops", "gbps") for x in reports)
    assert ours == theirs and {row["backend"] for row in ours} == {reports[0]["backend"], backend}
    traces = (json.loads((tmp_path / name).read_text()) for name in ("ours", "theirs"))
    ours, theirs = ({**x, "traceEvents": untimed(x["traceEvents"], "ts", "dur")} for x in traces)
    assert ours == theirs
    for top in "01":
        tables = (re.sub(r"[\d.]+%|[\d.]+(?:e-\d+)?", "0", x) for x in from_both("--top", top))
        ours, theirs = ([line.split()[:6] for line in table.splitlines()] for table in tables)
        assert ours == theirs


def test_memory_is_capped(copies):
    words = "1", "--method", "large", "--max-memory"
    assert "1,572,864" in refusal(copies, *words, "1.5M")
    assert copies.start(*words, "64MiB").returncode == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--bogus", "no option --bogus"),
        ("--weights w", "no option --weights"),
        ("--threads 0", "--threads needs a whole number"),
        ("--max-memory lots", "needs a size"),
        ("--no-native", "not both"),
        ("--gpu always", "checked, if-faster or unchecked"),
        ("--json", "Add --profile"),
        ("--method backward", "no method backward"),
        ("in0.npy -o refused --then", "takes 1 input, but got 0"),
        ("absent.npy", "No such file"),
        (".", "directory"),
    ],
)
def test_a_mistaken_command_is_explained(counter, words, cause):
    counter.words([torch.ones(2, 4)])
    assert cause in refusal(counter, *words.split())


def test_ctrl_c_ends_a_run_cleanly(copies, interruptible):
    words = "1 --method one_int8 --then 1 --method large --time 1000000".split()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*copies.command, *words, "-o", "out"], cwd=copies.folder, **pipes
    ) as job:
        while job.poll() is None and not (copies.folder / "out/0.npy").exists():
            time.sleep(0.01)
        job.send_signal(signal.SIGINT)
        said = "one_int8 ran on portable\nlarge ran on portable\n", "rushlight-run: Interrupted.\n"
        assert (job.communicate(), job.returncode) == (said, 130)
    assert np.load(copies.folder / "out/0.npy").sum() == 1 << 20
