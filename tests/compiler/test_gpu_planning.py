"""What is decided for any GPU, with no shader compiled and no device opened."""

import re
from functools import partial
from itertools import count, takewhile
from types import SimpleNamespace

import pytest

from rushlight.compiler.backends.vulkan.backend import write_shader
from rushlight.compiler.gpu.agreement import Agreement
from rushlight.compiler.gpu.kernels import Kernels
from rushlight.compiler.gpu.limits import Limits
from rushlight.compiler.gpu.nests import schedule_nest
from rushlight.compiler.gpu.placement import Placement
from rushlight.compiler.gpu.plans import make_payload
from rushlight.compiler.gpu.schedules import Elements, Rows, Tiles
from rushlight.compiler.ir.graph import Region
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.fields import reduce_over
from rushlight.compiler.loops.indices import variable
from rushlight.compiler.loops.scalars import TRUE, load, loads_in
from rushlight.compiler.loops.steps import LoweredRegion, Nest, Store
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.generated import vulkan_generated as schema
from rushlight.format.gpu import DeviceLimits, Place
from rushlight.format.tiles import TILE_CONSTANTS, Extents, Tiling
from rushlight.runtime.library import ffi, open_core

LEAST = {"invocations": 128, "shared_bytes": 16 << 10, "matrix_side": 8, "subgroup": 8}
LARGE = {"invocations": 1024, "shared_bytes": 48 << 10, "matrix_side": 16, "subgroup": 32}


def candidates(tiling, limits):
    code, tile = getattr(schema.Tiling, tiling.name.title()), ffi.new("rl_tile *")
    fitting = partial(open_core().rl_tile_at, code, ffi.new("rl_gpu_limits *", limits))
    for fits in takewhile(lambda x: x >= 0, (fitting(number, tile) for number in count())):
        if fits:
            yield [getattr(tile, name) for name in TILE_CONSTANTS]


@pytest.mark.parametrize(
    ("length", "kind", "workgroups", "threads"),
    [(12, Elements, 3, 128), (15, Elements, 15, 128), (16, Rows, 128, 32), (129, Rows, 128, 128)],
)
def test_short_rows_go_by_elements_or_quads_and_long_ones_take_a_workgroup(
    length, kind, workgroups, threads
):
    x, y = Buffer(FLOAT32, 128 * length), Buffer(FLOAT32, 128 * length)
    row, column = variable(128), variable(length)
    total = reduce_over("add", [length], lambda k: load(x, row.dim * length + k[0]))
    at = row.dim * length + column.dim
    schedule = schedule_nest(Nest((row, column), Store(load(y, at), load(x, at) / total), 2))
    assert (type(schedule), schedule.extents, schedule.threads) == (kind, (workgroups,), threads)


def test_a_plan_in_any_language_fits_its_device_by_splitting_and_gathering():
    def write(schedule, limits):
        reads = {part.buffer: {"get"} for part in loads_in(schedule.store.value)}
        accessors = reads | {schedule.store.target.buffer: {"put"}}
        return SimpleNamespace(
            schedule=schedule, accessors=accessors, reads_sizes=False, source=lambda *_, **__: ""
        )

    inputs = [Buffer(FLOAT32, 64 - n, Home.INPUT, n) for n in range(4)]
    weight, output, i = Buffer(FLOAT32, 1024, Home.WEIGHT), Buffer(FLOAT32, 9), variable(9)
    total = sum((load(x, i.dim) for x in inputs), load(weight, i.dim))
    lowered = LoweredRegion(
        [Nest((i,), Store(load(output, i.dim), total), 1)], [], inputs, [output]
    )
    placement = Placement(lowered, Kernels(Region("", ""), lowered, write), False, set())
    roomy, small = DeviceLimits(storage_buffers=6), DeviceLimits(binding_bytes=4096)
    first, second = make_payload(
        placement, [roomy, roomy, small], str.encode, Agreement(0, False)
    ).plans

    bindings = (
        len(x.bound) + bool(x.gathered) for plan in (first, second) for x in plan.dispatches
    )
    assert [*bindings] == [roomy.storage_buffers, small.storage_buffers]
    parts = [(value.offset, value.size) for value in second.values if value.place is Place.WEIGHT]
    assert parts == [(0, 2048), (2048, 2048)]
    assert second.dispatches[0].gathered == second.inputs[::-1]


@pytest.mark.parametrize("tiling", [Tiling.SCALAR, Tiling.COOPERATIVE])
def test_the_host_counts_the_shared_memory_that_the_shader_declares(tiling):
    batch, row, column, tap = map(variable, (1, 64, 64, 1))
    x, y = (load(Buffer(FLOAT32, 4096), row.dim * 64) for _ in range(2))
    weights = load(Buffer(FLOAT16, 4096, Home.WEIGHT), 0)
    product = Product(batch, row, column, tap, 64, x, TRUE, weights, Store(y, x))
    source = write_shader(Tiles.of(product, tiling), Limits([])).source([], 0)
    constants = re.findall(r"constant_id = (\d)\) const int (\w+)", source)
    arrays = re.findall(r"shared (\w+) \w+\[(.*)\];", source)

    def declared_bytes(tile):
        names = {name: tile[int(number)] for number, name in constants}
        names["QUADS"] = names["TILE_ROWS"] * names["TILE_COLUMNS"] // 4
        return sum({"vec4": 16, "uvec2": 8}[kind] * eval(n, names) for kind, n in arrays)

    for limits in (LEAST, LARGE):
        every = list(candidates(tiling, limits | {"shared_bytes": 1 << 30}))
        assert len(every) > 20
        for room in {limits["shared_bytes"], *map(declared_bytes, every)}:
            fitting = [tile for tile in every if declared_bytes(tile) <= room]
            assert list(candidates(tiling, limits | {"shared_bytes": room})) == fitting != []


def test_a_sum_is_split_where_there_are_too_few_tiles_to_fill_the_gpu():
    def splits(rows):
        limits, extents = (
            ffi.new("rl_gpu_limits *", LARGE | {"cores": 128}),
            Extents(1, rows, 512, 1, 2048),
        )
        return open_core().rl_choose_tile(schema.Tiling.Scalar, limits, extents).splits

    assert splits(1) >= 16 > 2 >= splits(1 << 16)


def test_many_reductions_in_one_shader_take_no_more_shared_memory_than_one():
    rows = [Buffer(FLOAT32, 1024) for _ in range(40)]
    i = variable(1024)

    def source(used):
        totals = (reduce_over("add", [1024], lambda k, x=x: load(x, k[0])) for x in rows[:used])
        nest = Nest((i,), Store(load(Buffer(FLOAT32, 1024), i.dim), sum(totals)), 1)
        return write_shader(schedule_nest(nest), Limits([])).source([], 0)

    assert source(40).count("barrier()") == 80
    assert re.findall("shared .*", source(40)) == re.findall("shared .*", source(1)) != []
