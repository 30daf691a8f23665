"""The C of one level's tables of kernels, with all that they point to. It follows core.h."""

from collections.abc import Sequence

from rushlight.compiler.backends.native.built_in import mappers, templates
from rushlight.compiler.backends.native.built_in.kernel import BuiltInKernel
from rushlight.compiler.backends.native.built_in.products import AnyBlockProduct, AnyStreamedProduct
from rushlight.compiler.backends.native.built_in.templates import Describe
from rushlight.compiler.backends.native.built_in.tiles import define_quad_tiles, define_tiles
from rushlight.compiler.backends.native.headers import fourier_header, fourier_prefix, header
from rushlight.compiler.backends.native.schedules import (
    half_tiles,
    image_policies,
    tile,
    write_kernel,
)
from rushlight.compiler.backends.native.schedules.arithmetic import (
    Arithmetic,
    Blocks,
    Bytes,
    Halves,
    bounded_blocks,
)
from rushlight.compiler.backends.native.schedules.attention_by_row import (
    AttentionByRow,
    JoinPartials,
)
from rushlight.compiler.backends.native.schedules.policies import unpacked_heights
from rushlight.compiler.backends.native.schedules.whole_bytes import WholeBytes
from rushlight.format.dtypes import FLOAT32, FLOAT64
from rushlight.format.levels import HALF_ARITHMETIC, Level
from rushlight.sdk.code import braced, defines

_RARE_DEPTHWISE_SHAPES = (5, 2), None
_ALL_SMALL = """\
#pragma clang attribute push(__attribute__((cold)), apply_to = function)
{}
#pragma clang attribute pop"""


def float_kernels(level: Level) -> str:
    """And all else that a level shares with those that extend it."""
    own = _Definitions(level)
    by_row, join = map(templates.attention_in_parts, (AttentionByRow, JoinPartials))
    blocked, streamed = map(templates.block_product, (AnyBlockProduct, AnyStreamedProduct))
    members = {
        "finish": own.add("rl_finish_plainly", _finisher(level)),
        "product": own.kernel("product", templates.product),
        "byte_product": own.kernel("byte_product", templates.byte_product),
        "block_product": own.kernel("block_product", blocked, is_small=True),
        "streamed_product": own.kernel("streamed_product", streamed, is_small=True),
        "tiles": braced(own.tiles(x, level.lookahead) for x in (Arithmetic(), Halves())),
        "by_row": own.borrowed("by_row") or own.kernel("by_row", by_row, "rl_attention"),
        "join": own.borrowed("join") or own.kernel("join", join, "rl_attention", is_small=True),
        "by_block": own.kernel("by_block", templates.attention_by_block, "rl_attention"),
        "depthwise": own.depthwise(),
        "mappers": own.add("mappers", mappers.hot_mappers(level)),
        "round_bytes": str(image_policies.usual_round_bytes(level)),
        "map": "rl_map_hot",
        "fold": own.add("rl_fold_by_number", mappers.folds(level)),
        "transpose": "rl_transpose_all",
        "transforms": own.transforms(),
    }
    if level.indexes_lanes:
        own.add("rl_half_work", half_tiles.TYPES)
        members["half_product"] = own.kernel("half_product", templates.half_product)
    if level.skips_zeros:
        members["sparse"] = own.kernel("sparse", templates.sparse_product)
    if not level.is_outdated:
        members["spread_patches"] = own.kernel("spread", templates.spread_patches, is_small=True)
        members["winograd"] = own.kernel("winograd", templates.winograd_product, is_small=True)
    return own.table(f"rl_float_kernels rl_floats_{level.name}", members)


def integer_kernels(level: Level) -> str:
    own = _Definitions(level)
    members = {
        "bytes": own.integer_tiles(Bytes(), level.lookahead),
        "blocks": braced(map(own.integer_tiles, (Blocks(4), Blocks(8), bounded_blocks(level)))),
        "dot_shift": "RL_DOT_SHIFT",
        "quantize": "rl_quantize_blocks",
    }
    if not level.sums_any_bytes:
        members["whole_byte_tiles"] = own.tiles(WholeBytes(), level.lookahead)
    if level.widens_pairs:
        members["quad_tiles"] = own.quad_tiles(own.tiles(Bytes(), level.lookahead))
        members["has_small_quads"] = "rl_has_small_quads"
        members["winograd"] = own.kernel(
            "byte_winograd", templates.byte_winograd_product, is_small=True
        )
        members["winograd_cost"] = own.add(
            "rl_byte_winograd_cost", templates.byte_winograd_cost(level)
        )
    if HALF_ARITHMETIC in level.features:
        own.add("rl_half_work", half_tiles.TYPES)
        members["half_tiles"] = own.add("rl_multiply_halves", half_tiles.source())
    return own.table(f"rl_integer_kernels rl_integers_{level.name}", members)


