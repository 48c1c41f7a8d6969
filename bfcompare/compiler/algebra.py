"""Elementwise arithmetic that simplifies as it builds.

The rules here drop work: guards that can never fire, and passes over the rows of the data that can
be made on the parameters instead. Those that keep a density accurate are in `stability`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from bfcompare.compiler.expression import (
    Expr,
    ancestry,
    apply,
    broadcast,
    common_shape,
    constant,
    move_like,
    pad,
    reshape,
)
from bfcompare.compiler.operations import OPERATIONS, Trait

#: Takes an operation's arguments, and gives a better form of it if it knows one.
type Rule = Callable[..., Expr | None]

#: For each operation, its rules in the order that they are tried.
_RULES: dict[str, list[Rule]] = defaultdict(list)
_MIRRORED = {
    "less": "greater",
    "less_equal": "greater_equal",
    "greater": "less",
    "greater_equal": "less_equal",
    "equal": "equal",
    "not_equal": "not_equal",
}
#: Constants that differ by less than this share are taken to differ by rounding alone.
ROUNDING = 4e-16


def rule(op: str, *, first: bool = False) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES[op].insert(0 if first else len(_RULES[op]), function)
        return function

    return register


def call(op: str, *operands: Expr | Any) -> Expr:
    """Apply the elementwise operation of this name, with broadcasting."""
    args = [x if isinstance(x, Expr) else constant(x) for x in operands]
    if all(arg.constant for arg in args):
        kernel = special.gammaln if op == "gammaln" else OPERATIONS[op].kernel
        return constant(kernel(*(arg.value for arg in args)))
    shape = common_shape(*(arg.shape for arg in args))
    args = [pad(_compact(arg), len(shape)) for arg in args]
    if 0 in shape:
        return broadcast(apply(op, args), shape)
    for attempt in _RULES.get(op, ()):
        if simpler := attempt(*args):
            return broadcast(simpler, shape)
    return broadcast(_before_move(op, args) or apply(op, args), shape)


def add_all(terms: list[Expr]) -> Expr:
    return reduce(lambda a, b: call("add", a, b), terms) if terms else constant(0.0)


def cast(x: Expr, dtype: Any) -> Expr:
    return x if x.probe.dtype == dtype else apply("cast", [x], np.dtype(dtype))


def check(log_density: Expr, valid: Expr, message: str) -> Expr:
    """The log density where a distribution's parameters are valid, and -inf elsewhere."""
    if valid.constant and valid.value:
        return log_density
    return apply("check", [log_density, valid], message)


def linear(matrix: np.ndarray[Any, Any], vector: Expr) -> Expr:
    """A constant matrix times a vector."""
    product = apply("linear", [cast(vector, matrix.dtype)], matrix)
    product.finite = product.finite and bool(np.isfinite(matrix).all())
    return product


def substitution(replacements: Mapping[Expr, Expr]) -> Callable[[Expr], Expr]:
    """A function that makes these replacements in an expression, and simplifies it."""
    rebuilt = dict(replacements)

    def put(output: Expr) -> Expr:
        for node in ancestry([output]):
            if node not in rebuilt and any(arg in rebuilt for arg in node.args):
                args = [rebuilt.get(arg, arg) for arg in node.args]
                if node.elementwise:
                    rebuilt[node] = call(node.op, *args)
                else:
                    rebuilt[node] = new = apply(node.operation, args, *node.detail)
                    if not new.constant:
                        new.finite, new.positive = node.finite, node.positive
        return rebuilt.get(output, output)

    return put


def affine(x: Expr) -> tuple[Any, Any, Expr]:
    """Constants and an expression, such that x is ``offset + weight * core``."""
    if x.op not in ("add", "subtract", "multiply"):
        return 0.0, 1.0, x
    return affine_of(x.op, *x.args) or (0.0, 1.0, x)


def affine_of(op: str, a: Expr, b: Expr) -> tuple[Any, Any, Expr] | None:
    """As `affine`, for a sum, difference or product with a constant."""
    if a.constant == b.constant:
        return None
    known, other = (a.value, b) if a.constant else (b.value, a)
    offset, weight, core = affine(other)
    if op == "multiply":
        return known * offset, known * weight, core
    if op == "add":
        return offset + known, weight, core
    return (known - offset, -weight, core) if a.constant else (offset - known, weight, core)


def _compact(x: Expr) -> Expr:
    """Drop repetition that broadcasting will put back."""
    if x.op == "broadcast":
        return x.args[0]
    if x.constant and x.size > 1 and (x.value == x.value.flat[0]).all():
        return constant(x.value.flat[0])
    return x


