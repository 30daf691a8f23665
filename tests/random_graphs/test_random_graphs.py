import pytest

from tests.harness import BACKENDS, PARTIAL_BACKENDS, assert_matches, large
from tests.random_graphs.generator import generate
from tests.random_graphs.runner import CHECKED, check

USUAL_SEEDS = range(4)
MORE_SEEDS = [large(seed) for seed in range(4, 24)]


@pytest.mark.parametrize("backend", [CHECKED, *BACKENDS, *PARTIAL_BACKENDS], indirect=True)
@pytest.mark.parametrize("seed", [*USUAL_SEEDS, *MORE_SEEDS])
def test_a_random_model_matches_eager(seed, backend):
    check(seed, backend, may_decline=seed not in USUAL_SEEDS)


def test_a_seed_names_one_model():
    first, second = generate(3), generate(3)
    assert str(first) == str(second) != str(generate(4))
    expected = second.model(*second.calls[0])
    assert_matches(tuple(y.numpy() for y in first.model(*first.calls[0])), expected, tolerance=0)
