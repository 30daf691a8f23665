"""Whose machine code runs."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import rushlight
from rushlight import BackendError, FallbackWarning
from rushlight.format.reader import read_program
from rushlight.format.writer import to_bytes, write_program
from rushlight.runtime import ledger
from rushlight.runtime.binding.file import CoreFile
from rushlight.runtime.xnnpack import VARIABLE
from tests.compatibility.write import FIXTURES
from tests.harness import assert_matches, compile_program
from tests.runtime.maps import loading_no_code

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and sets modes")
X = np.arange(5, dtype=np.float32)
ORDER = [4, 0, 2]
FLAG = "allow_native=True or --allow-native"


class Pick(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("order", torch.tensor(ORDER))

    def forward(self, x):
        return x[self.order] * 2


@pytest.fixture(scope="module")
def program():
    return compile_program(Pick(), (torch.from_numpy(X),))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setattr(ledger, "_unwritten", set())
    return tmp_path / "home"


@pytest.fixture
def path(program, home):
    program.save("model.rush")
    return Path("model.rush")


def ran_on(model):
    assert_matches(model(X), X[ORDER] * 2)
    (backend,) = +model.region_calls
    return backend


def assert_untrusted(source, reason="did not compile", **options):
    with pytest.warns(FallbackWarning, match=f"{reason}.*{FLAG}"):
        model = rushlight.load(source, **options)
    assert "native" not in model.bound_backends
    with pytest.raises(BackendError, match=FLAG):
        rushlight.load(source, strict=True, **options)


def with_smaller_output(file):
    """A kernel that believed it would write past the end."""

    def shrunk(function):
        if not (handle := function.handle):
            return function
        outputs = (replace(handle.signature.outputs[0], shape=(1,)),)
        signature = replace(handle.signature, outputs=outputs)
        return replace(function, handle=replace(handle, signature=signature))

    return replace(file, functions=tuple(map(shrunk, file.functions)))


def forged(data, part):
    """Changes the start of this part by the checksum's own polynomial, which no checksum sees."""
    start, change = data.index(part), bytes.fromhex("410671db01")
    changed = bytes(a ^ b for a, b in zip(data[start:], change, strict=False))
    return data[:start] + changed + data[start + len(change) :]


WATCHING = """
import os, warnings, rushlight

def executable():
    rows = (line.split() for line in open("/proc/self/maps"))
    return {row[5] if len(row) > 5 else row[0] for row in rows if "x" in row[1]}

def is_installed(name):
    return os.path.isfile(name) and not name.startswith(os.getcwd())

load = rushlight.load
before = executable()
with warnings.catch_warnings(record=True) as caught:
    for source in ("model.rush", open("model.rush", "rb").read()):
        rushlight.inspect(source)
        model = load(source)
        assert model([0, 1, 2, 3, 4]).tolist() == [8, 0, 4]
        assert model.region_calls == {"portable": 1}
        assert all(map(is_installed, executable() - before)), executable() - before
assert caught and all("--allow-native" in str(warning.message) for warning in caught)

# That sign does show when code is loaded.
model = load("model.rush", allow_native=True)
assert not all(map(is_installed, executable() - before))
"""