def _before_move(op: str, args: list[Expr]) -> Expr | None:
    """Work on a few parameters before, not after, they are spread over the rows."""
    arrays = [arg for arg in args if arg.size > 1] or [arg for arg in args if not arg.constant]
    if len(arrays) != 1 or not arrays[0].moves:
        return None
    move, source = arrays[0], arrays[0].args[0]
    stabilises = op in ("log", "log1p", "subtract") and (source.positive or source.exponential)
    if source.size > move.size and not stabilises:
        return None
    return move_like(move, call(op, *(source if a is move else reshape(a, ()) for a in args)))


def _decided(op: str, x: Expr, bound: Expr) -> Expr | None:
    """Settle a comparison with a constant that lies outside the range of the other side."""
    if x.constant:
        op, x, bound = _MIRRORED[op], bound, x
    if not (bound.constant and x.finite):
        return None
    low: Any = 0 if x.positive else -np.inf
    high: Any = 1 if x.has(Trait.PROBABILITY) else np.inf
    offset, weight, core = affine(x)
    if core.has(Trait.PROBABILITY) and np.all(weight > 0):
        # A value can round to an end of its interval, but never truly reaches it.
        slack = ROUNDING * (np.abs(offset) + weight)
        low = bound.value if np.all(np.abs(bound.value - offset) <= slack) else low
        high = bound.value if np.all(np.abs(bound.value - offset - weight) <= slack) else high
    if (bound.value <= low).all():
        return constant(op in ("greater", "greater_equal", "not_equal"))
    if (bound.value >= high).all():
        return constant(op in ("less", "less_equal", "not_equal"))
    return None


def _regrouped(op: str, a: Expr, b: Expr) -> Expr | None:
    """Turn (large + small) + small into large + (small + small); likewise for products."""
    for outer, small in ((a, b), (b, a)):
        if outer.op == op and outer.real:
            other, large = sorted(outer.args, key=lambda arg: (arg.size, not arg.constant))
            joined = math.prod(common_shape(other.shape, small.shape))
            if joined < outer.size or (other.constant and small.constant):
                return call(op, large, call(op, other, small))
    return None


@rule("add")
def _add(a: Expr, b: Expr) -> Expr | None:
    return b if a.equals(0) else a if b.equals(0) else _regrouped("add", a, b)


@rule("subtract")
def _subtract(a: Expr, b: Expr) -> Expr | None:
    return call("add", a, call("negative", b)) if b.constant or b.size < a.size else None


@rule("multiply")
def _multiply(a: Expr, b: Expr) -> Expr | None:
    for factor, x in ((a, b), (b, a)):
        if factor.equals(1):
            return x
        if factor.equals(0) and x.finite:
            return factor
        if factor.constant and factor.size == 1 and x.op == "linear":
            return linear(factor.value.item() * x.detail[0], x.args[0])
    return _regrouped("multiply", a, b)


@rule("square")
def _square(x: Expr) -> Expr | None:
    if x.op == "true_divide" and x.args[1].size < x.size:
        return call("multiply", call("square", x.args[0]), call("power", x.args[1], -2.0))
    return x.args[0] if x.op == "sqrt" and x.positive else None


@rule("power")
def _power(x: Expr, exponent: Expr) -> Expr | None:
    if exponent.equals(-1) and x.real:
        return call("reciprocal", x)
    if x.op == "exp" and exponent.constant and exponent.finite:
        return call("exp", call("multiply", x.args[0], exponent))
    return call("square", x) if exponent.equals(2) else x if exponent.equals(1) else None


@rule("where")
def _where(condition: Expr, yes: Expr, no: Expr) -> Expr | None:
    return yes if condition.equals(True) else no if condition.equals(False) else None


def _logical(absorbing: bool, a: Expr, b: Expr) -> Expr | None:
    for known, other in ((a, b), (b, a)):
        if known.constant and known.size == 1 and a.probe.dtype == b.probe.dtype == bool:
            return known if known.equals(absorbing) else other
    return None


_SHORT_RULES: dict[str, Rule] = {
    "abs": lambda x: x if x.positive else None,
    "bitwise_and": partial(_logical, False),
    "bitwise_or": partial(_logical, True),
    "isinf": lambda x: constant(False) if x.finite else None,
    "isnan": lambda x: constant(False) if x.finite else None,
    "negative": lambda x: call("multiply", x, -np.ones((), x.probe.dtype).item()),
    "reciprocal": lambda x: call("true_divide", 1.0, x),
    "sign": lambda x: constant(np.ones((), x.probe.dtype)) if x.positive else None,
    "true_divide": lambda a, b: a if b.equals(1) else None,
    **{op: partial(_decided, op) for op in _MIRRORED},
}
for _op, _short in _SHORT_RULES.items():
    rule(_op)(_short)