def _finisher(level: Level) -> str:
    return "\n".join([defines(RL_IS_OUTDATED=int(level.is_outdated)), header("epilogue.h")])


def routines_header() -> str:
    return "\n".join([tile.TYPES, header("routines.h")])


class _Definitions:
    """Each method defines something, after what that needs, and gives a member of the table."""

    def __init__(self, level: Level) -> None:
        self._level, self._parts = level, {"rl_tile_work": routines_header()}

    def add(self, name: str, text: str) -> str:
        self._parts[name] = text
        return name

    def kernel(
        self, name: str, describe: Describe, struct: str = "rl_product", is_small: bool = False
    ) -> str:
        """One that is rare, or spends its time in what it calls, had better be small."""
        kernel, name = BuiltInKernel(self._level), f"rl_{name}_{self._level.name}"
        write_kernel(describe(kernel), kernel)
        self._parts |= kernel.helpers
        self.add(f"{name}_run", kernel.source(name, struct, is_small or self._level.is_outdated))
        return braced([f"{name}_plan", f"{name}_run"])

    def tiles(self, arithmetic: Arithmetic, lookahead: int = 0, heights: Sequence[int] = ()) -> str:
        return define_tiles(self._parts, self._level, arithmetic, lookahead, heights)

    def integer_tiles(self, arithmetic: Arithmetic, lookahead: int = 0) -> str:
        members, unpacked = [self.tiles(arithmetic, lookahead)], arithmetic.unpacked()
        if arithmetic.may_unpack(self._level) and (
            heights := unpacked_heights(unpacked, self._level)
        ):
            members += self.tiles(unpacked, heights=heights), arithmetic.unpack
        return braced(members)

    def quad_tiles(self, others: str) -> str:
        return define_quad_tiles(self._parts, self._level, others)

    def depthwise(self) -> str:
        shapes = (*templates.DEPTHWISE_SHAPES, None)
        if self._level.is_outdated:
            return braced([self._depthwise(None)] * len(shapes))
        return braced(map(self._depthwise, shapes))

    def _depthwise(self, shape: tuple[int, int] | None) -> str:
        name = "depthwise_{}_by_{}".format(*shape) if shape else "depthwise"
        borrowed = shape in _RARE_DEPTHWISE_SHAPES and self.borrowed(name)
        return borrowed or self.kernel(name, templates.depthwise(shape), is_small=shape is None)

    def borrowed(self, name: str) -> str | None:
        """A narrower level's kernel, if this one borrows."""
        if not self._level.borrows:
            return None
        name = f"rl_{name}_{self._level.borrows.name}"
        self.add(name, f"void {name}_plan(void *), {name}_run(const void *, int64_t, int64_t);")
        return braced([f"{name}_plan", f"{name}_run"])

    def transforms(self) -> str:
        """Those in float64 are seldom wanted, so every level has the plainest one's."""
        owner = self._level.borrows or self._level
        names = {FLOAT32: f"rl_transform_{owner.name}", FLOAT64: "rl_transform_of_doubles"}
        is_own = {FLOAT32: owner == self._level, FLOAT64: not self._level.features}
        self.add("rl_fourier", header("fourier_plan.h"))
        for dtype, name in names.items():
            members = braced(fourier_prefix(dtype) + x for x in ("lanes", "prepare", "group"))
            functions = fourier_header(dtype)
            if self._level.is_outdated and dtype == FLOAT32:
                functions = _ALL_SMALL.format(functions)
            definition = f"{functions}\nconst rl_transform {name} = {members};"
            self.add(name, definition if is_own[dtype] else f"extern const rl_transform {name};")
        return braced(f"&{name}" for name in names.values())

    def table(self, declaration: str, members: dict[str, str]) -> str:
        values = braced(f".{name} = {value}" for name, value in members.items())
        return "\n\n".join([*self._parts.values(), f"const {declaration} = {values};"])
