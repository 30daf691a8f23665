import random

import pytest

import rushlight
from tests.compatibility.write import FIXTURES as SAVED
from tests.fuzzing.readers import READERS, read
from tests.harness import assert_matches
from tests.ptl.calls import load_calls
from tests.ptl.files import FIXTURES


@pytest.mark.parametrize("kind", READERS)
def test_seeds_load_and_their_mutants_raise_only_our_errors(kind):
    """A moment of what the fuzzer does for minutes."""
    seeds, generator, loaded = sorted(READERS[kind][0](), key=len), random.Random(0), 0
    assert all(read(kind, seed) for seed in seeds)
    for _ in range(200):
        mutant = bytearray(generator.choice(seeds[:9]))
        mutant[generator.randrange(len(mutant))] = generator.choice([0, 1, 0x7F, 0x80, 0xFF])
        loaded += read(kind, bytes(mutant))
    # They get past the checksums, but not all the way.
    assert 30 < loaded < 170


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "fewest_refused"),
    [(SAVED / "format-1/native.rush", 1000), (FIXTURES / "sensor-traced.ptl", 800)],
    ids=["rush", "ptl"],
)
def test_a_thousand_truncations_and_bit_flips_give_no_wrong_answer(path, fewest_refused):
    """A .rush file has no byte that goes unchecked. A zip archive has many that nothing reads."""
    data, generator, refused = path.read_bytes(), random.Random(0), 0
    method, args, result = load_calls(path.with_suffix(".npz"))[0]
    assert_matches(rushlight.load(data, allow_native=True).run(method, *args), result)
    for trial in range(1000):
        position, damaged = generator.randrange(len(data)), bytearray(data)
        damaged[position] ^= 1 << generator.randrange(8)
        try:
            model = rushlight.load(damaged if trial % 4 else data[:position])
        except rushlight.FileError:
            refused += 1
        else:
            assert_matches(model.run(method, *args), result)
    assert refused >= fewest_refused
