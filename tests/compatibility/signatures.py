"""The record of operators' signatures. `python -m tests.compatibility.signatures` updates it."""

import inspect
import json
from pathlib import Path

from rushlight.format import routines
from rushlight.format.dtypes import FLOAT32
from rushlight.format.program import ATEN_OPERATOR_VERSION, OWN_OPERATOR_VERSION
from rushlight.format.steps import STEP_OPERATORS, row_of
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


def step_signature(step):
    """With names, since two integers that change places would otherwise go unseen."""
    arguments = (f"{name}: {kind.name.lower()}" for name, kind in step.arguments.items())
    return f"({', '.join(arguments)}) -> {int(step.gives_result)}"


def current(operators=OPERATORS, steps=STEP_OPERATORS):
    of_steps = {row_of(name).name: step_signature(step) for name, step in steps.items()}
    assert of_steps.keys().isdisjoint(operators), "An upgrader could not tell these apart"
    signatures = {name: signature_of(each) for name, each in operators.items()} | of_steps
    return dict(sorted(signatures.items()))


def routine_facts():
    """All that a saved routine relies on. No upgrader reaches into one, so these only grow."""
    facts = [
        f"an instruction is {routines.pack('load', FLOAT32, range(1, 8)).hex()}",
        f"a constant is {routines.pack_constant(1, FLOAT32).hex()}",
        f"absent is {routines.ABSENT}",
    ]
    for name, fields in routines.STRUCTURE.items():
        facts.append(f"{routines.OPCODES[name]} {name}({', '.join(fields)})")
    for name, forms in routines.OPERATIONS.items():
        facts += [
            f"{routines.OPCODES[name]} {name}({', '.join(map(str, operands))}) -> {result}"
            for result, operands in forms
        ]
    return facts + [f"{name} combines {x}" for name, own in routines.COMBINERS.items() for x in own]


def present_record():
    return {"versions": VERSIONS, "operators": current(), "routines": routine_facts()}


def lost_facts(record):
    return sorted(set(record["routines"]) - set(routine_facts()))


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
        if lost := lost_facts(record):
            raise SystemExit(f"Saved routines rely on these, so keep them: {'; '.join(lost)}")
    RECORD.write_text(json.dumps(present_record(), indent=1) + "\n")
