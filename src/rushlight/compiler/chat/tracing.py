"""Runs a template on slots, and watches everything that it does with them.

Probes alone would miss `if "/think" in content`. Here every condition, comparison, filter, call and
subscript is seen as it runs, and only those that `Slots` can answer for are allowed.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any

from jinja2 import nodes
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from rushlight.compiler.chat.slots import InexpressibleError, Slot, Slots, has_slot
from rushlight.tasks.chat import ChatTemplate, Message
from rushlight.tasks.chat_table import DATE_FIELDS
from rushlight.tasks.sandbox import with_dialect

_STRIPS = {"strip": ("left", "right"), "lstrip": ("left",), "rstrip": ("right",)}
_CUTS = ("split", "rsplit", "replace", "removeprefix", "removesuffix")
_SEARCHES = ("startswith", "endswith")
# These tests see a value's type and no more, and these filters a container's shape.
_OF_TYPES = """defined undefined none string mapping iterable sequence number integer float boolean
    true false""".split()
_OF_SHAPES = """length count list first last reverse items join select reject selectattr rejectattr
    map""".split()
_OF_MAPS = ("get", "items", "keys", "values")


class Tracer:
    def __init__(self, template: ChatTemplate) -> None:
        self._template, self._sandbox = template, with_dialect(_WatchedSandbox)
        self._sandbox.watch_names()
        tree = self._sandbox.parse(template.source)
        texts = (node.value for node in tree.find_all(nodes.Const))
        self.constants = sorted({text for text in texts if isinstance(text, str)})
        self._compiled = self._sandbox.from_string(_Watches().visit(tree))

    @property
    def largest_number(self) -> int:
        """That the last run computed with, or compared."""
        return self._sandbox.largest_number

    def trace(
        self, messages: Sequence[Message], variables: Mapping[str, object], slots: Slots
    ) -> list[str | Slot]:
        """The messages' texts are spelled by `slots`, which gathers their rules."""
        self._sandbox.slots, self._sandbox.largest_number = slots, 0
        try:
            return slots.parts(
                self._compiled.render(self._template.names(variables), messages=messages)
            )
        except InexpressibleError:
            raise
        except Exception as error:  # a template's expressions can raise anything
            raise InexpressibleError(f"fails ({error})") from error


