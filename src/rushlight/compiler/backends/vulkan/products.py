"""Shaders for matrix products and convolutions.

A workgroup computes a tile of the result. At batch 1 there are too few tiles to fill a GPU, so its
invocations also split the sum, and add their parts in shared memory. The host chooses the tile, as
specialization constants.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rushlight.compiler.backends.vulkan.nests import EVERY_GROUP, in_quads
from rushlight.compiler.backends.vulkan.shader import LANE, Shader
from rushlight.compiler.ir.symbolic import Dim, Symbol, ceil_divide
from rushlight.compiler.loops.buffers import Home
from rushlight.compiler.loops.indices import extent_of, is_multiple, position_of, variable
from rushlight.compiler.loops.scalars import TRUE, Scalar, branch, index, load
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.vulkan import Tiling

_CONSTANTS = {"TILE_ROWS": 16, "TILE_COLUMNS": 16, "SPLITS": 1, "UNIT": 8}
"""UNIT is the rows of one invocation, or the side of a cooperative matrix."""
_STAGED_QUADS = 8
_STAGED_STRIDE = _STAGED_QUADS + 2  # spreads the rows over the banks
_COOPERATIVE_EXTENSIONS = (
    "GL_KHR_cooperative_matrix",
    "GL_KHR_memory_scope_semantics",
    "GL_KHR_shader_subgroup_basic",
    "GL_EXT_shader_explicit_arithmetic_types_float16",
)


def can_cooperate(product: Product) -> bool:
    return (product.right.dtype, product.right.buffer.home) == (FLOAT16, Home.WEIGHT)


def write_product(product: Product, shader: Shader) -> None:
    """Each invocation keeps UNIT rows by four columns, and takes four steps of depth at a time."""
    quads, last_quad = ceil_divide(product.depth, 4), _padded_columns(product) // 4 - 1
    quad, across, first = (
        variable(quads),
        variable(last_quad + 1),
        variable(product.left.buffer.count),
    )
    # Keeping the offset in quads, where it is aligned, lets the loads know that it is.
    unit = 4 if is_multiple(product.left.offset, 4) else 1
    with _tiles(product, shader, Tiling.SCALAR):
        shader.line("const int ROW_THREADS = TILE_ROWS / UNIT, TEAM = ROW_THREADS * TILE_QUADS;")
        shader.line("int split = thread / TEAM, down = thread % TEAM / TILE_QUADS;")
        shader.bind(
            across, f"min(left / 4 + thread % TILE_QUADS, {shader.index(last_quad)})", "across"
        )
        shader.line("vec4 sums[UNIT];")
        shader.line("for (int r = 0; r < UNIT; r++) sums[r] = vec4(0);")
        with shader.repeating(extent_of(product.tap) * quads), shader.loop(product.tap, name="tap"):
            shader.line("int firsts[UNIT];")
            with shader.block("for (int r = 0; r < UNIT; r++)"):
                _bind_row(product, shader, "r * ROW_THREADS + down")
                start, exists = (
                    shader.index(product.left.offset // unit),
                    shader.scalar(product.exists),
                )
                shader.line(f"firsts[r] = {exists} ? {start} : -1;")
            with _share_of_steps(shader, quad):
                column = across.dim * 4 + LANE.dim
                for k in range(4):
                    weight = _within_depth(
                        product, quad.dim * 4 + k, product.weight(quad.dim * 4 + k, column)
                    )
                    shader.line(f"vec4 b{k} = {shader.vector(weight)};")
                with shader.block("for (int r = 0; r < UNIT; r++)"):
                    shader.bind(first, "max(firsts[r], 0)", "first")
                    shader.line(
                        f"vec4 a = {shader.vector(_left(product, first.dim * unit, quad))};"
                    )
                    if product.exists is not TRUE:
                        shader.line("if (firsts[r] < 0) a = vec4(0);")
                    for k, part in enumerate("xyzw"):
                        shader.line(f"sums[r] = fma(vec4(a.{part}), b{k}, sums[r]);")
        shader.line(
            "for (int r = 0; r < UNIT; r++) "
            "parts[split * QUADS + r * TEAM + thread % TEAM] = sums[r];"
        )


def write_cooperative_product(product: Product, shader: Shader) -> None:
    """Each subgroup gathers its rows in shared memory, and reads the weights where they lie."""
    chunks = ceil_divide(product.depth, 4 * _STAGED_QUADS)
    step, quad = variable(extent_of(product.tap) * chunks), variable(chunks * _STAGED_QUADS)
    k, column = variable(product.depth), variable(_padded_columns(product))
    shader.declarations += [f"#extension {name} : require" for name in _COOPERATIVE_EXTENSIONS]
    with _tiles(product, shader, Tiling.COOPERATIVE):
        shader.declarations += [
            "layout(constant_id = 5) const int SUBGROUP = 32;",
            "const int DOWN = TILE_ROWS / UNIT, ACROSS = TILE_COLUMNS / UNIT;",
            f"shared uvec2 staged[SPLITS * TILE_ROWS * {_STAGED_STRIDE}];",
            "#define MATRIX(type, use) "
            "coopmat<type, gl_ScopeSubgroup, UNIT, UNIT, gl_MatrixUse##use>",
            "#define BY_ROW gl_CooperativeMatrixLayoutRowMajor",
        ]
        shader.line("int split = int(gl_SubgroupID), member = int(gl_SubgroupInvocationID);")
        shader.line(f"int own = split * TILE_ROWS * {_STAGED_STRIDE};")
        shader.line("MATRIX(float, Accumulator) sums[DOWN * ACROSS];")
        shader.line(
            "for (int n = 0; n < DOWN * ACROSS; n++) sums[n] = MATRIX(float, Accumulator)(0);"
        )
        with shader.repeating(extent_of(step)), _share_of_steps(shader, step):
            shader.bind(product.tap, shader.index(step.dim // chunks), "tap")
            shader.line(f"int first_quad = {shader.index(step.dim % chunks * _STAGED_QUADS)};")
            shader.bind(quad, f"first_quad + member % {_STAGED_QUADS}", "quad")
            with shader.block(f"for (int n = 0; n < TILE_ROWS; n += SUBGROUP / {_STAGED_QUADS})"):
                shader.line(f"int r = n + member / {_STAGED_QUADS};")
                _bind_row(product, shader, "r")
                exists = product.exists & (index(quad.dim * 4) < index(product.depth))
                left = branch(exists, _left(product, product.left.offset, quad), 0)
                shader.line(f"vec4 a = {shader.vector(left)};")
                place = f"own + r * {_STAGED_STRIDE} + member % {_STAGED_QUADS}"
                shader.line(f"staged[{place}] = uvec2(packHalf2x16(a.xy), packHalf2x16(a.zw));")
            shader.line("subgroupBarrier();")
            with shader.block(f"for (int part = 0; part < {_STAGED_QUADS}; part += UNIT / 4)"):
                # Past the depth the rows hold zeros, so any weights will do.
                shader.bind(
                    k, f"min(4 * (first_quad + part), {shader.index(product.depth - 1)})", "k"
                )
                _multiply_matrices(product, shader, k, column)
            shader.line("subgroupBarrier();")
        with shader.block("for (int n = 0; n < DOWN * ACROSS; n++)"):
            shader.line("int corner = (n / ACROSS * TILE_QUADS * 4 + n % ACROSS) * (UNIT / 4);")
            shader.line("coopMatStore(sums[n], parts, split * QUADS + corner, TILE_QUADS, BY_ROW);")


def _multiply_matrices(product: Product, shader: Shader, k: Symbol, column: Symbol) -> None:
    weights = shader.accessor("raw", product.right.buffer)
    shader.line("MATRIX(float16_t, A) a[DOWN];")
    with shader.block("for (int r = 0; r < DOWN; r++)"):
        place = f"own + r * UNIT * {_STAGED_STRIDE} + part"
        shader.line(f"coopMatLoad(a[r], staged, {place}, {_STAGED_STRIDE}, BY_ROW);")
    with shader.block("for (int c = 0; c < ACROSS; c++)"):
        shader.bind(
            column, f"min(left + c * UNIT, {shader.index(extent_of(column))} - UNIT)", "column"
        )
        offset = shader.index(product.weight_offset(k.dim, column.dim))
        shader.line("MATRIX(float16_t, B) b;")
        shader.line(f"coopMatLoad(b, {weights}, ({offset}) / 8, {PANEL_WIDTH // 8}, BY_ROW);")
        with shader.block("for (int r = 0; r < DOWN; r++)"):
            shader.line("sums[r * ACROSS + c] = coopMatMulAdd(a[r], b, sums[r * ACROSS + c]);")


@contextmanager
def _tiles(product: Product, shader: Shader, tiling: Tiling) -> Iterator[None]:
    """Loops over the tiles. The body leaves each split's sums in `parts`, for the epilogue."""
    variables = product.batch, product.row, product.column, product.tap
    batches, rows, columns, taps = map(extent_of, variables)
    shader.tiling, shader.extents = tiling, (batches, rows, columns, taps, product.depth)
    shader.declarations += [
        *(
            f"layout(constant_id = {number}) const int {name} = {value};"
            for number, (name, value) in enumerate(_CONSTANTS.items(), start=1)
        ),
        "const int TILE_QUADS = TILE_COLUMNS / 4, QUADS = TILE_ROWS * TILE_QUADS;",
        "shared vec4 parts[SPLITS * QUADS];",
    ]
    shader.line(f"int blocks = ({shader.index(rows)} + TILE_ROWS - 1) / TILE_ROWS;")
    shader.line(f"int strips = ({shader.index(columns)} + TILE_COLUMNS - 1) / TILE_COLUMNS;")
    tiles = f"blocks * strips * ({shader.index(batches)})"
    with shader.block(
        f"for (int tile = {EVERY_GROUP[0]}; tile < {tiles}; tile += {EVERY_GROUP[1]})"
    ):
        shader.line(
            "int top = tile % blocks * TILE_ROWS, left = tile / blocks % strips * TILE_COLUMNS;"
        )
        shader.bind(product.batch, "tile / blocks / strips", "batch")
        with shader.block():
            yield
        shader.line("barrier();")
        with shader.block("for (int n = thread; n < QUADS; n += int(gl_WorkGroupSize.x))"):
            _finish(product, shader)
        shader.line("barrier();")


