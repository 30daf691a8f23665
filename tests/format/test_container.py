import dataclasses
import gc
import math
import mmap
import random
import struct
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest

import rushlight
from rushlight import FileError, RushlightError
from rushlight.format import container
from rushlight.format.alignment import address_of
from rushlight.format.dtypes import DTYPE_OF_CODE
from rushlight.format.layouts import Panels
from rushlight.format.program import (
    Allocation,
    Handle,
    KernelId,
    Library,
    MemoryPlan,
    Placement,
    StateSpec,
    Tree,
    TreeKind,
    Weight,
    WeightRef,
)
from rushlight.format.reader import read_program
from rushlight.format.sizes import Formula
from rushlight.format.writer import to_bytes, write_program
from tests.runtime.assembly import (
    MUL,
    echo,
    fixed,
    function,
    leaf,
    method,
    program,
    signature,
    tensor,
)

MATRIX = np.arange(18, dtype=np.float32).reshape(6, 3)
TWICE = Formula("*", (2, "n"))


def everything():
    specs = signature([tensor("x", "n", 3)], [tensor("y", "n", 3)], n=(0, None))
    memory = MemoryPlan(TWICE, 2, (Allocation(0, TWICE, 0, 1), Allocation(1, 64, 1, 2)))
    handle = Handle("native", KernelId("toy", "1", "f", "ab"), specs, (1,), memory, ("{0}",), b"\0")
    steps = "DROP", ("LOADC", WeightRef(0)), MUL
    code = function(2, 1, *steps, handle=handle, origins=("", "né */", "\udcff", ""))
    children = leaf(0), Tree(TreeKind.SIZE, size=TWICE), fixed((1, None))
    result = Tree(TreeKind.NAMED_TUPLE, children, ("a", "b", "c"), value="Out")
    guards, placement = (Formula("<", ("n", 9)),), (Placement("native", 1, 2**40),)
    return program(
        [method(specs, result=result, guards=guards, placement=placement)],
        [code],
        weights=(
            Weight("w", (6, 3), Panels(2).pack(MATRIX), Panels(2)),
            Weight("flag", (), np.array(False)),
            Weight("empty", (0, 2), np.zeros((0, 2), np.int64)),
        ),
        states=(StateSpec("flag", np.dtype(bool), (), 1), StateSpec("s", MATRIX.dtype, (2,), None)),
        write_flag=0,
        libraries=(Library("mips-plan9", ("a", "b"), b"code"), Library("z80-cpm", (), None)),
        assets={"labels": b"cat\ndog", "nothing": b""},
    )


def with_constants(*constants):
    plain = echo([])
    return dataclasses.replace(
        plain, functions=(dataclasses.replace(plain.functions[0], constants=constants),)
    )


def with_checksums_repaired(data):
    header = container.Header(*struct.unpack_from("<IIIIQQ", data, 8))
    checksum = zlib.crc32(data[64 : 64 + header.program_length])
    return header._replace(program_checksum=checksum).pack() + data[64:]


def test_every_field_survives_and_the_bytes_repeat(tmp_path):
    original = everything()
    write_program(original, tmp_path / "a b é.rush")
    read = read_program(tmp_path / "a b é.rush")

    assert dataclasses.replace(read, weights=()) == dataclasses.replace(original, weights=())
    for before, after in zip(original.weights, read.weights, strict=True):
        assert (before.name, before.shape, before.layout) == (after.name, after.shape, after.layout)
        np.testing.assert_array_equal(after.stored, before.stored, strict=True)
    assert to_bytes(read) == to_bytes(everything()) == (tmp_path / "a b é.rush").read_bytes()


def test_literals_keep_their_type_and_bits():
    literals = (
        *(None, True, False, 1, 0, 1.0, 0.0, -0.0, math.inf, -math.inf, math.nan, 5e-324),
        *(-(2**63), 2**63 - 1, 2**63, 2**64 - 1, complex(-0.0, math.inf), "", "1", "a\0é"),
        *(b"", b"\0\xff", (), (1,), (True,), (1.0, ((), "x"))),
    )
    read = read_program(to_bytes(with_constants(*literals)))
    assert repr(read.functions[0].constants) == repr(literals)


@pytest.mark.parametrize("constant", [2**64, -(2**63) - 1, {"a set"}])
def test_a_constant_that_cannot_be_stored_writes_nothing(tmp_path, constant):
    with pytest.raises(FileError, match="cannot hold"):
        write_program(with_constants(constant), tmp_path / "m.rush")
    assert not list(tmp_path.iterdir())


