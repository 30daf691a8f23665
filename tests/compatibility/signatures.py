"""The record of operators' signatures. `python -m tests.compatibility.signatures` updates it."""

import inspect
import json
from pathlib import Path

from rushlight.format.program import ATEN_OPERATOR_VERSION, OWN_OPERATOR_VERSION
from rushlight.format.upgraders import all_upgraders
from rushlight.reference.ops import OPERATORS

RECORD = Path(__file__).with_name("signatures.json")
VERSIONS = {"aten": ATEN_OPERATOR_VERSION, "rushlight": OWN_OPERATOR_VERSION}


def signature_of(implementation):
    """What bytecode relies on: the positions of the parameters, their defaults, and the results."""
    signature = inspect.signature(implementation)
    parameters = (
        "*" if p.kind is p.VAR_POSITIONAL else "_" if p.default is p.empty else repr(p.default)
        for p in signature.parameters.values()
    )
    result = signature.return_annotation
    is_tuple = getattr(result, "__origin__", None) is tuple
    return f"({', '.join(parameters)}) -> {len(result.__args__) if is_tuple else int(bool(result))}"


def current(operators=OPERATORS):
    return {name: signature_of(operators[name]) for name in sorted(operators)}


def unversioned_changes(record, signatures, upgraders):
    """The operators that differ from the record, with no upgrader for the record's versions."""
    covered = {u.operator for u in upgraders if record["versions"][u.counter] in u.versions}
    changed = {name for name, old in record["operators"].items() if signatures.get(name) != old}
    return sorted(changed - covered)


if __name__ == "__main__":
    if RECORD.exists():
        record = json.loads(RECORD.read_text())
        if changes := unversioned_changes(record, current(), all_upgraders()):
            raise SystemExit(f"These need a new version and an upgrader: {', '.join(changes)}")
    RECORD.write_text(json.dumps({"versions": VERSIONS, "operators": current()}, indent=1) + "\n")
