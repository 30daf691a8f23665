"""Shaders for matrix products and convolutions. The host chooses the tile that they take.

The tile's corner is at (`top`, `left`). Each `split` of the workgroup sums its share of the depth.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rushlight.compiler.backends.vulkan.shader import EVERY_GROUP, Shader, components
from rushlight.compiler.gpu.quads import LANE, in_quads
from rushlight.compiler.gpu.schedules import Tiles
from rushlight.compiler.ir.symbolic import Dim, Symbol, ceil_divide
from rushlight.compiler.loops.indices import extent_of, is_multiple, position_of, variable
from rushlight.compiler.loops.scalars import TRUE, Scalar, branch, index, load
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.tiles import STAGED_QUADS, STAGED_STRIDE, TILE_CONSTANTS, Tiling

_COOPERATIVE_EXTENSIONS = (
    "GL_KHR_cooperative_matrix",
    "GL_KHR_memory_scope_semantics",
    "GL_KHR_shader_subgroup_basic",
    "GL_EXT_shader_explicit_arithmetic_types_float16",
)
_HALVES_IN_A_LOAD = 8


def write_tiles(tiles: Tiles, shader: Shader) -> None:
    product, line, (first_tile, groups) = tiles.product, shader.line, EVERY_GROUP
    is_cooperative = tiles.tiling is Tiling.COOPERATIVE
    if is_cooperative:
        shader.declarations += [f"#extension {name} : require" for name in _COOPERATIVE_EXTENSIONS]
    shader.declarations += [
        _chosen("rows", "TILE_ROWS = 16"),
        _chosen("columns", "TILE_COLUMNS = 16"),
        _chosen("splits", "SPLITS = 1"),
        _chosen("unit", "UNIT = 8"),
        "const int TILE_QUADS = TILE_COLUMNS / 4, QUADS = TILE_ROWS * TILE_QUADS;",
        "shared vec4 parts[SPLITS * QUADS];",
    ]
    line(f"int blocks = ({shader.extent(product.row)} + TILE_ROWS - 1) / TILE_ROWS;")
    line(f"int strips = ({shader.extent(product.column)} + TILE_COLUMNS - 1) / TILE_COLUMNS;")
    count = f"blocks * strips * ({shader.extent(product.batch)})"
    with shader.block(f"for (int tile = {first_tile}; tile < {count}; tile += {groups})"):
        line("int top = tile % blocks * TILE_ROWS, left = tile / blocks % strips * TILE_COLUMNS;")
        shader.bind(product.batch, "tile / blocks / strips", "batch")
        with shader.block():
            (_sum_with_matrices if is_cooperative else _sum_with_quads)(product, shader)
        line("barrier();")
        with shader.block("for (int n = thread; n < QUADS; n += int(gl_WorkGroupSize.x))"):
            _finish(product, shader)
        line("barrier();")


def _chosen(field: str, definition: str) -> str:
    """A constant that the host sets to this field of its tile."""
    return f"layout(constant_id = {TILE_CONSTANTS.index(field)}) const int {definition};"


def _sum_with_quads(product: Product, shader: Shader) -> None:
    """Each invocation keeps UNIT rows by four columns, and takes four steps of depth at a time."""
    line, every_row = shader.line, "for (int r = 0; r < UNIT; r++)"
    quads = ceil_divide(product.depth, 4)
    quad, across = variable(quads), variable(product.padded_columns // 4)
    first = variable(product.left.buffer.count)
    # Keeping the offset in quads, where it is aligned, lets the loads know that it is.
    unit = 4 if is_multiple(product.left.offset, 4) else 1
    line("const int ROW_THREADS = TILE_ROWS / UNIT, TEAM = ROW_THREADS * TILE_QUADS;")
    line("int split = thread / TEAM, down = thread % TEAM / TILE_QUADS;")
    shader.bind_within(across, "left / 4 + thread % TILE_QUADS", "across")
    line("vec4 sums[UNIT];")
    line(f"{every_row} sums[r] = vec4(0);")
    with shader.repeating(extent_of(product.tap) * quads), shader.loop(product.tap, name="tap"):
        line("int firsts[UNIT];")
        with shader.block(every_row):
            shader.bind_within(product.row, "top + r * ROW_THREADS + down", "row")
            start = shader.index(product.left.offset // unit)
            line(f"firsts[r] = {shader.scalar(product.exists)} ? {start} : -1;")
        with _share_of_steps(shader, quad):
            for k in range(4):
                depth, column = quad.dim * 4 + k, across.dim * 4 + LANE.dim
                weight = _within_depth(product, depth, product.weight(depth, column))
                line(f"vec4 b{k} = {shader.vector(weight)};")
            with shader.block(every_row):
                shader.bind(first, "max(firsts[r], 0)", "first")
                line(f"vec4 a = {shader.vector(_left(product, first.dim * unit, quad))};")
                if product.exists is not TRUE:
                    line("if (firsts[r] < 0) a = vec4(0);")
                for k, a in enumerate(components("a")):
                    line(f"sums[r] = fma(vec4({a}), b{k}, sums[r]);")
    line(f"{every_row} parts[split * QUADS + r * TEAM + thread % TEAM] = sums[r];")


def _sum_with_matrices(product: Product, shader: Shader) -> None:
    """Each subgroup gathers its rows in shared memory, and reads the weights where they lie."""
    line, every_sum = shader.line, "for (int n = 0; n < DOWN * ACROSS; n++)"
    chunks = ceil_divide(product.depth, 4 * STAGED_QUADS)
    step, quad = variable(extent_of(product.tap) * chunks), variable(chunks * STAGED_QUADS)
    shader.declarations += [
        _chosen("subgroup", "SUBGROUP = 32"),
        "const int DOWN = TILE_ROWS / UNIT, ACROSS = TILE_COLUMNS / UNIT;",
        f"shared uvec2 staged[SPLITS * TILE_ROWS * {STAGED_STRIDE}];",
        "#define MATRIX(type, use) coopmat<type, gl_ScopeSubgroup, UNIT, UNIT, gl_MatrixUse##use>",
        "#define BY_ROW gl_CooperativeMatrixLayoutRowMajor",
    ]
    line("int split = int(gl_SubgroupID), member = int(gl_SubgroupInvocationID);")
    line(f"int own = split * TILE_ROWS * {STAGED_STRIDE};")
    line("MATRIX(float, Accumulator) sums[DOWN * ACROSS];")
    line(f"{every_sum} sums[n] = MATRIX(float, Accumulator)(0);")
    with shader.repeating(extent_of(step)), _share_of_steps(shader, step):
        shader.bind(product.tap, step.dim // chunks, "tap")
        line(f"int first_quad = {shader.index(step.dim % chunks * STAGED_QUADS)};")
        _stage_rows(product, shader, quad)
        line("subgroupBarrier();")
        with shader.block(f"for (int part = 0; part < {STAGED_QUADS}; part += UNIT / 4)"):
            _multiply_matrices(product, shader)
        line("subgroupBarrier();")
    with shader.block(every_sum):
        line("int corner = (n / ACROSS * TILE_QUADS * 4 + n % ACROSS) * (UNIT / 4);")
        line("coopMatStore(sums[n], parts, split * QUADS + corner, TILE_QUADS, BY_ROW);")


def _stage_rows(product: Product, shader: Shader, quad: Symbol) -> None:
    own_row, own_quad = f"member / {STAGED_QUADS}", f"member % {STAGED_QUADS}"
    exists = product.exists & (index(quad.dim * 4) < index(product.depth))
    left = branch(exists, _left(product, product.left.offset, quad), 0)
    shader.bind(quad, f"first_quad + {own_quad}", "quad")
    with shader.block(f"for (int n = 0; n < TILE_ROWS; n += SUBGROUP / {STAGED_QUADS})"):
        shader.line(f"int r = n + {own_row};")
        shader.bind_within(product.row, "top + r", "row")
        shader.line(f"vec4 a = {shader.vector(left)};")
        place = f"own + r * {STAGED_STRIDE} + {own_quad}"
        shader.line(f"staged[{place}] = uvec2(packHalf2x16(a.xy), packHalf2x16(a.zw));")


def _multiply_matrices(product: Product, shader: Shader) -> None:
    line, weights = shader.line, shader.accessor("raw", product.right.buffer)
    k, column = variable(product.depth), variable(product.padded_columns)
    # Past the depth the rows hold zeros, so any weights will do.
    shader.bind_within(k, "4 * (first_quad + part)", "k")
    line("MATRIX(float16_t, A) a[DOWN];")
    with shader.block("for (int r = 0; r < DOWN; r++)"):
        place = f"own + r * UNIT * {STAGED_STRIDE} + part"
        line(f"coopMatLoad(a[r], staged, {place}, {STAGED_STRIDE}, BY_ROW);")
    with shader.block("for (int c = 0; c < ACROSS; c++)"):
        shader.bind(column, f"min(left + c * UNIT, {shader.extent(column)} - UNIT)", "column")
        place = f"({shader.index(product.weight_offset(k.dim, column.dim))}) / {_HALVES_IN_A_LOAD}"
        line("MATRIX(float16_t, B) b;")
        line(f"coopMatLoad(b, {weights}, {place}, {PANEL_WIDTH // _HALVES_IN_A_LOAD}, BY_ROW);")
        with shader.block("for (int r = 0; r < DOWN; r++)"):
            line("sums[r * ACROSS + c] = coopMatMulAdd(a[r], b, sums[r * ACROSS + c]);")


def _finish(product: Product, shader: Shader) -> None:
    """Adds the splits' parts of the tile's nth quad, and runs the epilogue on it."""
    rows, columns = shader.extent(product.row), shader.extent(product.column)
    shader.line("int y = top + n / TILE_QUADS, x = left + n % TILE_QUADS * 4;")
    shader.line(f"if (y >= {rows} || x >= {columns}) continue;")
    shader.line("vec4 sum = parts[n];")
    shader.line("for (int split = 1; split < SPLITS; split++) sum += parts[split * QUADS + n];")
    shader.bind(product.row, "y", "row")
    quad, store = in_quads(product.column, product.store)
    if quad is product.column:
        with shader.loop(quad, "x", f"min(x + 4, {columns})", name="column") as column:
            shader.accumulate(store.value, [f"sum[{column} - x]"])
            shader.store(store)
    else:
        shader.bind(quad, "x / 4", "quad")
        shader.accumulate(store.value, components("sum"))
        shader.store(store)


@contextmanager
def _share_of_steps(shader: Shader, step: Symbol) -> Iterator[None]:
    """Every split makes as many trips, which lets a driver unroll them."""
    steps = shader.extent(step)
    with shader.block(f"for (int trip = 0; trip < ({steps} + SPLITS - 1) / SPLITS; trip++)"):
        shader.bind(step, "trip * SPLITS + split", "turn")
        with shader.block(f"if (({steps}) % SPLITS == 0 || {shader.index(step.dim)} < {steps})"):
            yield


def _left(product: Product, first: Dim, quad: Symbol) -> Scalar:
    k = position_of(quad) * 4 + LANE.dim
    return _within_depth(product, k, load(product.left.buffer, first + k).to(FLOAT32))


def _within_depth(product: Product, k: Dim, value: Scalar) -> Scalar:
    if is_multiple(product.depth, 4):
        return value
    return branch(index(k) < index(product.depth), value, 0)
