"""The tables of docs/steps.md are those of the code."""

import re
from itertools import groupby

import numpy as np

from rushlight.format import routines
from rushlight.format.steps import SIZE_OPERATORS, STEP_OPERATORS
from tests.needs import ROOT

PAGE = (ROOT / "docs" / "steps.md").read_text()


def table(first_heading):
    block = next(x for x in PAGE.split("\n\n") if x.startswith(f"| {first_heading} |"))
    rows = block.replace("`", "").splitlines()[2:]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]


def in_words(arguments):
    runs = groupby(arguments, lambda name: arguments[name].name.lower().replace("_", " "))
    return "; ".join(f"{' '.join(names)}: {kind}" for kind, names in runs)


def test_the_operators():
    assert {name: (arguments, bool(result)) for name, arguments, result in table("Operator")} == {
        name: (in_words(step.arguments), step.gives_result) for name, step in STEP_OPERATORS.items()
    }
    assert set(re.findall(r"\w+::\w+\.int", PAGE)) == set(SIZE_OPERATORS.values())


def test_the_instructions():
    assert [(int(n), name, tuple(fields.split())) for n, name, fields, _ in table("Opcode")] == [
        (routines.OPCODES[name], name, fields) for name, fields in routines.STRUCTURE.items()
    ]


def forms_of(types):
    letters = {letter: members.split() for letter, members in table("Letter")}
    words = types.replace("->", "").split()
    for choice in next((letters[word] for word in words if word in letters), [None]):
        *operands, result = (np.dtype(choice if word in letters else word) for word in words)
        yield routines.Form(result, tuple(operands))


def test_the_operations():
    listed = {
        name: (opcode, set(forms_of(types)) if types else None)
        for first, names, types, _ in table("From opcode")
        for opcode, name in enumerate(names.split(), int(first))
    }
    in_prose = ("cast", "bitcast")
    assert listed == {
        name: (routines.OPCODES[name], None if name in in_prose else set(forms))
        for name, forms in routines.OPERATIONS.items()
    }
