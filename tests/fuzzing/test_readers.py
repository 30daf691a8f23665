import random
from pathlib import Path

import pytest

import rushlight
from tests.compatibility.write import FIXTURES as SAVED
from tests.fuzzing.readers import READERS, read
from tests.harness import assert_matches
from tests.ptl.calls import load_calls
from tests.ptl.files import FIXTURES

FOUND = sorted(Path(__file__).with_name("found").glob("*"))


@pytest.mark.parametrize("kind", READERS)
def test_seeds_load_and_what_the_fuzzer_found_is_refused(kind):
    assert all(read(kind, seed) for seed in READERS[kind][0]())
    assert not any(read(kind, path.read_bytes()) for path in FOUND if path.name.startswith(kind))


@pytest.mark.parametrize("path", [SAVED / "format-1/native.rush", FIXTURES / "sensor-traced.ptl"])
def test_a_thousand_truncations_and_bit_flips_give_no_wrong_answer(path):
    data, generator, refused = path.read_bytes(), random.Random(0), 0
    method, args, result = load_calls(path.with_suffix(".npz"))[0]
    for trial in range(1000):
        position, damaged = generator.randrange(len(data)), bytearray(data)
        damaged[position] ^= 1 << generator.randrange(8)
        try:
            actual = rushlight.load(damaged if trial % 4 else data[:position]).run(method, *args)
        except rushlight.RushlightError:
            refused += 1
        else:
            assert_matches(actual, result)  # A zip archive has bytes that nothing reads.
    assert refused > 500