def _finish(product: Product, shader: Shader) -> None:
    rows, columns = (shader.index(extent_of(v)) for v in (product.row, product.column))
    shader.line("int y = top + n / TILE_QUADS, x = left + n % TILE_QUADS * 4;")
    shader.line(f"if (y >= {rows} || x >= {columns}) continue;")
    shader.line("vec4 sum = parts[n];")
    shader.line("for (int split = 1; split < SPLITS; split++) sum += parts[split * QUADS + n];")
    shader.bind(product.row, "y", "row")
    quad, store = in_quads(product.column, product.store)
    if quad is product.column:
        with shader.loop(quad, "x", f"min(x + 4, {columns})", name="column"):
            shader.accumulate(store.value, [f"sum[{shader.index(quad.dim)} - x]"])
            shader.store(store)
    else:
        shader.bind(quad, "x / 4", "quad")
        shader.accumulate(store.value, [f"sum.{part}" for part in "xyzw"])
        shader.store(store)


@contextmanager
def _share_of_steps(shader: Shader, step: Symbol) -> Iterator[None]:
    """Every split makes as many trips, which lets a driver unroll them."""
    steps = shader.index(extent_of(step))
    with shader.block(f"for (int trip = 0; trip < ({steps} + SPLITS - 1) / SPLITS; trip++)"):
        shader.bind(step, "trip * SPLITS + split", "turn")
        with shader.block(f"if (({steps}) % SPLITS == 0 || {shader.index(step.dim)} < {steps})"):
            yield


def _bind_row(product: Product, shader: Shader, within_tile: str) -> None:
    last = shader.index(extent_of(product.row) - 1)
    shader.bind(product.row, f"min(top + {within_tile}, {last})", "row")


def _left(product: Product, first: Dim, quad: Symbol) -> Scalar:
    k = position_of(quad) * 4 + LANE.dim
    return _within_depth(product, k, load(product.left.buffer, first + k).to(FLOAT32))


def _within_depth(product: Product, k: Dim, value: Scalar) -> Scalar:
    return (
        value
        if is_multiple(product.depth, 4)
        else branch(index(k) < index(product.depth), value, 0)
    )


def _padded_columns(product: Product) -> Dim:
    return ceil_divide(extent_of(product.column), PANEL_WIDTH) * PANEL_WIDTH
