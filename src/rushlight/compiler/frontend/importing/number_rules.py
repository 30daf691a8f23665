"""Rules for sizes, Python arithmetic on them, and run-time assertions."""

import operator
import re
from collections.abc import Sequence
from functools import reduce

import sympy
import torch
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.fakes import expr_of
from rushlight.compiler.frontend.importing import expressions, scalars
from rushlight.compiler.frontend.importing.importer import import_as_it_is
from rushlight.compiler.frontend.importing.operands import Comparison, Computed, Number, Results
from rushlight.compiler.frontend.importing.rules import Rule, Site, rule
from rushlight.compiler.ir.graph import Value
from rushlight.compiler.ir.symbolic import Dim, Expr
from rushlight.format.dtypes import BOOL

_PYTHON_OPERATIONS = {
    **{name: name for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg")},
    **{name: name for name in ("eq", "ne", "lt", "le", "gt", "ge", "lshift", "rshift", "xor")},
    **{name: name for name in ("abs", "floor", "ceil", "trunc", "round")},
    **{f"sym_{name}": name for name in ("min", "max", "not", "float", "ite")},
    **{f"{prefix}{name}": name for prefix in ("_sym_", "sym_") for name in scalars.FLOAT_FUNCTIONS},
    "sym_int": "trunc",
    "and_": "and",
    "or_": "or",
    "not_": "not",
}


def _arithmetic(operation: str) -> Rule:
    """Follows the graph's own arithmetic: torch's summary of it assumes that sizes exceed 1."""

    def compute(site: Site, *operands: Number) -> Results:
        scope = site.scope
        if operation == "round" and len(operands) > 1:
            return import_as_it_is(site)
        expr = expr_of(site.fake) if site.fake is not None else None
        emitted = len(scope.block.nodes)
        result = scalars.apply(scope, operation, *operands)
        if isinstance(result, Expr) and expr is not None and len(scope.block.nodes) > emitted:
            # This made a symbol, and shapes must use that one and no second one for the same size.
            return scope.known.setdefault(expr, result) if not expr.is_Atom else result
        return result

    return compute


for _name, _operation in _PYTHON_OPERATIONS.items():
    rule(f"python::{_name}")(_arithmetic(_operation))


@rule("python::getitem")
def _part(site: Site, results: Sequence[Results], position: int) -> Results:
    return results[position]


@rule("python::sym_sum")
def _sum(site: Site, *terms: Results) -> Number:
    numbers: list[Number] = pytree.tree_leaves(terms)
    return reduce(lambda a, b: scalars.apply(site.scope, "add", a, b), numbers)


@rule("sym_size.int", "size.int")
def _size(site: Site, x: Value, axis: int) -> Dim:
    return x.shape[axis]


@rule("sym_numel", "numel")
def _numel(site: Site, x: Value) -> Dim:
    return x.numel


@rule("sym_stride.int", "sym_storage_offset")
def _as_traced(site: Site, *_: object) -> Number:
    if expressions.is_undiscovered(site.scope, site.fake):
        return 0  # only torch's own assertions read the offset of a view at a data-dependent index
    return expressions.number_of(site.scope, site.fake)


@rule("_local_scalar_dense", "item")
def _item(site: Site, x: Value) -> Number:
    number = scalars.from_tensor(site.scope, x)
    expressions.learn(site.scope, site.fake, number)
    return number


@rule("_assert_scalar")
def _assert_scalar(site: Site, condition: Number, message: str) -> None:
    if (stated := _stated_limit(site)) is not None:
        condition = expressions.evaluate(site.scope, stated)
    if isinstance(condition, Comparison):
        ours = f"expected {condition}"
        message = ours if message.startswith("Runtime assertion failed") else message
    scalars.require(site.scope, condition, re.sub(r" on node '\w+'$", "", message))


def _stated_limit(site: Site) -> sympy.Basic | None:
    """What the user said of a number alone, if this assertion is only torch's inference.

    From position + length <= 8 it infers position <= 6, as if no length could be 1. The relation
    has an assertion of its own.
    """
    test = site.node.args[0]
    if not isinstance(test, torch.fx.Node) or test.target is not operator.le:
        return None
    number, limit = (x.meta.get("val") if isinstance(x, torch.fx.Node) else x for x in test.args)
    if not (isinstance(number, torch.SymInt) and isinstance(limit, int)):
        return None
    symbol, shape_env = number.node.expr, number.node.shape_env
    checks = [check.expr for check in shape_env.deferred_runtime_asserts.get(symbol, ())]

    def implies_limit(check: sympy.Basic) -> bool:
        sizes = check.free_symbols - {symbol}
        if not sizes or any(map(shape_env.is_unbacked_symint, sizes)):
            return False
        at_two = check.subs(dict.fromkeys(sizes, 2))
        return [at_two.subs(symbol, n) for n in (limit, limit + 1)] == [True, False]

    relations = [check for check in checks if isinstance(check, sympy.Le | sympy.Lt)]
    if not any(map(implies_limit, relations)):
        return None
    own = [c for c in relations if c.lhs == symbol and c.rhs.is_Integer]
    return min(own, key=lambda c: c.rhs - int(isinstance(c, sympy.Lt)), default=sympy.true)


@rule("_assert_async.msg", "_functional_assert_async.msg")
def _assert_tensor(site: Site, x: Value, message: str, *_: object) -> None:
    condition = site.scope.cast(site.scope.view(x, ()), BOOL)
    scalars.require(site.scope, Computed(condition), message)


@rule("sym_constrain_range", "_functional_sym_constrain_range")
def _constrain(site: Site, size: Number, low: int | None, high: int | None, *_: object) -> None:
    for operation, bound, words in (("ge", low, "at least"), ("le", high, "at most")):
        if bound is not None:
            holds = scalars.apply(site.scope, operation, size, bound)
            scalars.require(site.scope, holds, f"{size} must be {words} {bound}")


@rule("sym_constrain_range_for_size", "_functional_sym_constrain_range_for_size")
def _constrain_size(
    site: Site, size: Number, low: int | None, high: int | None, *_: object
) -> None:
    _constrain(site, size, low or 0, high)
