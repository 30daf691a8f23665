"""Migrates a .ptl file: our interpreter runs its upgraded bytecode on torch.export's tensors."""

import warnings
from dataclasses import replace
from pathlib import Path

from rushlight.compiler.axes import AxisSettings
from rushlight.compiler.capture import Example
from rushlight.compiler.frontend.exported.entry import Call, Entry
from rushlight.compiler.frontend.exported.named_axes import shape_inputs
from rushlight.compiler.frontend.exporting.exporter import export
from rushlight.compiler.frontend.migration.module import as_module, to_tensors
from rushlight.errors import CompileError, CompileWarning, ExecutionError, InputError
from rushlight.mobile.arguments import Arguments, by_parameter
from rushlight.mobile.engine import ScriptEngine
from rushlight.mobile.reader import read_mobile_file
from rushlight.reference.interpreter import Calls


class MobileSource:
    def __init__(self, path: Path) -> None:
        self._file = file = read_mobile_file(path)
        self._engine = ScriptEngine(file)
        self._method = "forward" if "forward" in file.methods else next(iter(file.methods))
        self.name, self.assets = file.program.name, file.program.assets
        if others := [name for name in file.methods if name != self._method and name[0] != "_"]:
            warnings.warn(
                f"Only {self._method} is migrated. These stay in {path.name}: {', '.join(others)}.",
                CompileWarning,
                stacklevel=6,
            )

    def export(self, call: Call, dynamic_shapes: object) -> Entry:
        inputs = self._named_inputs(call)
        if isinstance(dynamic_shapes, AxisSettings):
            inputs, dynamic_shapes = shape_inputs(inputs, {}, dynamic_shapes)
        self._interpret(inputs)
        module = as_module(self._file, self._engine, self._method, list(inputs))
        return replace(export(module, Call((), inputs), dynamic_shapes), name=self._method)

    def held_to_interpreter(self, example: Example) -> Example:
        """The self-check compares with what the file itself gives."""
        used = {row.name for function in self._file.program.functions for row in function.operators}
        # A value on the edge of two quantisation steps may fall on either side.
        if any("quantized" in name for name in used):
            example = replace(example, precisions=dict.fromkeys(example.precisions, "float16"))
        return replace(example, result=self._interpret(example.arguments))

    def _named_inputs(self, call: Call) -> dict[str, object]:
        """Those that were given, converted to their declared types."""
        parameters = self._file.methods[self._method].parameters
        try:
            given = by_parameter(self._method, parameters, call.args, call.kwargs)
            values = to_tensors(Arguments(parameters, given).values)
        except InputError as error:
            raise CompileError(f"{error} Give example inputs, or their shapes.") from None
        return {
            parameter.name: value
            for position, (parameter, value) in enumerate(zip(parameters, values, strict=True))
            if position < len(call.args) or parameter.name in call.kwargs
        }

    def _interpret(self, inputs: dict[str, object]) -> object:
        try:
            return self._engine.clone().run(
                self._method, (), Call((), inputs).copy().kwargs, Calls()
            )
        except ExecutionError as error:
            raise CompileError(f"The model fails on its example inputs: {error}") from error
