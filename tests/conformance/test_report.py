from tests.conformance import report
from tests.conformance.verdicts import Outcome, Verdict

PASS, WRONG = Outcome(Verdict.PASS), Outcome(Verdict.WRONG)
ASIDE = Outcome(Verdict.SET_ASIDE, "random")
ORDER = "reference", "native", "portable"
BEFORE = {
    "rand": {"reference": ASIDE, "portable": ASIDE},
    "sin": {"reference": PASS, "portable": WRONG},
}


def page(fixed):
    return report.page({"fixed": fixed, "dynamic": BEFORE}, 3)


def test_a_partial_run_changes_its_own_cells_and_counts():
    results = {"sin": {"native": PASS, "portable": PASS}}
    after = BEFORE | {"sin": {"reference": PASS, "portable": PASS}}
    assert report.refreshed(page(BEFORE), results, ORDER, 3) == page(after) != page(BEFORE)


def test_a_backend_gains_a_column_once_it_has_run_every_entry():
    results = {"rand": {"native": ASIDE}, "sin": {"native": PASS}}
    after = {name: {x: (BEFORE[name] | results[name])[x] for x in ORDER} for name in BEFORE}
    assert report.refreshed(page(BEFORE), results, ORDER, 3) == page(after)