class _Watches(NodeTransformer):
    """Sends through a filter each operand that the sandbox has no hook for."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.If() | nodes.CondExpr():
                node.test = _filtered(node.test, "truth")
            case nodes.And() | nodes.Or():
                node.left = _filtered(node.left, "truth")
            case nodes.Not():
                node.node = _filtered(node.node, "truth")
            case nodes.For():
                node.iter = _filtered(node.iter, "container")
                node.test = node.test and _filtered(node.test, "truth")
            case nodes.Getitem(arg=nodes.Slice() as cut):
                node.node = _filtered(node.node, "container")
                ends = (
                    end and _filtered(end, "operand") for end in (cut.start, cut.stop, cut.step)
                )
                cut.start, cut.stop, cut.step = ends
            case nodes.Compare(
                expr=nodes.Filter(name="length") as length,
                ops=[nodes.Operand(expr=nodes.Const(value=0))],
            ):
                length.name = "watch presence"
            case nodes.Compare(ops=[operand]):
                return _filtered(node.expr, "comparison", nodes.Const(operand.op), operand.expr)
            case nodes.Compare():
                node.expr = _filtered(node.expr, "operand")
                for each in node.ops:
                    each.expr = _filtered(each.expr, "operand")
        return node


def _filtered(operand: nodes.Node, watch: str, *arguments: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(operand, f"watch {watch}", list(arguments), [], None, None, lineno=1)


class _WatchedSandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(ImmutableSandboxedEnvironment.default_binop_table)
    slots = Slots()
    largest_number = 0

    def watch_names(self) -> None:
        self._plain_tests: dict[str, Any] = dict(self.tests)
        self.optimized = False
        self.tests = {name: self._watched(name, test) for name, test in self._plain_tests.items()}
        self.filters = {name: self._watched(name, each) for name, each in self.filters.items()}
        self.filters |= {
            "watch truth": self._truth,
            "watch presence": lambda value: len(self._truth(value)),
            "watch container": self._container,
            "watch operand": self._operand,
            "watch comparison": self._comparison,
        }
        self.globals["strftime_now"] = self._date

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for value in (left, right):
            if operator != "+" or isinstance(value, int):
                self._operand(value)
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        is_method = _is_open(obj) and hasattr(obj, attribute)
        if is_method and attribute not in (*_STRIPS, *_CUTS, *_SEARCHES):
            raise InexpressibleError(f"calls `{attribute}` on a message's text")
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(self._operand(argument), str) and _is_open(obj):
            return self.getattr(obj, argument)
        return super().getitem(self._container(obj), argument)

    def call(self, context: Context, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
        given = [*args, *(item for key, item in kwargs.items() if not key.startswith("_"))]
        if isinstance(owner, str) and has_slot(owner):
            if name in _STRIPS:
                return self.slots.strip(owner, args[0] if args else None, _STRIPS[name])
            needles = given[0] if given and isinstance(given[0], tuple) else given[:1] or [None]
            for needle in needles:
                self.slots.search(owner, needle, only_cuts=name in _CUTS)
        elif isinstance(owner, dict) and name in _OF_MAPS:
            self._operand(given[:1])
        elif not (isinstance(callee, Macro) or callee is self.globals["namespace"]):
            is_join = isinstance(owner, str) and name == "join"
            for value in given:
                (self._container if is_join else self._operand)(value)
            self._operand(None if isinstance(owner, LoopContext) else owner)
        return super().call(context, callee, *args, **kwargs)

    def _watched(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        skipped = int(hasattr(function, "jinja_pass_arg"))

        @wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            value, *rest = *args[skipped:], *kwargs.values()
            if _is_open(value) and name == "trim":
                return self.slots.strip(value, rest[0] if rest else None, _STRIPS["strip"])
            if _is_open(value) and name == "replace":
                self.slots.search(value, rest[0], only_cuts=True)
            elif name in ("default", "d"):
                self._truth(value if rest[1:] else None)
            elif name in _OF_SHAPES and not _is_open(value):
                # Without a test, these choose by truth, which nothing would see.
                by_truth = name in ("select", "reject") and not rest
                by_truth |= name in ("selectattr", "rejectattr") and rest == ["content"]
                self._operand([*rest, value if by_truth else None])
            elif name == "random":
                raise InexpressibleError("draws at random")
            elif name not in _OF_TYPES and not (name == "string" and isinstance(value, str)):
                self._operand([value, *rest], f"applies `{name}` to")
            return function(*args, **kwargs)

        return watched

    def _comparison(self, left: Any, operator: str, right: Any) -> bool:
        if operator in ("eq", "ne") and (_is_open(left) or _is_open(right)):
            self.slots.compare(*((left, right) if _is_open(left) else (right, left)))
        elif operator not in ("in", "notin"):
            if left is not None and right is not None:
                self._operand([left, right])
        elif _is_open(right):
            self.slots.search(right, left)
        elif _is_open(left) and isinstance(right, list | tuple):
            for other in right:
                self.slots.compare(left, other)
        else:
            self._operand([left, list(right) if isinstance(right, Mapping) else right])
        test = {"lteq": "le", "gteq": "ge", "notin": "in"}.get(operator, operator)
        return bool(self._plain_tests[test](left, right)) != (operator == "notin")

    def _truth(self, value: Any) -> Any:
        if _is_open(value):
            self.slots.test_presence(value)
        return value

    def _container(self, value: Any) -> Any:
        if _is_open(value):
            raise InexpressibleError("takes a message's text apart")
        return value

    def _operand(self, value: Any, deed: str = "computes with") -> Any:
        """One that may be looked at in any way, so there must be no slot in it."""
        if _is_open(value) or isinstance(value, Iterator | Namespace):
            raise InexpressibleError(f"{deed} a message's text")
        if isinstance(value, int | float):
            self.largest_number = max(self.largest_number, int(abs(value)))
        elif isinstance(value, dict | list | tuple | type({}.items()) | type({}.values())):
            for item in value.items() if isinstance(value, dict) else value:
                self._operand(item, deed)
        return value

    def _date(self, pattern: str) -> str:
        def field(found: re.Match[str]) -> str:
            if found[1] not in DATE_FIELDS:
                raise InexpressibleError(f"writes the time as {pattern!r}")
            return self.slots.spell(Slot("date", found[1]))

        return re.sub("%(.?)", field, pattern)


def _is_open(value: object) -> bool:
    return isinstance(value, str) and has_slot(value)
