"""The attention shader. An invocation is a `member` of the team for the query in its `slot`."""

import math

from rushlight.compiler.backends.vulkan.shader import EVERY_GROUP, Shader, components
from rushlight.compiler.gpu.teams import KEYS_FOR_A_MEMBER, Axis, Teams
from rushlight.compiler.ir.symbolic import Dim, minimum
from rushlight.compiler.loops.indices import extent_of, variable
from rushlight.compiler.loops.scalars import Scalar, where


class Attention:
    def __init__(self, teams: Teams, shader: Shader) -> None:
        self.teams, self.shader = teams, shader
        self.step, self.depth, self.width = teams.step, teams.depth, teams.width
        self._every_member = f"for (int other = 0; other < {teams.members}; other++)"

    def write(self) -> None:
        teams, step, shader, line = self.teams, self.step, self.shader, self.shader.line
        depth, width, members = self.depth, self.width, teams.members
        slots, keys, owned = teams.threads // members, members * KEYS_FOR_A_MEMBER, teams.owned
        shader.declarations += [
            f"shared {_type(depth)} queries[{slots}][{depth.units}];",
            f"shared float weights[{slots}][{keys}], partial[{slots}][{members}];",
            f"shared {_type(width)} parts[{slots}][{members}];",
        ]
        line(f"int slot = thread / {members}, member = thread % {members};")
        line(f"int split = member / {teams.across};")
        with shader.spread([step.batch, teams.block], *EVERY_GROUP):
            line(f"int wanted = {shader.index(teams.block.dim * slots)} + slot;")
            shader.bind_within(step.query, "wanted", "query")
            with shader.loop(depth.unit, "member", step=members, name="d") as d:
                line(f"queries[slot][{d}] = {self._read(depth, step.scaled_query)};")
            line("float greatest = -rl_infinity(), total = 0.0;")
            line(f"{_type(width)} sums[{owned}];")
            line(f"for (int n = 0; n < {owned}; n++) sums[n] = {_type(width)}(0);")
            first = variable(extent_of(step.key))
            seen = step.keys_seen((teams.block.dim + 1) * slots)
            trips = extent_of(step.key) * (depth.units + 2 * width.units) // members
            with shader.repeating(trips), shader.loop(first, 0, seen, keys, "first") as start:
                self._weigh(start, minimum(seen - first.dim, keys))
                self._sum_values(start)
            self._finish()

    def _weigh(self, first: str, count: Dim) -> None:
        step, shader, line, members = self.step, self.shader, self.shader.line, self.teams.members
        own_key = f"n * {members} + member"
        line(f"int count = {shader.index(count)};")
        line(f"float scores[{KEYS_FOR_A_MEMBER}], top = greatest;")
        line("barrier();")
        with shader.block(f"for (int n = 0; n < {KEYS_FOR_A_MEMBER}; n++)"):
            shader.bind(step.key, f"{first} + min({own_key}, count - 1)", "key")
            line("float raw = 0.0;")
            with shader.loop(self.depth.unit, name="d") as d:
                line(f"raw += dot(queries[slot][{d}], {self._read(self.depth, step.key_element)});")
            score = where(step.is_seen, step.score, -math.inf)
            shader.accumulate(score, ["raw"])
            line(f"scores[n] = {own_key} < count ? {shader.scalar(score)} : -rl_infinity();")
            line("top = max(top, scores[n]);")
        line("partial[slot][member] = top;")
        line("barrier();")
        line(f"{self._every_member} top = max(top, partial[slot][other]);")
        line("float base = rl_is_infinite(top) ? 0.0 : top, fade = exp(greatest - base);")
        line("greatest = top;")
        line("total *= fade;")
        with shader.block(f"for (int n = 0; n < {KEYS_FOR_A_MEMBER}; n++)"):
            line(f"total += weights[slot][{own_key}] = exp(scores[n] - base);")
        line("barrier();")

    def _sum_values(self, first: str) -> None:
        teams, shader = self.teams, self.shader
        with shader.block(f"for (int n = 0; n < {teams.owned}; n++)"):
            self._bind_feature()
            shader.line("sums[n] *= fade;")
            with shader.block(f"for (int j = split; j < count; j += {teams.splits})"):
                shader.bind(self.step.key, f"{first} + j", "key")
                value = self._read(self.width, self.step.value_element)
                shader.line(f"sums[n] += weights[slot][j] * {value};")

    def _finish(self) -> None:
        teams, shader, line, width = self.teams, self.shader, self.shader.line, self.width
        is_owner = f"split == 0 && n * {teams.across} + member < {width.units}"
        line("partial[slot][member] = total;")
        with shader.block(f"for (int n = 0; n < {teams.owned}; n++)"):
            line("parts[slot][member] = sums[n];")
            line("barrier();")
            with shader.block(f"if ({is_owner} && wanted < {shader.extent(self.step.query)})"):
                line("float whole = 0.0;")
                line(f"{self._every_member} whole += partial[slot][other];")
                line(f"{_type(width)} sum = sums[n];")
                with shader.block(f"for (int other = 1; other < {teams.splits}; other++)"):
                    line(f"sum += parts[slot][other * {teams.across} + member];")
                line("sum *= whole == 0.0 ? 0.0 : 1.0 / whole;")
                self._bind_feature()
                sums = components("sum") if width.is_in_quads else ["sum"]
                shader.accumulate(teams.store.value, sums)
                shader.store(teams.store)
            line("barrier();")

    def _bind_feature(self) -> None:
        across = self.teams.across
        self.shader.bind_within(self.width.unit, f"n * {across} + member % {across}", "feature")

    def _read(self, axis: Axis, scalar: Scalar) -> str:
        render = self.shader.vector if axis.is_in_quads else self.shader.scalar
        return render(axis.by_unit(scalar))


def _type(axis: Axis) -> str:
    return "vec4" if axis.is_in_quads else "float"
