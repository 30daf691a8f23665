import json

from rushlight.format.upgraders import all_upgraders, parse_upgraders
from rushlight.reference.ops import OPERATORS
from tests.compatibility.signatures import RECORD, VERSIONS, current, unversioned_changes

RECORDED = json.loads(RECORD.read_text())


def test_no_signature_changes_without_a_version_and_an_upgrader():
    assert unversioned_changes(RECORDED, current(), all_upgraders()) == []
    assert all(u.versions.stop <= VERSIONS[u.counter] for u in all_upgraders())


def test_the_record_is_up_to_date():
    assert {"versions": VERSIONS, "operators": current()} == RECORDED, (
        "Run python -m tests.compatibility.signatures"
    )


def test_a_changed_signature_is_noticed_until_it_has_an_upgrader():
    changed = current({**OPERATORS, "aten::relu": lambda x, slope: x})
    assert unversioned_changes(RECORDED, changed, all_upgraders()) == ["aten::relu"]
    version = VERSIONS["rushlight"]
    text = f"upgrade aten::relu for rushlight 0..{version}\nfunction relu_old(x) -> 1\nRET"
    assert unversioned_changes(RECORDED, changed, parse_upgraders(text)) == []
