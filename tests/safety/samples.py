"""Sound steps of every kind, at random sizes, each with no more memory than it needs."""

import math

import numpy as np

from rushlight.format.dtypes import BOOL, CODE_OF_DTYPE, FLOAT16, FLOAT32, FLOAT64, INT64, UINT8
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.packing import BLOCK
from rushlight.format.routines import ABSENT, COMBINERS, OPCODES, OPERATIONS, REAL
from rushlight.format.steps import OVER_READ_BYTES, STEP_OPERATORS
from tests.runtime.assembly import function, tensor
from tests.safety.assembly import Routine, Steps

FORMS = [(name, form) for name, forms in OPERATIONS.items() for form in forms]
_SIZES = (1, 1, 2, 3, 4, 5, 6, 7, 8, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 100)


class Sample(Steps):
    """`short` is the number of one of its `needs`, which then gets an element too few."""

    def __init__(self, kind, random, short=None):
        super().__init__()
        self.random, self.needs, self._short = random, 0, short
        self._numbers = np.random.default_rng(random.getrandbits(32))
        getattr(self, f"_{kind}")()

    def size(self, most=100):
        return self.random.choice([size for size in _SIZES if size <= most])

    def _needed(self, count):
        self.needs += 1
        return count - (self.needs - 1 == self._short)

    def data(self, count, dtype=FLOAT32, density=1.0):
        count = self._needed(count)
        values = self._numbers.integers(-4, 5, count) * (self._numbers.random(count) < density)
        return self.weight(values.astype(dtype))

    def room(self, count, dtype=FLOAT32):
        return self.allocate(self._needed(count) * dtype.itemsize)

    def _epilogue(self, batches, rows, columns):
        """Plain or not, with or without a bias, a residual and a clamp."""
        routine, chance = Routine(), self.random.random
        target, bias, residual = (routine.place(n, 0, n % 2 == 0 and columns) for n in range(3))
        area = routine.constant(rows * columns)
        start = routine.add("mul", INT64, area, routine.add("outer", INT64, 0))
        buffers = [self.room(batches * rows * columns), self.data(columns)]
        buffers.append(self.data(rows * columns))
        value = routine.add("sum", FLOAT32)
        for place in (bias, residual):
            addend = routine.add("load", FLOAT32, *place)
            value = routine.add("add", FLOAT32, value, addend) if chance() < 0.7 else value
        value = routine.add("max", FLOAT32, routine.constant(0, FLOAT32), value)
        if self._short is not None or chance() < 0.4:  # a plain one skips loads that go unused
            value = routine.add("tanh", FLOAT32, value)
        return {"routine": routine.store((0, start, *target[2:]), value), "buffers": buffers}

    def _windows(self, channels, shapes):
        """The axes of dense images, the rows that they give, their taps and their elements."""
        axes, step = [], channels
        for taps, stride, dilation, count in reversed(shapes):
            padding = self.random.randrange(taps // 2 + 1)
            size = max((count - 1) * stride + (taps - 1) * dilation + 1 - 2 * padding, 1)
            axes, step = [count, size, step, taps, stride, dilation, padding, *axes], step * size
        return tuple(axes), math.prod(axes[::7]), math.prod(axes[3::7]), step

    def _any_window(self):
        choose = self.random.choice
        return choose([1, 2, 3, 5]), choose([1, 1, 2]), choose([1, 1, 2]), self.size(8)

    def _operands(self, windows, depth, columns, batches=1, word=1, dtype=FLOAT32, density=1.0):
        axes, rows, taps, count = self._windows(depth * word, windows)
        weights = _in_panels(columns) * taps * depth
        return {
            **self._epilogue(batches, rows, columns),
            "left": self.data(1 + batches * count, FLOAT32 if word == 1 else np.uint8, density),
            "right": self.data(1 + batches * weights, dtype),
            "left_start": 1,
            "right_start": 1,
            "depth": depth,
            "columns": columns,
            "batches": (batches, count, weights),
            "axes": axes,
        }

    def _floats(self, *sizes, density=1.0):
        dtype = self.random.choice([FLOAT32, FLOAT16])
        operands = self._operands(*sizes, dtype=dtype, density=density)
        self.call("product", **operands, dtype=CODE_OF_DTYPE[dtype], may_skip_zeros=density < 1)

    def _product(self):
        depth = self.random.choice([self.size(), self.size(), 1030])
        self._floats([(1, 1, 1, self.size())], depth, self.size(), self.size(3))

    def _half_product(self):
        windows = [self._any_window() for _ in range(self.size(3))]
        operands = self._operands(windows, self.size(140), self.size(), self.size(2), dtype=FLOAT16)
        self.call("half_product", **operands, may_skip_zeros=0)

    def _convolution(self):
        windows = [self._any_window() for _ in range(self.size(3))]
        self._floats(windows, self.size(17), self.size(), self.size(2))

    def _winograd(self):
        pick = self.random.randint
        windows = [(1, 1, 1, self.size(2)), (3, 1, 1, pick(11, 16)), (3, 1, 1, pick(11, 16))]
        self._floats(windows, pick(48, 70), pick(48, 70))

    def _sparse(self):
        pick = self.random.randint
        self._floats(
            [(pick(1, 2), 1, 1, pick(100, 260))], pick(32, 70), pick(100, 128), density=0.1
        )

    def _byte_product(self, operator="byte_product", tables=1):
        windows, columns, batches = [self._any_window(), self._any_window()], self.size(), 2
        operands = self._operands(windows, self.size(17), columns, batches, 4, np.dtype("int32"))
        totals = self.data(tables * (batches * columns + PANEL_WIDTH), np.int32)
        self.call(operator, **operands, totals=totals, zero_point=3)

    def _byte_winograd(self):
        pick = self.random.randint
        windows = [(1, 1, 1, self.size(2)), (3, 1, 1, pick(14, 20)), (3, 1, 1, pick(14, 20))]
        columns = pick(48, 70)
        operands = self._operands(windows, pick(16, 22), columns, 1, 4, np.dtype("int32"))
        totals = self.data(columns + PANEL_WIDTH, np.int32)
        self.call("byte_product", **operands, totals=totals, zero_point=3)

    def _whole_byte_product(self):
        self._byte_product("whole_byte_product", tables=2)

    def _bounded_product(self):
        rows, blocks, columns = self.size(17), self.size(33), self.size()
        self.call(
            "bounded_product",
            **self._epilogue(1, rows, columns),
            left=self.data(1 + rows * blocks * BLOCK),
            right=self.data(2 + _in_panels(columns) * blocks * 8, np.int32),
            rows=rows,
            blocks=blocks,
            columns=columns,
            left_start=1,
            right_start=2,
        )

    def _block_product(self):
        rows, blocks, columns = self.size(17), self.size(33), self.size()
        bits, groups = self.random.choice([4, 8]), _in_panels(columns) * blocks
        left, right = self.data(1 + rows * blocks * BLOCK), self.data(2 + groups * bits, np.int32)
        self.call(
            "block_product",
            **self._epilogue(1, rows, columns),
            left=left,
            right=right,
            rows=rows,
            blocks=blocks,
            columns=columns,
            scales=self.data(3 + groups, FLOAT16) if bits == 4 else right,
            bits=bits,
            left_start=1,
            right_start=2,
            scales_start=3,
        )

    def _depthwise(self):
        choose, channels = self.random.choice, self.size()
        across = choose([3, 5, 7]), choose([1, 2]), 1, self.size(17)
        between = [self._any_window() for _ in range(choose([0, 1, 1, 2]))]
        units = [(1, 1, 1, 1)] * (not between)
        windows = [(1, 1, 1, self.size(2)), *units, *between, across]
        axes, rows, taps, count = self._windows(channels, windows)
        dtype = choose([FLOAT32, FLOAT16])
        self.call(
            "depthwise",
            **self._epilogue(1, rows, channels),
            source=self.data(1 + count),
            weights=self.data(_in_panels(channels) * taps, dtype),
            start=1,
            channels=channels,
            dtype=CODE_OF_DTYPE[dtype],
            axes=axes,
        )

    def _plain(self, rows, columns, gives_bytes=False):
        """An epilogue that the core does not interpret."""
        routine, dtype = Routine(), UINT8 if gives_bytes else FLOAT32
        target, bias = routine.place(0, 0, columns), routine.place(1)
        grid = [routine.constant(x, FLOAT32) for x in (0.5, 3)]
        value = routine.add("sum", FLOAT32)
        value = routine.add("add", FLOAT32, value, routine.add("load", FLOAT32, *bias))
        value = routine.add("silu", FLOAT32, value) if self.random.random() < 0.5 else value
        value = routine.add("encode", UINT8, value, *grid) if gives_bytes else value
        buffers = [self.room(rows * columns, dtype), self.data(columns)]
        return {"routine": routine.store(target, value, dtype), "buffers": buffers}

    def _band(self):
        """Its images are just large enough for the core to take it up."""
        pick, in_bytes = self.random.randint, self.random.random() < 0.5
        channels, word = 4 * pick(15, 18), 4 if in_bytes else 1
        lines = [(pick(2, 5), pick(1, 2), 1, pick(36, 40)) for _ in range(2)]
        axes, rows, taps, count = self._windows(channels, [(1, 1, 1, 1), *lines])

        def product(left, rows, depth, columns):
            own = {"left": left, "left_start": 0, "right_start": 0, "batches": ()}
            own |= {"depth": depth, "columns": columns, **self._plain(rows, columns)}
            own["axes"] = rows, rows, depth * word, 1, 1, 1, 0
            own["right"] = self.data(_in_panels(columns) * depth, np.int32 if in_bytes else FLOAT32)
            if in_bytes:
                totals = self.data(columns + PANEL_WIDTH, np.int32)
                return "byte_product", own | {"totals": totals, "zero_point": 3}
            return "product", own | {"dtype": CODE_OF_DTYPE[FLOAT32], "may_skip_zeros": 0}

        expand = product(self.room(count // channels * 2), count // channels, 2, channels)
        own = self._plain(rows, channels, in_bytes) | {"start": 0, "axes": axes}
        own |= {"source": expand[1]["buffers"][0], "channels": channels}
        own |= {"weights": self.data(_in_panels(channels) * taps), "dtype": CODE_OF_DTYPE[FLOAT32]}
        project = product(own["buffers"][0], rows, channels // word, self.size(33))
        self.call("band", steps=3)
        for name, arguments in expand, ("depthwise", own), project:
            self.call(name, **arguments)

    def _attend(self):
        queries, depth, features = (self.size() for _ in range(3))
        keys, routine, buffers = self.random.choice([self.size(), 270]), None, ()
        if self.random.random() < 0.5:
            routine, buffers = Routine(), [self.data(queries * keys)]
            mask = routine.add("load", FLOAT32, *routine.place(0, 0, 1, keys))
            routine.add("add", FLOAT32, routine.add("sum", FLOAT32), mask)
        counts = queries * depth, keys * depth, keys * features, queries * features
        dtype = self.random.choice([FLOAT32, FLOAT16, np.dtype("int8")])
        stored = self.random.choice([1, 2])  # the two batches may share their keys
        query = self.data(2 * counts[0])
        key, value = (self.data(stored * n, dtype) for n in counts[1:3])
        scales = [self.data(stored * keys) if dtype.kind == "i" else query for _ in range(2)]
        self.call(
            "attend",
            query=query,
            key=key,
            value=value,
            key_scales=scales[0],
            value_scales=scales[1],
            dtype=CODE_OF_DTYPE[dtype],
            routine=routine,
            buffers=buffers,
            result=self.room(2 * counts[3]),
            starts=(0,) * 4,
            steps=(depth, depth, features, features),
            queries=queries,
            keys=keys,
            depth=depth,
            features=features,
            batches=(2, counts[0], *(n * (stored - 1) for n in counts[1:3]), counts[3]),
            lead=self.random.choice([0, 3, keys]) if self._short is None else keys,
            gives_nan=0,
            scale=0.5,
        )

    def _sort(self):
        rows, length = (
            self.size(5),
            self.size() * self.random.choice([1, 7]),
        )  # long ones are sampled
        kept = self.random.randint(1, length)
        dtype = self.random.choice([FLOAT32, FLOAT64, INT64])
        skipped = self._numbers.integers(0, length - kept + 1, self._needed(rows))
        self.call(
            "sort",
            values=self.data(rows * length, dtype),
            skipped=self.weight(skipped),
            positions=self.room(rows * kept, INT64),
            rows=rows,
            length=length,
            kept=kept,
            dtype=CODE_OF_DTYPE[dtype],
            is_descending=self.random.randrange(2),
        )

    def _ranking(self):
        """Of keys at every scale, in clusters, so that piles must be split again and again."""
        length, dtype = self.random.randint(300, 1000), self.random.choice([FLOAT64, INT64])
        keys = 1 << self._numbers.integers(0, 62, self.size(17))
        keys = self._numbers.choice(keys, length) + self._numbers.integers(0, 200, length)
        kept = self.random.choice([length, length // 2, 40])
        self.call(
            "sort",
            values=self.weight(keys.view(dtype)),
            skipped=self.allocate(INT64.itemsize),
            positions=self.room(kept, INT64),
            rows=1,
            length=length,
            kept=kept,
            dtype=CODE_OF_DTYPE[dtype],
            is_descending=self.random.randrange(2),
        )

    def _running_extreme(self):
        rows, length = self.size(5), self.size()
        dtype = self.random.choice([FLOAT32, FLOAT64, INT64])
        self.call(
            "running_extreme",
            values=self.data(rows * length, dtype),
            extremes=self.room(rows * length, dtype),
            positions=self.room(rows * length, INT64),
            rows=rows,
            length=length,
            dtype=CODE_OF_DTYPE[dtype],
            is_least=self.random.randrange(2),
        )

    def _fourier(self):
        outer, inner, length = self.size(17), self.size(17), self.random.randint(1, 300)
        if self.random.random() < 0.3:  # long enough for a grid
            outer, inner, length = self.size(2), self.size(2), self.random.randint(500, 5000)
        rows = outer * inner
        is_real, is_inverse = self.random.randrange(2), self.random.randrange(2)
        dtype, signal = self.random.choice([FLOAT32, FLOAT64]), length * (2 - is_real)
        counts = [signal, 2 * (length // 2 + 1) if is_real else signal][:: 1 - 2 * is_inverse]
        self.call(
            "fourier",
            source=self.data(rows * counts[0], dtype),
            target=self.room(rows * counts[1], dtype),
            outer=outer,
            inner=inner,
            length=length,
            dtype=CODE_OF_DTYPE[dtype],
            is_real=is_real,
            is_inverse=is_inverse,
        )

    def _call_object(self):
        count = self.size()
        self.add_object([count])
        buffers = [self.room(count + OVER_READ_BYTES // 4) for _ in range(2)]
        self.call("call_object", number=0, buffers=buffers, message="{0}")

    def _nest(self):
        """A gather, and then a scatter, of any type."""
        rows, columns, dtype = self.size(), self.size(), self.random.choice(REAL)
        routine, count = Routine(), rows * columns
        place = routine.place(0, 0, columns)
        offsets = routine.add("load", INT64, *place)
        value = routine.add("load", dtype, 1, offsets, ABSENT, ABSENT, ABSENT)
        routine.store((2, offsets, ABSENT, ABSENT, ABSENT), value, dtype)
        order = self.weight(self._numbers.permutation(count))
        self.nest(routine, [order, self.data(count, dtype), self.room(count, dtype)], rows, columns)

    def _padding(self):
        """Short rows from anywhere, of which some are masked and lie before the buffer."""
        rows, columns, routine = 33, self.random.choice([4, 7, 20]), Routine()
        offsets = routine.add("load", INT64, *routine.place(0, 0, 1, 0))
        inside = routine.add("le", BOOL, routine.constant(0), offsets)
        value = routine.add("load", FLOAT32, 1, offsets, ABSENT, routine.constant(1), inside)
        starts = self.weight(self._numbers.integers(-2, rows, rows) * columns)
        buffers = [starts, self.data(rows * columns), self.room(rows * columns)]
        self.nest(routine.store(routine.place(2, 0, columns), value), buffers, rows, columns)

    def _strides(self):
        """From rows or columns that lie in any way, forwards or back, to others."""
        rows, columns, routine = self.size(), self.size(), Routine()
        dtype, places, counts = self.random.choice([FLOAT32, FLOAT32, INT64, BOOL]), [], []
        for buffer in range(2):
            gap, sign = self.random.choice([0, 0, 1, 9]), self.random.choice([1, 1, 1, -1])
            down, across = self.random.choice(
                [(columns + gap, 1), (columns + gap, 1), (1, rows + gap), (2 * columns, 2)]
            )
            places.append(
                routine.place(buffer, (sign < 0) * (rows - 1) * down, sign * down, across)
            )
            counts.append((rows - 1) * down + (columns - 1) * across + 1)
        value = routine.add("load", dtype, *places[0])
        if self.random.random() < 0.7:
            value = routine.add("or" if dtype == BOOL else "add", dtype, value, value)
        buffers = [self.data(counts[0], dtype), self.room(counts[1], dtype)]
        self.nest(routine.store(places[1], value, dtype), buffers, rows, columns)

    def _check(self):
        rows, columns, routine = self.size(), self.size(), Routine()
        value = routine.add("load", INT64, *routine.place(0, 0, columns))
        routine.add(
            "require", BOOL, routine.add("lt", BOOL, value, routine.constant(5)), value, value
        )
        buffers, extents = [self.data(rows * columns, INT64)], (rows, columns)
        self.call("check", routine=routine, buffers=buffers, extents=extents, message="{0} {1}")

    def _evaluate(self):
        """In a loop, with a branch, a call and a list."""
        routine, count = Routine(), self.size(5)
        offset = routine.add("size", INT64, 0)
        routine.add("load", INT64, 0, offset, ABSENT, ABSENT, ABSENT)
        self.callees.append(function(2, 1, ("OP", "aten::add.int", 2, 1)))
        numbers, trip = self.data(count, INT64), self.call("draw_seed")
        self.code += [("LOADC", 0), ("LOADC", count), ("LOADC", 1), None, ("STORE", trip.number)]
        top = len(self.code) - 2
        self.push(self.call("evaluate", routine=routine, buffers=[numbers], sizes=[trip]))
        self.code += [("JF", 5), ("LOADC", (1, 2)), ("LIST_UNPACK", 2), ("CALL", 2), "DROP"]
        self.code += [("LOADC", 1), ("JMP", top - len(self.code) - 1)]
        self.code[top] = "LOOP", len(self.code) - top, 2

    def _allocate(self):
        """An output whose size is discovered."""
        Steps.__init__(self, outputs=[tensor("y", "found")], discovered=["found"])
        count = self.size()
        self.push(self.room(count))
        self.push(count)

    def _draw_seed(self):
        self.call("draw_seed")

    def _routine(self):
        """Any that has the right types. It may well reach outside its buffers."""
        maker = _RoutineMaker(self.random)
        rows, columns = self.size(), self.random.choice([self.size(), self.size(), 2064])
        rows = min(rows, 8000 // columns)
        count = self.random.choice([8192, rows * columns + 48])
        buffers = [self.allocate(8 * count), self.data(count, INT64), self.data(2 * count)]
        if self.random.random() < 0.7:
            self.nest(maker.make(columns), buffers, 2, rows, columns)
            return
        operands = self._operands([(1, 1, 1, rows)], 3, columns)
        operands |= {"routine": maker.make(columns, has_sum=True), "buffers": buffers}
        self.call("product", **operands, dtype=CODE_OF_DTYPE[FLOAT32], may_skip_zeros=0)


KINDS = (*STEP_OPERATORS, "convolution", "winograd", "byte_winograd", "sparse", "strides")


def _in_panels(columns):
    return columns + -columns % PANEL_WIDTH


class _RoutineMaker(Routine):
    def __init__(self, random):
        super().__init__()
        self._random, self._values = random, []
        """The position and dtype of each that is in scope."""

    def make(self, columns, has_sum=False):
        self._steps = [ABSENT, *map(self.constant, (0, 1, 1, 1, 2, columns, columns))]
        self._bounds = [*map(self.constant, (0, 1, 3, 16, 40))]
        self._values = [(self.add(x, INT64, 0), INT64) for x in ("outer", "row", "column")]
        self._values += [(self.add("sum", FLOAT32), FLOAT32)] if has_sum else []
        self._by_rows = self._values[:2]
        self._grow(depth=0)
        value, dtype = self._values[-1]
        if self._random.random() < 0.2 and (combine := self._combiner(dtype)):
            value = self.add("scan", dtype, self.constant(0, dtype), value, combine)
        combine = self._random.random() < 0.2 and self._combiner(dtype)
        return self.store(self._place(0), value, dtype, combine or ABSENT)

    def _combiner(self, dtype):
        names = [name for name, dtypes in COMBINERS.items() if dtype in dtypes]
        return names and OPCODES[self._random.choice(names)]

    def _value(self, dtype):
        known = [at for at, own in self._values if own == dtype]
        if known and self._random.random() < 0.8:
            return self._random.choice(known[-4:])
        if self._random.random() < 0.3:
            return self.constant(self._random.randrange(3), dtype)
        return self.add("load", dtype, *self._place(self._random.randrange(3)))

    def _place(self, buffer):
        choose, chance = self._random.choice, self._random.random
        offset = self._value(INT64) if chance() < 0.15 else choose(self._bounds)
        mask = self._value(BOOL) if chance() < 0.2 else ABSENT
        return buffer, offset, choose(self._steps), choose(self._steps[:7]), mask

    def _grow(self, depth):
        for _ in range(self._random.randint(1, 5)):
            if depth < 3 and self._random.random() < 0.2:
                self._reduce(depth)
                continue
            name, form = self._random.choice(FORMS)
            if self._random.random() < 0.5:
                name, form = "add", self._random.choice(OPERATIONS["add"])
            operands = [*map(self._value, form.operands)]
            self._values.append((self.add(name, form.result, *operands), form.result))

    def _reduce(self, depth):
        choose, outside = self._random.choice, self._values
        dtype, is_along = choose([FLOAT32, FLOAT32, INT64, FLOAT64, BOOL]), choose([0, 1])
        initial, stop = self.constant(0, dtype), choose([*self._bounds, self._by_rows[1][0]])
        loop = self.add("loop", INT64, self._bounds[0], stop, choose(self._bounds), is_along)
        self._values = [*(self._by_rows if is_along else outside), (loop, INT64)]
        self._grow(depth + 1)
        total = self.add("reduce", dtype, loop, initial, self._value(dtype), self._combiner(dtype))
        self._values = [*outside, (total, dtype)]