def test_with_a_new_home_none_of_a_files_code_is_run_or_mapped(program, tmp_path, monkeypatch):
    for inherited in ("XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(inherited, str(tmp_path / "shared"))
    program.save("model.rush")
    assert ran_on(rushlight.load("model.rush")) == "native"

    monkeypatch.setenv("HOME", str(tmp_path / "another"))
    subprocess.run([sys.executable, "-c", WATCHING], check=True)
    assert not (tmp_path / "another").exists()


def test_what_this_account_saved_runs_natively_under_any_name_and_as_bytes(path, home):
    for source in (shutil.move(path, "moved.rush"), Path("moved.rush").read_bytes()):
        assert ran_on(rushlight.load(source)) == "native"
    assert (home / ".local/state/rushlight/compiled").stat().st_mode & 0o777 == 0o700


def test_the_caller_outranks_the_record(path, monkeypatch):
    assert ran_on(rushlight.load(path, allow_native=False, strict=True)) == "portable"
    monkeypatch.setenv("HOME", os.path.abspath("another"))
    assert_untrusted(path)
    assert ran_on(rushlight.load(path, allow_native=True)) == "native"


@pytest.mark.parametrize("value", ["False", "", 0, 1])
def test_only_a_bool_gives_leave(path, value):
    with pytest.raises(rushlight.InputError, match="True, False or None"):
        rushlight.load(path, allow_native=value)


def test_a_change_to_the_code_or_to_what_it_is_told_loses_trust(path):
    file = read_program(path)
    (library,), (weight,) = file.libraries, file.weights
    shorter = replace(weight, shape=(1,), stored=weight.stored[:1])
    for changed in (with_smaller_output(file), replace(file, weights=(shorter,))):
        assert_untrusted(to_bytes(changed))
    assert ran_on(rushlight.load(path)) == "native"
    assert_untrusted(forged(path.read_bytes(), library.code))


def test_trusted_code_checks_an_index_that_comes_from_a_weight(path):
    model = rushlight.load(forged(path.read_bytes(), np.int64(ORDER).tobytes()))
    with pytest.raises(rushlight.ExecutionError, match="out of range"):
        model(X)
    assert model.region_calls == {"native": 1}


def test_the_code_that_is_digested_is_a_copy_that_the_file_cannot_change(path, monkeypatch):
    monkeypatch.setattr("rushlight.format.mapping.LEAST_BYTES", 0)
    file = rushlight.load(path).program
    code = bytes(file.libraries[0].code)
    with path.open("r+b") as stream:
        stream.write(bytes(path.stat().st_size))
    assert not file.weights[0].stored.any()
    assert file.libraries[0].code == code


def test_saving_a_strangers_file_again_does_not_launder_it(program):
    rushlight.Program(read_program(to_bytes(program.file)), "", []).save("again.rush")
    assert_untrusted("again.rush")


def test_a_failed_save_records_nothing(program):
    with pytest.raises(rushlight.FileError):
        program.save("nowhere/model.rush")
    assert_untrusted(to_bytes(program.file))


def test_a_named_library_serves_its_own_program_and_no_forgery(program, path, monkeypatch):
    program.save("apart.rush", kernels="model.so")
    monkeypatch.setenv("HOME", os.path.abspath("another"))
    for source in ("apart.rush", path):
        assert ran_on(rushlight.load(source, kernels="model.so")) == "native"
    with pytest.raises(BackendError, match=r"model\.so holds .* from another model"):
        rushlight.load(
            to_bytes(with_smaller_output(read_program("apart.rush"))), kernels="model.so"
        )
    compile_program(torch.neg, (torch.ones(2),)).save("other.rush", kernels="other.so")
    forgery = to_bytes(with_smaller_output(read_program(path)))
    for source, kernels in ((forgery, "model.so"), (path, "other.so")):
        with pytest.warns(FallbackWarning, match="built for a model with other code"):
            assert rushlight.load(source, kernels=kernels).bound_backends == {"portable"}


@pytest.mark.parametrize("backend", ["vulkan+native"], indirect=True)
def test_shaders_need_trust_which_a_named_library_does_not_give(backend, monkeypatch):
    def function(x):
        return x.relu().double().cumsum(0)

    compile_program(function, (torch.ones(4),), backend=backend).save("m.rush", kernels="m.so")
    assert rushlight.load("m.rush", kernels="m.so").bound_backends == {"vulkan", "native"}
    monkeypatch.setenv("HOME", os.path.abspath("another"))
    with pytest.warns(FallbackWarning, match=f"vulkan.*{FLAG}"):
        model = rushlight.load("m.rush", kernels="m.so")
    assert model.bound_backends & {"vulkan", "native"} == {"native"}
    assert model(X[:4]).tolist() == [0, 1, 3, 6]


def test_a_named_kernel_that_relies_on_checks_outside_it_needs_trust(monkeypatch):
    def function(x):
        return torch.linalg.qr(x).R.abs().cumsum(0)

    x, rows = torch.randn(5, 3), {0: torch.export.Dim("rows", min=4)}
    with pytest.warns(UserWarning, match="qr"):
        program = compile_program(lambda x: function(x * 2), (x,), dynamic_shapes=(rows,))
    program.save("m.rush", kernels="m.so")
    assert "portable" not in rushlight.load("m.rush", kernels="m.so").bound_backends
    monkeypatch.setenv("HOME", os.path.abspath("another"))
    with pytest.warns(FallbackWarning, match=FLAG):
        model = rushlight.load("m.rush", kernels="m.so")
    assert {"portable", "native"} <= model.bound_backends  # the second region has fixed shapes
    assert_matches(model(x), function(x * 2))


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_a_record_that_others_can_write_is_not_believed(program, path, mode):
    (entry,) = ledger.folder().iterdir()
    ledger.folder().chmod(mode)
    assert_untrusted(path, "others can write to")
    ledger.folder().chmod(0o700)
    entry.chmod(mode)
    assert_untrusted(path)
    program.save(path)
    assert not ledger._unwritten and ran_on(rushlight.load(path)) == "native"


def test_nor_is_another_users(path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert_untrusted(path, "others can write to")


@pytest.mark.parametrize(("name", "reason"), [("/dev/null", "cannot be written"), (".", "no home")])
def test_without_a_home_only_the_process_that_saved_remembers(program, monkeypatch, name, reason):
    monkeypatch.setenv("HOME", name)
    program.save("model.rush")
    assert ran_on(rushlight.load("model.rush")) == "native"
    assert os.listdir() == ["model.rush"]
    ledger._unwritten.clear()
    assert_untrusted("model.rush", f"{reason}.*XDG_STATE_HOME")


def test_saves_at_once_lose_no_entry():
    digests = [bytes([number % 32]) * 32 for number in range(128)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(ledger.add, digests))
    assert not ledger._unwritten and all(map(ledger.holds, digests))


def test_a_pickle_carries_leave_for_its_own_file_alone(program, monkeypatch):
    write_program(program.file, "model.rush")
    model = rushlight.load("model.rush", allow_native=True)
    pickled = pickle.dumps(model)
    assert ran_on(pickle.loads(pickled)) == "native"

    # Earlier releases pickled no digest, and allow_native=True was their default.
    del vars(model.provenance)["digest"]
    with pytest.warns(FallbackWarning, match=FLAG):
        assert ran_on(pickle.loads(pickle.dumps(model))) == "portable"

    write_program(with_smaller_output(program.file), "model.rush")
    monkeypatch.setattr(CoreFile, "bind", lambda *_: pytest.fail("bound"))
    fingerprint = model.provenance.fingerprint
    monkeypatch.setattr("rushlight.runtime.pickling._fingerprint", lambda _: fingerprint)
    with pytest.raises(rushlight.FileError, match="has changed"):
        pickle.loads(pickled)


def test_inspect_foresees_what_load_does_and_gives_its_reason(program, path):
    (library,) = program.file.libraries
    foreign = replace(program.file, libraries=(replace(library, platform="mips-plan9"),))
    rushlight.Program(foreign, "", []).save("foreign.rush")
    cases = {
        path: "this account compiled",
        "foreign.rush": "machine code for mips-plan9",
        to_bytes(replace(program.file, version="2")): FLAG,
    }
    for source, reason in cases.items():
        (tier,) = rushlight.inspect(source)["tiers"]
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert (tier["backend"], tier["runs_on"]) == ("native", ran_on(rushlight.load(source)))
        assert reason in tier["reason"]
        assert [tier["reason"] in str(x.message) for x in caught] == [True] * (source != path)


def test_a_format_1_file_falls_to_numpy_and_is_told_to_upgrade():
    report = rushlight.inspect(old := FIXTURES / "format-1/native.rush")
    (tier,) = report["tiers"]
    assert (report["format_version"], tier["runs_on"]) == (1, "reference")
    assert "rushlight upgrade" in tier["reason"]
    with pytest.warns(FallbackWarning, match=f"reference.*{re.escape(tier['reason'])}"):
        rushlight.load(old)
    rushlight.load(old, allow_native=False)
    with pytest.raises(BackendError, match="rushlight upgrade"):
        rushlight.load(old, allow_native=False, strict=True)


@pytest.mark.parametrize("backend", ["xnnpack+native"], indirect=True)
def test_a_strangers_steps_call_xnnpack_with_none_of_the_files_code(backend, monkeypatch):
    module, x = torch.nn.Sequential(torch.nn.Linear(64, 160), torch.nn.Mish()), torch.ones(16, 64)
    data = to_bytes(compile_program(module, (x,), backend=backend).file)
    tiers = {tier["backend"]: tier["runs_on"] for tier in rushlight.inspect(data)["tiers"]}
    assert tiers == {"native": "portable", "xnnpack": "xnnpack"}
    with loading_no_code(), pytest.warns(FallbackWarning, match=FLAG):
        model = rushlight.load(data)
    assert_matches(model(x), module(x))
    assert model.region_calls == {"portable": 1, "xnnpack in portable": 1}

    monkeypatch.setenv(VARIABLE, "/nowhere/libXNNPACK.so")
    tiers = {tier["backend"]: tier for tier in rushlight.inspect(data)["tiers"]}
    assert tiers["xnnpack"]["runs_on"] == "portable" and VARIABLE in tiers["xnnpack"]["reason"]
