"""What a .ptl file holds, as data that is ready for JSON."""

from typing import Any

from rushlight.format.bytecode import operator_names
from rushlight.format.reader import Source
from rushlight.format.upgraders import upgrade
from rushlight.mobile.reader import read_mobile_file


def describe_mobile_file(source: Source) -> dict[str, Any]:
    file = read_mobile_file(source)
    program, functions = file.program, file.program.functions
    upgraders = upgrade(program).functions[len(functions) :]
    return {
        "name": program.name,
        "bytecode_version": file.bytecode_version,
        "operator_versions": {"aten": program.aten_operator_version},
        "upgraders": list(dict.fromkeys(function.name for function in upgraders)),
        "prepacked_layers": len(file.layers),
        "sizes": {"assets": sum(map(len, program.assets.values()))},
        "assets": {name: len(data) for name, data in program.assets.items()},
        "methods": {
            name: {
                "arguments": {each.name: str(each.type) for each in method.parameters},
                "operators": sorted(operator_names(functions[method.function])),
            }
            for name, method in file.methods.items()
        },
    }
