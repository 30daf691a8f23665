"""Reads a .ptl file into a verified program and a module. It runs none of the file's bytecode."""

from dataclasses import dataclass

from rushlight.errors import FileError
from rushlight.format.container import Malformed
from rushlight.format.program import EXTRA_FILES, ProgramFile
from rushlight.format.reader import Source
from rushlight.format.verifier import verify_code
from rushlight.mobile.archive import Archive, label_of, open_archive, stem_of
from rushlight.mobile.functions import Parameter, ScriptFunction, convert, operator_names
from rushlight.mobile.objects import ScriptObject
from rushlight.mobile.ops import find
from rushlight.mobile.ops.prepacked import Prepacked
from rushlight.mobile.values import Values

BYTECODE_VERSIONS = range(4, 9)


@dataclass(frozen=True)
class ScriptMethod:
    function: int
    parameters: tuple[Parameter, ...]
    """Without `self`."""


@dataclass(frozen=True)
class MobileFile:
    program: ProgramFile
    """As written: not yet upgraded. It has no `methods`, whose shapes would have to be known."""
    bytecode_version: int
    module: ScriptObject
    methods: dict[str, ScriptMethod]
    restorers: list[tuple[int, ScriptObject, object]]
    """A __setstate__ function, its object and the state, for each object that is still empty."""
    layers: list[Prepacked]


def read_mobile_file(source: Source) -> MobileFile:
    with open_archive(source) as archive:
        try:
            file = _read(archive, label_of(source), stem_of(source) or archive.folder)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Malformed("its bytecode is not laid out as PyTorch writes it") from error
    verify_code(file.program)
    return file


def _read(archive: Archive, label: str, name: str) -> MobileFile:
    values = Values(archive)
    version, *records = values.read("bytecode")
    if type(version) is not int or version not in BYTECODE_VERSIONS:
        first, last = BYTECODE_VERSIONS[0], BYTECODE_VERSIONS[-1]
        raise FileError(
            f"{label} has bytecode version {version if type(version) is int else '3 or earlier'}, "
            f"and this release reads {first} to {last}. Save it again with PyTorch 1.8 or later: "
            'torch.jit.load(path)._save_for_lite_interpreter("model.ptl").'
        )
    module = values.read("data")
    if not isinstance(module, ScriptObject):
        raise Malformed("its data is not a module")
    used = {operator for record in records for operator in operator_names(record)}
    if missing := sorted(operator for operator in used if find(operator) is None):
        raise FileError(
            f"{label} uses operators that this release lacks: {', '.join(missing)}. Upgrade "
            "Rushlight, or give the original nn.Module to rushlight.compile."
        )
    functions = list(map(convert, records))
    program = ProgramFile(
        name if name.isprintable() and name else "model",
        "1",
        (),
        tuple(each.function for each in functions),
        assets={EXTRA_FILES + n: archive.read(f"extra/{n}") for n in archive.names_in("extra")},
        aten_operator_version=_operator_version(archive),
    )
    restorers = _fill_objects(values.states, functions)
    return MobileFile(
        program, version, module, _methods(module, functions), restorers, values.layers
    )


def _operator_version(archive: Archive) -> int:
    text = archive.read(".data/version" if ".data/version" in archive else "version")
    if not text.strip().isdigit() or len(text) > 20:
        raise Malformed("its operator version is not a number")
    return int(text)


def _methods(module: ScriptObject, functions: list[ScriptFunction]) -> dict[str, ScriptMethod]:
    methods = {}
    for index, each in enumerate(functions):
        owner, _, name = each.function.name.rpartition(".")
        if owner == module.class_name and not name.startswith("__") and each.parameters:
            methods[name] = ScriptMethod(index, each.parameters[1:])
    if not methods:
        raise Malformed("its module has no methods")
    return methods


def _fill_objects(
    states: list[tuple[ScriptObject, object]], functions: list[ScriptFunction]
) -> list[tuple[int, ScriptObject, object]]:
    indices = {
        each.function.name: i for i, each in enumerate(functions) if len(each.parameters) == 2
    }
    restorers = []
    for made, state in states:
        if (index := indices.get(f"{made.class_name}.__setstate__")) is not None:
            restorers.append((index, made, state))
        elif isinstance(state, dict):
            made.names, made.slots = tuple(map(str, state)), list(state.values())
        else:
            raise Malformed(
                f"an object of {made.class_name} has neither attributes nor __setstate__"
            )
    return restorers
