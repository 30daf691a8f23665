"""The attention shader: a running softmax over blocks of keys, with a team for each query."""

from dataclasses import dataclass

from rushlight.compiler.backends.vulkan.nests import EVERY_GROUP, in_quads
from rushlight.compiler.backends.vulkan.shader import LANE, THREADS, Shader
from rushlight.compiler.ir.symbolic import Dim, Symbol, bounds, ceil_divide, hint, minimum
from rushlight.compiler.loops.indices import extent_of, variable
from rushlight.compiler.loops.scalars import Scalar, substitute
from rushlight.compiler.loops.templates.steps import Attention

_KEYS_FOR_A_MEMBER = 4


@dataclass(frozen=True)
class _Axis:
    """A head's depth or width, in quads if it divides into them."""

    symbol: Symbol
    unit: Symbol
    lanes: int

    @staticmethod
    def of(symbol: Symbol, unit: Symbol | None = None) -> "_Axis":
        extent = hint(extent_of(symbol))
        unit = unit or (symbol if extent % 4 else variable(extent // 4))
        return _Axis(symbol, unit, 1 if unit is symbol else 4)

    @property
    def count(self) -> int:
        return hint(extent_of(self.unit))

    @property
    def kind(self) -> str:
        return "vec4" if self.lanes == 4 else "float"

    def read(self, shader: Shader, scalar: Scalar) -> str:
        if self.lanes == 1:
            return shader.scalar(scalar)
        return shader.vector(substitute(scalar, {self.symbol: self.unit.dim * 4 + LANE.dim}))


def write_attention(step: Attention, shader: Shader) -> None:
    # A lone query has the whole workgroup.
    team = THREADS if bounds(extent_of(step.query))[1] == 1 else THREADS // 4
    _Schedule(step, shader, team).write()


class _Schedule:
    """A team's members first take different keys. Then they take different features of the values,
    and different keys again where there are more members than features.
    """

    def __init__(self, step: Attention, shader: Shader, team: int) -> None:
        self.step, self.shader, self.team = step, shader, team
        self.queries, self.keys = THREADS // team, team * _KEYS_FOR_A_MEMBER
        unit, self.store = in_quads(step.feature, step.store)
        self.depth, self.width = _Axis.of(step.depth), _Axis.of(step.feature, unit)
        self.across = min(self.width.count, team)
        self.splits, self.owned = team // self.across, -(-self.width.count // self.across)

    def write(self) -> None:
        step, shader, team = self.step, self.shader, self.team
        block = variable(ceil_divide(extent_of(step.query), self.queries))
        shader.extents = (extent_of(step.batch) * extent_of(block),)
        shader.declarations += [
            f"shared {self.depth.kind} queries[{self.queries}][{self.depth.count}];",
            f"shared float weights[{self.queries}][{self.keys}], partial[{self.queries}][{team}];",
            f"shared {self.width.kind} parts[{self.queries}][{team}];",
        ]
        shader.line(f"int slot = thread / {team}, member = thread % {team};")
        shader.line(f"int split = member / {self.across};")
        with shader.spread([step.batch, block], *EVERY_GROUP):
            shader.line(f"int wanted = {shader.index(block.dim * self.queries)} + slot;")
            shader.bind(
                step.query, f"min(wanted, {shader.index(extent_of(step.query) - 1)})", "query"
            )
            with shader.loop(self.depth.unit, "member", step=team, name="d"):
                value = self.depth.read(shader, step.scaled_query)
                shader.line(f"queries[slot][{shader.index(self.depth.unit.dim)}] = {value};")
            shader.line("float greatest = -rl_infinity(), total = 0.0;")
            shader.line(f"{self.width.kind} sums[{self.owned}];")
            shader.line(f"for (int n = 0; n < {self.owned}; n++) sums[n] = {self.width.kind}(0);")
            first, seen = (
                variable(extent_of(step.key)),
                step.keys_seen((block.dim + 1) * self.queries),
            )
            trips = extent_of(step.key) * (self.depth.count + 2 * self.width.count) // team
            with (
                shader.repeating(trips),
                shader.loop(first, "0", shader.index(seen), self.keys, "first"),
            ):
                self._weigh(first.dim, minimum(seen - first.dim, self.keys))
                self._sum_values(first.dim)
            self._finish()

    def _weigh(self, first: Dim, count: Dim) -> None:
        step, shader, team = self.step, self.shader, self.team
        shader.line(f"int count = {shader.index(count)};")
        shader.line(f"float scores[{_KEYS_FOR_A_MEMBER}], top = greatest;")
        shader.line("barrier();")
        with shader.block(f"for (int n = 0; n < {_KEYS_FOR_A_MEMBER}; n++)"):
            shader.bind(
                step.key, f"{shader.index(first)} + min(n * {team} + member, count - 1)", "key"
            )
            shader.line("float raw = 0.0;")
            with shader.loop(self.depth.unit, name="d"):
                key = self.depth.read(shader, step.key_element)
                shader.line(
                    f"raw += dot(queries[slot][{shader.index(self.depth.unit.dim)}], {key});"
                )
            shader.accumulate(step.score, ["raw"])
            shader.line(
                f"scores[n] = n * {team} + member < count "
                f"? {shader.scalar(step.score)} : -rl_infinity();"
            )
            shader.line("top = max(top, scores[n]);")
        shader.line("partial[slot][member] = top;")
        shader.line("barrier();")
        shader.line(
            f"for (int other = 0; other < {team}; other++) top = max(top, partial[slot][other]);"
        )
        shader.line("float base = top == -rl_infinity() ? 0.0 : top, fade = exp(greatest - base);")
        shader.line("greatest = top;")
        shader.line("total *= fade;")
        with shader.block(f"for (int n = 0; n < {_KEYS_FOR_A_MEMBER}; n++)"):
            shader.line(f"total += weights[slot][n * {team} + member] = exp(scores[n] - base);")
        shader.line("barrier();")

    def _sum_values(self, first: Dim) -> None:
        shader = self.shader
        with shader.block(f"for (int n = 0; n < {self.owned}; n++)"):
            self._bind_feature()
            shader.line("sums[n] *= fade;")
            with shader.block(f"for (int j = split; j < count; j += {self.splits})"):
                shader.bind(self.step.key, f"{shader.index(first)} + j", "key")
                value = self.width.read(shader, self.step.value_element)
                shader.line(f"sums[n] += weights[slot][j] * {value};")

    def _finish(self) -> None:
        shader, width = self.shader, self.width
        shader.line("partial[slot][member] = total;")
        with shader.block(f"for (int n = 0; n < {self.owned}; n++)"):
            shader.line("parts[slot][member] = sums[n];")
            shader.line("barrier();")
            is_owner = f"split == 0 && n * {self.across} + member < {width.count}"
            with shader.block(
                f"if ({is_owner} && wanted < {shader.index(extent_of(self.step.query))})"
            ):
                shader.line("float whole = 0.0;")
                shader.line(
                    f"for (int other = 0; other < {self.team}; other++) "
                    "whole += partial[slot][other];"
                )
                shader.line(f"{width.kind} sum = sums[n];")
                with shader.block(f"for (int other = 1; other < {self.splits}; other++)"):
                    shader.line(f"sum += parts[slot][other * {self.across} + member];")
                shader.line("sum *= whole == 0.0 ? 0.0 : 1.0 / whole;")
                self._bind_feature()
                names = [f"sum.{part}" for part in "xyzw"] if width.lanes == 4 else ["sum"]
                shader.accumulate(self.store.value, names)
                shader.store(self.store)
            shader.line("barrier();")

    def _bind_feature(self) -> None:
        place = f"n * {self.across} + member % {self.across}"
        self.shader.bind(self.width.unit, f"min({place}, {self.width.count - 1})", "feature")