def test_weights_are_aligned_read_only_views(tmp_path):
    arrays = [np.arange(3).astype(dtype) for dtype in DTYPE_OF_CODE.values()]
    source = dataclasses.replace(echo([]), weights=tuple(Weight("w", (3,), a) for a in arrays))
    write_program(source, tmp_path / "m.rush")
    mapped = read_program(tmp_path / "m.rush")
    from_odd_address = read_program(memoryview(b"?" + to_bytes(source))[1:])

    for read in (mapped, from_odd_address):
        for array, weight in zip(arrays, read.weights, strict=True):
            np.testing.assert_array_equal(weight.stored, array, strict=True)
            assert address_of(weight.stored) % 64 == 0
            assert not weight.stored.flags.writeable
    assert isinstance(mapped.weights[0].stored.base.base.obj, mmap.mmap)


def test_writing_and_reading_copy_no_weights(tmp_path):
    weight = Weight("w", (1 << 21,), np.ones(1 << 21, np.float32))
    tracemalloc.start()
    try:
        write_program(dataclasses.replace(echo([]), weights=(weight,)), tmp_path / "m.rush")
        read_program(tmp_path / "m.rush")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < weight.stored.nbytes / 8


def test_a_file_without_segments_is_not_padded():
    assert len(to_bytes(echo([tensor("x", 2)]))) < 1024


def test_truncations_and_bit_flips_are_refused():
    data = to_bytes(everything())
    generator = random.Random(0)
    in_use = [position for position, byte in enumerate(data) if byte]
    for position in [*range(64), *generator.sample(in_use, 300), *range(64, len(data), 499)]:
        flipped = bytearray(data)
        flipped[position] ^= 1 << generator.randrange(8)
        for damaged in (flipped, data[:position]):
            with pytest.raises(FileError):
                read_program(damaged)
    with pytest.raises(FileError, match="too long"):
        read_program(data + b"\0")


@pytest.mark.filterwarnings("ignore::rushlight.FallbackWarning")
def test_damage_behind_repaired_checksums_raises_only_our_errors():
    data = to_bytes(everything())
    (length,) = struct.unpack_from("<Q", data, 24)
    generator = random.Random(1)
    refused = 0
    for _ in range(600):
        damaged = bytearray(data)
        damaged[64 + generator.randrange(length)] ^= 1 << generator.randrange(8)
        try:
            model = rushlight.load(with_checksums_repaired(damaged), allow_native=False)
            model(MATRIX)
        except RushlightError:
            refused += 1
    assert 400 < refused < 550  # The rest only change a name or a number.


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_refusal_that_is_kept_in_a_cycle_can_be_collected():
    damaged = bytearray(to_bytes(everything()))
    damaged[100] ^= 1

    def refuse():
        try:
            rushlight.load(damaged)
        except FileError as error:
            kept = error
        return str(kept)

    for _ in range(5):
        assert "checksum" in refuse()
        gc.collect()


def test_a_term_that_expands_enormously_is_refused(monkeypatch):
    nested = ()
    for _ in range(8):
        nested = (nested, nested)
    data = to_bytes(with_constants(nested))
    monkeypatch.setattr("rushlight.format.terms.MAX_EXPANDED_TERMS", 100)
    with pytest.raises(FileError, match="too large"):
        read_program(data)


@pytest.mark.parametrize(("offset", "supported"), [(8, 2), (12, 10), (16, 2)])
def test_a_newer_file_names_both_versions(offset, supported):
    data = bytearray(to_bytes(echo([])))
    struct.pack_into("<I", data, offset, 77)
    with pytest.raises(FileError, match=rf"version 77.*version {supported}\. Upgrade"):
        read_program(with_checksums_repaired(data))


def test_a_newer_segment_names_both_versions(monkeypatch):
    monkeypatch.setattr("rushlight.format.writer.SEGMENT_VERSION", 3)
    with pytest.raises(FileError, match=r"segment version 3.*version 1"):
        read_program(to_bytes(everything()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\x08\x08\x12\x07pytorch", "ONNX"),
        (b"\x7fELF\x02\x01", "kernels="),
        (b"\x80\x02}q", "checkpoint"),
        (b"version https://git-lfs.github.com/spec/v1", "LFS"),
        (b"hello", "not a .rush file"),
    ],
)
def test_other_files_are_recognised(tmp_path, content, message):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(FileError, match=message):
        rushlight.load(tmp_path / "m")


def test_other_mistakes_are_recognised(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.pt2", "w") as archive:
        archive.writestr("m/archive_format", "pt2")
    for source, message in [
        (tmp_path / "m.pt2", "rushlight compile"),
        (tmp_path, "folder"),
        (tmp_path / "absent.rush", "absent.rush: No such file"),
        ("a\0b", "Cannot read"),
        (3, "not int"),
    ]:
        with pytest.raises(FileError, match=message):
            rushlight.load(source)
