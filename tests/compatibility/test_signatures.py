import json

from rushlight.format import routines
from rushlight.format.steps import STEP_OPERATORS, StepOperator
from rushlight.format.upgraders import all_upgraders, parse_upgraders
from rushlight.reference.ops import OPERATORS
from tests.compatibility.signatures import (
    RECORD,
    VERSIONS,
    current,
    lost_facts,
    present_record,
    unversioned_changes,
)

RECORDED = json.loads(RECORD.read_text())


def test_no_signature_changes_without_a_version_and_an_upgrader():
    assert unversioned_changes(RECORDED, current(), all_upgraders()) == []
    assert all(u.versions.stop <= VERSIONS[u.counter] for u in all_upgraders())


def test_the_record_is_up_to_date():
    assert present_record() == RECORDED, "Run python -m tests.compatibility.signatures"


def test_a_changed_signature_is_noticed_until_it_has_an_upgrader():
    changed = current({**OPERATORS, "aten::relu": lambda x, slope: x})
    assert unversioned_changes(RECORDED, changed, all_upgraders()) == ["aten::relu"]
    version = VERSIONS["rushlight"]
    text = f"upgrade aten::relu for rushlight 0..{version}\nfunction relu_old(x) -> 1\nRET"
    assert unversioned_changes(RECORDED, changed, parse_upgraders(text)) == []


def test_a_step_whose_arguments_change_places_is_noticed():
    reordered = StepOperator(dict(reversed(STEP_OPERATORS["sort"].arguments.items())))
    changed = current(steps={**STEP_OPERATORS, "sort": reordered})
    assert unversioned_changes(RECORDED, changed, all_upgraders()) == ["rushlight::sort"]


def test_routines_keep_their_opcodes_fields_and_forms(monkeypatch):
    assert lost_facts(RECORDED) == []
    monkeypatch.setitem(routines.OPCODES, "hash", 255)
    monkeypatch.setitem(routines.STRUCTURE, "scan", ("term", "initial", "#combine"))
    monkeypatch.setitem(routines.OPERATIONS, "sin", routines.OPERATIONS["sin"][:1])
    assert [fact.split()[1] for fact in lost_facts(RECORDED)] == [
        "scan(initial,",
        "hash(int64,",
        "sin(float64)",
    ]
