from collections import Counter

from rushlight.runtime import buffers
from tests.fuzzing.steps import execute, mutant
from tests.operators.guards import Guards


def test_mutants_of_steps_raise_only_our_errors_and_write_only_their_own_memory(monkeypatch):
    """A moment of what the fuzzer does for minutes, with guard bytes in place of ASan."""
    outcomes = Counter()
    for number in range(400):
        guards = Guards()
        monkeypatch.setattr(buffers, "allocate", guards.allocate)
        outcomes[execute(mutant(number), number)] += 1
        guards.assert_intact()
    assert min(outcomes[each] for each in ("refused", "stopped", "ran")) > 40
