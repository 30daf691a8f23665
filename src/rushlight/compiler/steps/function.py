"""Legal steps as a function for the stack machine."""

from collections.abc import Callable, Sequence

from rushlight.compiler.bytecode import NO_LIMIT, Assembly
from rushlight.compiler.ir.graph import Constant, Region
from rushlight.compiler.ir.symbolic import Dim, Expr, Symbol, as_symbol, maximum, to_size
from rushlight.compiler.loops import steps
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.indices import extent_of
from rushlight.compiler.loops.memory import Arena
from rushlight.compiler.loops.renaming import once_for_copies
from rushlight.compiler.loops.scalars import Scalar, as_dim
from rushlight.compiler.loops.steps import LoweredRegion, Step, walk_steps
from rushlight.compiler.steps.bands import Band
from rushlight.compiler.steps.nests import Arranged, with_lanes
from rushlight.compiler.steps.routines import Routine, RoutineWriter
from rushlight.compiler.steps.templates import Argument, Launch, ProductLaunch
from rushlight.format.dtypes import CODE_OF_DTYPE, INT64
from rushlight.format.opcodes import Opcode
from rushlight.format.program import Function, WeightRef
from rushlight.format.steps import STEP_OPERATORS, row_of


class StepFunction(Assembly):
    def __init__(
        self,
        region: Region,
        lowered: LoweredRegion,
        arena: Arena,
        weight_of: Callable[[Constant], int],
        objects: Sequence[Region],
    ) -> None:
        super().__init__()
        self._region, self._lowered, self._arena = region, lowered, arena
        self._weight_of, self._objects = weight_of, objects
        self._slots = {
            buffer: arena.slots[n].buffers[0] for buffer, n in arena.slot_numbers.items()
        }
        """Buffers that share memory share a register too."""
        self._given, self._depth = set(region.symbols), 0
        self._routine_of = once_for_copies(_routine_of)

    def write(self, name: str) -> Function:
        region, lowered = self._region, self._lowered
        filled = [buffer for buffer in lowered.outputs if buffer.home is Home.OUTPUT]
        placed = [buffer for buffer in lowered.outputs if buffer not in filled]
        arguments = [*lowered.inputs, *region.symbols, *filled]
        self.store(arguments)
        self._begin()
        self._steps(lowered.steps)
        results: list[Argument] = [*placed, *(symbol.dim for symbol in region.discovered)]
        for result in results:
            self._push(result)
        return self.finish(name, len(arguments), len(results))

    def _begin(self) -> None:
        """A symbol or a block that one branch finds must still have a value after the other."""
        finders = steps.Bind | steps.DrawSeed
        found = {x.symbol: 0 for x in walk_steps(self._lowered.steps) if isinstance(x, finders)}
        for late, first in (found | dict.fromkeys(self._arena.blocks)).items():
            if late not in self._given:
                self.push_constant(first)
                self.store([late])
        for slot in self._arena.slots:
            self._call("allocate", bytes=maximum(slot.nbytes, 0))
            self.store(slot.buffers[:1])

    def _steps(self, sequence: Sequence[Step]) -> None:
        for step in sequence:
            self.origin = step.label
            self._step(step)
        self.origin = ""

    def _step(self, step: Step) -> None:
        match step:
            case ProductLaunch():
                self._step(step.launch)
            case Band(parts):
                self.origin = ""
                self._call("band", steps=len(parts))
                self.origin = step.label
                for part in parts:
                    self._step(part)
            case Launch(operator, routine, arguments):
                self._call(operator, routine, **arguments)
            case Arranged(variables, _, independent):
                extents = _extents(variables)
                self._call("nest", self._routine_of(step), extents=extents, independent=independent)
            case steps.Check(variables, _, message):
                extents = _extents(with_lanes(variables))
                self._call("check", self._routine_of(step), extents=extents, message=message)
            case steps.Sort():
                self._sort(step)
            case steps.RunningExtreme():
                self._running_extreme(step)
            case steps.Fourier():
                self._transform(step)
            case steps.CallOut(region, tensors, message):
                buffers, sizes = [buffer for buffer, _ in tensors], [s.dim for s in region.symbols]
                number = self._objects.index(region)
                self.origin += f" (on {region.backend})"
                self._call(
                    "call_object", number=number, buffers=buffers, sizes=sizes, message=message
                )
            case steps.Allocate(buffer):
                if buffer in self._arena.blocks:
                    self._call("allocate", bytes=maximum(buffer.nbytes, 0))
                    self._assign(buffer)
            case steps.Bind(symbol, value):
                self._evaluate(value)
                self._assign(symbol)
            case steps.DrawSeed(symbol):
                self._call("draw_seed")
                self._assign(symbol)
            case steps.Choose():
                self._choose(step)
            case _:
                assert isinstance(step, steps.Repeat), step
                self._repeat(step)

    def _sort(self, step: steps.Sort) -> None:
        self._call(
            "sort",
            values=step.values,
            skipped=step.skipped,
            positions=step.positions,
            rows=step.rows,
            length=step.length,
            kept=step.kept,
            dtype=CODE_OF_DTYPE[step.values.dtype],
            is_descending=int(step.is_descending),
        )

    def _running_extreme(self, step: steps.RunningExtreme) -> None:
        self._call(
            "running_extreme",
            values=step.values,
            extremes=step.extremes,
            positions=step.positions,
            rows=step.rows,
            length=step.length,
            dtype=CODE_OF_DTYPE[step.values.dtype],
            is_least=int(step.is_least),
        )

    def _transform(self, step: steps.Fourier) -> None:
        self._call(
            "fourier",
            source=step.source,
            target=step.target,
            outer=step.outer,
            length=step.length,
            inner=step.inner,
            dtype=CODE_OF_DTYPE[step.source.dtype],
            is_real=int(step.is_real),
            is_inverse=int(step.is_inverse),
        )

    def _choose(self, step: steps.Choose) -> None:
        self._evaluate(step.condition)
        skip_then = self.add(Opcode.JF)
        self._nested(step.then)
        skip_otherwise = self.add(Opcode.JMP)
        self.land(skip_then)
        self._nested(step.otherwise)
        self.land(skip_otherwise)

    def _repeat(self, step: steps.Repeat) -> None:
        self._push(0)
        self._push(NO_LIMIT if step.limit is None else step.limit)
        self._evaluate(step.condition)
        top = self.add(Opcode.LOOP, n=2)
        self.store([step.trip])
        self._nested(step.body)
        self._evaluate(step.condition)
        self.add(Opcode.JMP, top - len(self.instructions))
        self.land(top)

    def _nested(self, body: Sequence[Step]) -> None:
        self._depth += 1
        self._steps(body)
        self._depth -= 1

    def _assign(self, late: Symbol | Buffer) -> None:
        self.add(Opcode.STORE, self.registers[late])

    def _evaluate(self, value: Scalar) -> None:
        if (size := as_dim(value := value.to(INT64))) is not None:
            self._push(size)
        else:
            origin, self.origin = self.origin, ""
            self._call("evaluate", RoutineWriter(with_lanes([])).giving(value))
            self.origin = origin

    def _call(self, name: str, routine: Routine | None = None, **arguments: Argument) -> None:
        if routine:
            arguments |= {
                "routine": routine.code,
                "buffers": routine.buffers,
                "sizes": routine.sizes,
            }
        for parameter in STEP_OPERATORS[name].arguments:
            self._push(arguments[parameter])
        self.operator(row_of(name))

    def _push(self, argument: Argument) -> None:
        if isinstance(argument, Buffer) and argument.home is Home.WEIGHT:
            self.push_constant(WeightRef(self._weight_of(self._lowered.weights[argument.position])))
        elif isinstance(argument, Buffer):
            self.add(Opcode.LOAD, self.registers[self._slots.get(argument, argument)])
        elif isinstance(argument, Expr):
            self._push_formula(argument)
        elif argument is None or isinstance(argument, int | float | str | bytes):
            self.push_constant(argument)
        elif len(numbers := tuple(x for x in argument if isinstance(x, int))) == len(argument):
            self.push_constant(numbers)
        else:
            for item in argument:
                self._push(item)
            self.add(Opcode.LIST_CONSTRUCT, n=len(argument))

    def _push_formula(self, size: Expr) -> None:
        """One that holds for the whole call is kept, if this place is sure to be reached."""
        if size not in self.registers:
            self.push_size(to_size(size))
            if self._depth or as_symbol(size) or not size.symbols <= self._given:
                return
            self.store([size])
        self.add(Opcode.LOAD, self.registers[size])


def _routine_of(step: Arranged | steps.Check) -> Routine:
    if isinstance(step, Arranged):
        return RoutineWriter(step.variables).storing(step.store, step.combine, step.scan)
    return RoutineWriter(with_lanes(step.variables)).requiring(step.holds, step.details)


def _extents(variables: Sequence[Symbol]) -> list[Dim]:
    return [*map(extent_of, variables)]
