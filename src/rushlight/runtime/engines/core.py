"""The engine of a file that the core runs whole, as it does on a device."""

import copy
from functools import partial

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.format.mapping import reading
from rushlight.format.program import ProgramFile, TreeKind
from rushlight.reference.cancellation import of_this_call
from rushlight.reference.interpreter import REFERENCE, Calls
from rushlight.runtime.arguments import Named, Positional
from rushlight.runtime.binding.calls import MethodPorts
from rushlight.runtime.binding.models import Clones, CoreModel, Counters
from rushlight.runtime.budget import Budget
from rushlight.runtime.c_tensors import view_at
from rushlight.runtime.custom_ops import custom_ops_of, require_custom_ops
from rushlight.runtime.engines.base import Engine
from rushlight.runtime.engines.shortcut import prepare_shortcut
from rushlight.runtime.library import ffi, open_core
from rushlight.runtime.locks import ForkSafeLock
from rushlight.runtime.results import arrange_ports, is_port

_MOST_UNMETERED_BYTES = 1 << 20
"""Of the outputs of a call by the shortcut, which no budget counts."""


class _Method(MethodPorts):
    def __init__(
        self, model: CoreModel, program: ProgramFile, number: int, bound: set[int]
    ) -> None:
        method = program.methods[number]
        super().__init__(model, number, method)
        self._custom_ops = custom_ops_of(program, method.function, bound.__contains__)
        outputs = method.signature.outputs
        self._numbers = [
            port
            for port, leaf in enumerate(filter(is_port, method.result.leaves()))
            if leaf.kind != TreeKind.TENSOR or outputs[leaf.index].is_scalar
        ]
        is_mutating = any(spec.is_mutated for spec in method.signature.inputs)
        self.is_plain = not (self._custom_ops or self._numbers or is_mutating)
        self._is_on_device = method.requires_transfers
        self.is_plain &= not self._is_on_device
        self.is_plain &= self.binder.is_flat and any(map(is_port, method.result.leaves()))
        self.has_shortcut = False

    def run(self, model: CoreModel, args: Positional, kwargs: Named, engine: Engine) -> object:
        inputs, sizes, mutated = self.binder.bind(args, kwargs)
        call = self.prepare(model, sizes)
        if self._custom_ops:
            require_custom_ops(self._custom_ops)
        model.cancellation = of_this_call.get()
        run = call.run_on_device if self._is_on_device else call.run
        outputs = reading(engine.program.mapping, run, model, inputs)
        for target in mutated:
            target.write_back()
        is_metered = engine.budget and call.output_bytes > _MOST_UNMETERED_BYTES
        if self.has_shortcut and not (is_metered or call.late):
            model.usual = call.on_arrays
        ports: list[object] = [*outputs]
        for port in self._numbers:
            ports[port] = outputs[port].item()
        return arrange_ports(self.method.result, iter(ports))


class CoreEngine(Engine):
    def __init__(self, program: ProgramFile, model: CoreModel, budget: Budget | None) -> None:
        self.program, self.budget = program, budget
        regions = (n for n, function in enumerate(program.functions) if function.handle)
        tiers = {n: tier for n in regions if (tier := model.tier_of(n)[0]) != REFERENCE}
        self.backends = set(tiers.values())
        self._methods = {
            method.name: _Method(model, program, number, set(tiers))
            for number, method in enumerate(program.methods)
        }
        self.methods = tuple(self._methods)
        self._adopt(model)

    def _adopt(self, model: CoreModel) -> None:
        """With state, the model serves every call in turn. Otherwise its clones do."""
        self._model, self._lock, self.counters = model, ForkSafeLock(), Counters()
        self.description = model
        if self.program.states:
            model.count_in(self.counters)
            if self.budget:
                self.budget.add_keeper(self)
            return
        self._clones = Clones(model, self.budget, self.counters)
        if (default := self._methods.get(self.default_method)) and default.is_plain:
            default.has_shortcut = True
            self.shortcut = shortcut = prepare_shortcut(self._clones, default.method.result)
            if self.program.mapping:
                self.shortcut = partial(reading, self.program.mapping, shortcut)

    def run(self, name: str, args: Positional, kwargs: Named, calls: Calls) -> object:
        if self.program.states:
            with self._lock:
                of_this_call.get().check()  # it may have waited its turn
                self.revision += 1
                return self._methods[name].run(self._model, args, kwargs, self)
        model = self._clones.take()
        try:
            return self._methods[name].run(model, args, kwargs, self)
        finally:
            self._clones.idle.append(model)

    def reset(self) -> None:
        with self._lock:
            self.revision += 1
            reading(self.program.mapping, self._reset_state)

    def _reset_state(self) -> None:
        if self.program.states:  # or another thread may be cloning the model
            self._model.check(open_core().rushlight_reset(self._model.pointer))

    def clone(self) -> "CoreEngine":
        twin = copy.copy(self)
        with self._lock:
            clone = partial(reading, self.program.mapping, self._model.clone)
            twin._adopt(clone() if self.program.states else self._model)
        return twin

    def drop_idle_memory(self) -> None:
        self._lock.if_free(self._model.drop_idle_memory)

    def read_state(self) -> dict[str, Array]:
        program = self.program
        with self._lock:
            pairs = enumerate(zip(program.states, self._state(), strict=True))
            return {spec.name: np.array(x) for n, (spec, x) in pairs if n != program.write_flag}

    def changed_state(self) -> list[Array] | None:
        with self._lock:
            return list(map(np.array, self._state())) if self.revision else None

    def adopt_state(self, arrays: list[Array]) -> None:
        self.revision += 1
        for own, array in zip(self._state(), arrays, strict=True):
            own[...] = array

    def _state(self) -> list[Array]:
        """Views of it, which hold until the next call."""
        data, arrays = ffi.new("void **"), []
        for number, spec in enumerate(self.program.states):
            fetch = partial(open_core().rl_state_of, self._model.pointer, number, data)
            self._model.check(reading(self.program.mapping, fetch))
            arrays.append(view_at(data[0], spec.shape, spec.dtype))
        return arrays
