"""The schedules' policies keep to their budgets. Nothing here is compiled."""

from itertools import product
from types import SimpleNamespace

import pytest

from rushlight.compiler.backends.native.schedules import image_policies, policies
from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic, Blocks, Bytes
from rushlight.compiler.ir.symbolic import Symbol
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import variable
from rushlight.compiler.loops.scalars import Load
from rushlight.format.dtypes import FLOAT32
from rushlight.format.levels import LEVELS

BY_NAME = {level.name: level for levels in LEVELS.values() for level in levels}
AVX2, AVX512 = BY_NAME["avx2"], BY_NAME["avx512"]
UNKNOWN = Symbol("n", hint=64).dim


@pytest.mark.parametrize("level", BY_NAME.values(), ids=BY_NAME)
def test_chunks_cover_the_sum_and_fit_the_cache(level):
    kinds = Arithmetic(), Bytes(), Blocks(4), Blocks(8)
    for kind, taps, depth in product(kinds, (1, 9, 121), (1, 3, 256, 1025, 11008)):
        blocking = policies.block_product(197, 1000, taps, depth, kind, level)
        steps = blocking.chunk_taps * blocking.chunk_depth
        assert blocking.chunks * steps >= taps * depth
        assert blocking.chunk_taps == 1 or blocking.chunk_depth == depth
        assert steps * kind.right_step * 4 * level.tile_columns <= level.cache_bytes // 4


def test_a_deep_sum_is_cut_evenly_and_streams():
    assert policies.block_product(128, 384, 1, 1536, Arithmetic(), AVX512) == (
        policies.ProductBlocking(
            tile_rows=6,
            block_tiles=14,
            chunk_taps=1,
            chunk_depth=768,
            chunks=2,
            has_few_weights=False,
            is_shallow=False,
            looks_ahead=True,
        )
    )


@pytest.mark.parametrize(("depth", "is_small"), [(16, True), (UNKNOWN, False)])
def test_only_a_known_size_is_trusted_to_be_small(depth, is_small):
    blocking = policies.block_product(3136, 96, 1, depth, Arithmetic(), AVX2)
    assert (blocking.has_few_weights, blocking.is_shallow) == (is_small, is_small)


@pytest.mark.parametrize(
    ("kind", "rows", "taps", "depth", "levels"),
    [
        (Blocks(8), 6, 1, 2, {"dotprod", "i8mm"}),
        (Blocks(4), 5, 1, 200, set()),
        (Bytes(), 49, 9, 16, {"i8mm"}),
        (Bytes(), 49, 1, 51, {"i8mm"}),
        (Bytes(), 49, 9, 15, set()),
        (Bytes(), 49, 1, 48, set()),
    ],
)
def test_arm_unpacks_for_tall_tiles_whose_words_go_in_twos(kind, rows, taps, depth, levels):
    for level in LEVELS["aarch64"]:
        blocking = policies.block_product(rows, 64, taps, depth, kind, level)
        assert blocking.unpacks == (level.name in levels)
        assert not (blocking.unpacks and blocking.has_few_weights)


@pytest.mark.parametrize(
    ("rows", "columns", "by_strip"), [(128, 1536, 1), (257, 1536, 0), (257, 8192, 1), (128, 64, 0)]
)
def test_a_product_rereads_what_a_cache_can_hold(rows, columns, by_strip):
    step = SimpleNamespace(
        row=variable(rows),
        column=variable(columns),
        tap=variable(1),
        depth=384,
        left=Load(Buffer(FLOAT32, rows * 384), 0),
    )
    assert policies.goes_by_strip(step, AVX2) == by_strip


def test_only_the_tiles_that_can_occur_are_written():
    assert policies.tile_shapes(13, 80, 6, AVX512) == [(4, 1), (4, 4), (5, 1), (5, 4)]
    assert len(policies.tile_shapes(UNKNOWN, UNKNOWN, 6, AVX512)) == 6 * 4


def test_winograd_chunks_are_whole_panels_and_shorter_for_few_patches():
    assert [policies.chunk_patches(49, channels) for channels in (16, 70, 512)] == [16, 48, 64]
    assert policies.chunk_patches(4, 512) == 32


def test_a_sparse_product_splits_its_rows_only_for_room_or_idle_threads():
    sizes = (49, 512, 4), (49, 128, 4), (3, 128, 8), (401, 512, 1)
    assert [policies.block_sparse(*x, AVX512).blocks for x in sizes] == [1, 4, 3, 3]


def test_a_band_takes_longer_rounds_for_larger_weights_but_stays_on_the_stack():
    lines = [
        image_policies.lines_in_a_round(3000, 2000, size, AVX2) for size in (0, 1 << 17, 1 << 30)
    ]
    assert lines == [24, 64, 64]
    assert image_policies.lines_in_a_round(1 << 18, 2000, 1 << 30, AVX2) == 1


def test_a_fast_core_can_take_over_a_bands_rounds_from_a_slow_one():
    levels = AVX2, BY_NAME["neon"]
    assert [image_policies.count_rounds(14, 11, 4, level) for level in levels] == [4, 12]
    assert [image_policies.count_rounds(56, 2, 3, level) for level in levels] == [30, 30]
    assert [image_policies.count_rounds(14, 20, 1, level) for level in levels] == [1, 1]


def test_narrow_strips_have_taller_tiles_and_a_lone_vector_gets_no_strip():
    assert image_policies.cut_into_strips(40, AVX2) == [(0, 16, 16, 6), (16, 40, 24, 3)]
    assert image_policies.cut_into_strips(96, AVX512) == [(0, 64, 64, 6), (64, 96, 32, 12)]


def test_a_line_that_is_mostly_edges_gets_no_fixed_runs():
    assert policies.fixed_runs(28, 3, 7, lambda left, _: False) == range(0, 28, 7)
    assert policies.fixed_runs(35, 3, 7, lambda left, _: False) is None


def test_attention_cuts_its_keys_into_near_equal_blocks():
    blocking = policies.block_attention(1500, 100, AVX512)
    assert blocking == policies.AttentionBlocking(
        strips=24, blocks=4, block_strips=6, block_keys=54
    )
    assert policies.block_attention(257, 257, AVX2) == policies.AttentionBlocking(17, 2, 9, 132)


def test_a_fast_core_can_take_over_streams_from_a_slow_one():
    weights, threads = [(36, 4608)], 4  # 576 by 576, in four bits
    assert policies.block_streams(weights, threads, AVX2).parts == 1
    assert policies.block_streams(weights, threads, BY_NAME["neon"]).parts == 2
