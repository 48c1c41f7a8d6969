"""Elementwise arithmetic that simplifies as it builds.

The rules do two jobs. They keep densities in logs, so that ``log(exp(x))`` survives ``x = -5000``,
which vague priors reach. And they drop work: guards that can never fire, and passes over the rows
of the data that can be made on the parameters instead.
"""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
from scipy import special

from bfcompare.target.batch import kernels
from bfcompare.target.batch.expression import (
    MOVES,
    Expr,
    apply,
    broadcast,
    common_shape,
    constant,
    move_like,
    pad,
    reshape,
)

_MIRRORED = {
    "less": "greater",
    "less_equal": "greater_equal",
    "greater": "less",
    "greater_equal": "less_equal",
    "equal": "equal",
    "not_equal": "not_equal",
}
_ONTO_POSITIVE = {"exp", "cosh", "sigmoid", "softplus", "ndtr"}
_KEEP_POSITIVE = {"add", "multiply", "true_divide", "sqrt", "square", "maximum", "minimum", "where"}
_KEEP_FINITE = {
    *_ONTO_POSITIVE,
    *("add", "subtract", "multiply", "square", "abs", "maximum", "minimum", "where"),
    *("sin", "cos", "sinh", "tanh", "log_ndtr"),
}


@cache
def kernel_named(op: str) -> Any:
    """The function for an operation, if there is one that can write into a given array."""
    if op in ("sigmoid", "softplus", "log1mexp", "gammaln", "where"):
        return getattr(kernels, op)
    candidates = getattr(np, op, None), getattr(special, op, None)
    return next((f for f in candidates if isinstance(f, np.ufunc)), None)


def call(op: str, *operands: Expr | float) -> Expr:
    """Apply the NumPy or SciPy function of this name, with broadcasting."""
    args = [x if isinstance(x, Expr) else constant(x) for x in operands]
    if all(arg.constant for arg in args):
        kernel = special.gammaln if op == "gammaln" else kernel_named(op)
        return constant(kernel(*(arg.value for arg in args)))
    shape = common_shape(*(arg.shape for arg in args))
    args = [pad(_compact(arg), len(shape)) for arg in args]
    if 0 in shape:
        return broadcast(_build(op, *args), shape)
    rule = _RULES.get(op)
    simpler = rule(*args) if rule else _decided(op, *args) if op in _MIRRORED else None
    return broadcast(simpler or _before_move(op, args) or _build(op, *args), shape)


def add_all(terms: list[Expr]) -> Expr:
    return reduce(lambda a, b: call("add", a, b), terms) if terms else constant(0.0)


def cast(x: Expr, dtype: np.dtype[Any]) -> Expr:
    if x.probe.dtype == dtype:
        return x
    return apply("cast", np.ndarray.astype, [x], dtype, finite=x.finite)


def check(log_density: Expr, valid: Expr, message: str) -> Expr:
    """The log density where a distribution's parameters are valid, and -inf elsewhere."""
    if valid.constant and valid.value:
        return log_density
    return apply("check", kernels.check, [log_density, valid], message)


def linear(matrix: np.ndarray[Any, Any], vector: Expr) -> Expr:
    """A constant matrix times a vector."""
    finite = vector.finite and bool(np.isfinite(matrix).all())
    return apply("linear", kernels.linear, [cast(vector, matrix.dtype)], matrix, finite=finite)


def _build(op: str, *args: Expr) -> Expr:
    values = args[1:] if op == "where" else args
    finite = all(arg.finite for arg in values)
    positive = finite and (
        op in _ONTO_POSITIVE
        or (op in _KEEP_POSITIVE and all(arg.positive for arg in values))
        or (op == "power" and args[0].positive)
    )
    defined = op in _KEEP_FINITE or (op in ("log", "true_divide") and args[-1].positive)
    finite = positive or (finite and defined)
    return apply(op, kernel_named(op), args, finite=finite, positive=positive, elementwise=True)


def _compact(x: Expr) -> Expr:
    """Drop repetition that broadcasting will put back."""
    if x.op == "broadcast":
        return x.args[0]
    if x.constant and x.size > 1 and (x.value == x.value.flat[0]).all():
        return constant(x.value.flat[0])
    return x


def _is(x: Expr, number: float) -> bool:
    return x.constant and x.size == 1 and x.value.item() == number


def _before_move(op: str, args: list[Expr]) -> Expr | None:
    """Work on a few parameters before, not after, they are spread over the rows."""
    arrays = [arg for arg in args if arg.size > 1] or [arg for arg in args if not arg.constant]
    if len(arrays) != 1 or arrays[0].op not in MOVES:
        return None
    move, source = arrays[0], arrays[0].args[0]
    if source.size > move.size and not (op in ("log", "subtract") and source.positive):
        return None
    return move_like(move, call(op, *(source if a is move else reshape(a, ()) for a in args)))


def _decided(op: str, x: Expr, bound: Expr) -> Expr | None:
    """Settle a comparison with a constant that lies outside the range of the other side."""
    if x.constant:
        op, x, bound = _MIRRORED[op], bound, x
    if not (bound.constant and x.finite):
        return None
    if (bound.value <= (0 if x.positive else -np.inf)).all():
        return constant(op in ("greater", "greater_equal", "not_equal"))
    if (bound.value >= (1 if x.op in ("sigmoid", "ndtr") else np.inf)).all():
        return constant(op in ("less", "less_equal", "not_equal"))
    return None


def _regrouped(op: str, a: Expr, b: Expr) -> Expr | None:
    """Turn (large + small) + small into large + (small + small); likewise for products."""
    for outer, small in ((a, b), (b, a)):
        if outer.op == op and outer.probe.dtype.kind == "f":
            other, large = sorted(outer.args, key=lambda arg: arg.size)
            joined = math.prod(common_shape(other.shape, small.shape))
            if joined < outer.size or (other.constant and small.constant):
                return call(op, large, call(op, other, small))
    return None


def _add(a: Expr, b: Expr) -> Expr | None:
    return b if _is(a, 0) else a if _is(b, 0) else _regrouped("add", a, b)


def _subtract(a: Expr, b: Expr) -> Expr | None:
    if _is(a, 1) and b.op in ("sigmoid", "ndtr"):
        return call(b.op, call("negative", b.args[0]))
    return call("add", a, call("negative", b)) if b.constant or b.size < a.size else None


def _multiply(a: Expr, b: Expr) -> Expr | None:
    for factor, x in ((a, b), (b, a)):
        if _is(factor, 1):
            return x
        if _is(factor, 0) and x.finite:
            return factor
        if _is(factor, 0.5) and x.op == "erfc":  # how PyMC spells the normal CDF
            return call("ndtr", call("multiply", x.args[0], -np.sqrt(2)))
        if factor.constant and factor.size == 1 and x.op == "linear":
            return linear(factor.value.item() * x.detail[0], x.args[0])
    return _regrouped("multiply", a, b)


def _square(x: Expr) -> Expr | None:
    if x.op == "true_divide" and x.args[1].size < x.size:
        return call("multiply", call("square", x.args[0]), call("power", x.args[1], -2.0))
    return x.args[0] if x.op == "sqrt" and x.positive else None


def _log(x: Expr) -> Expr | None:
    match x.op:
        case "exp":
            return x.args[0]
        case "sigmoid":
            return call("negative", call("softplus", call("negative", x.args[0])))
        case "ndtr":
            return call("log_ndtr", x.args[0])
        case "multiply" | "true_divide" if x.positive:
            op = "add" if x.op == "multiply" else "subtract"
            return call(op, call("log", x.args[0]), call("log", x.args[1]))
        case "power" | "sqrt" | "square" if x.positive:
            exponent = {"sqrt": 0.5, "square": 2.0}.get(x.op) or x.args[1]
            return call("multiply", exponent, call("log", x.args[0]))
        case "where" if max(x.args[1].size, x.args[2].size) < x.size:
            return call("where", x.args[0], call("log", x.args[1]), call("log", x.args[2]))
    return None


def _log1p(x: Expr) -> Expr | None:
    if x.op == "exp":
        return call("softplus", x.args[0])
    if x.op == "multiply" and _is(x.args[1], -1) and x.args[0].op in ("sigmoid", "ndtr"):
        return call("log", call("subtract", 1.0, x.args[0]))
    return None


def _where(condition: Expr, yes: Expr, no: Expr) -> Expr | None:
    return yes if _is(condition, True) else no if _is(condition, False) else None


def _logical(absorbing: bool) -> Callable[[Expr, Expr], Expr | None]:
    def rule(a: Expr, b: Expr) -> Expr | None:
        for known, other in ((a, b), (b, a)):
            if known.constant and known.size == 1 and a.probe.dtype == b.probe.dtype == bool:
                return known if _is(known, absorbing) else other
        return None

    return rule


_RULES: dict[str, Callable[..., Expr | None]] = {
    "abs": lambda x: x if x.positive else None,
    "add": _add,
    "bitwise_and": _logical(absorbing=False),
    "bitwise_or": _logical(absorbing=True),
    "isinf": lambda x: constant(False) if x.finite else None,
    "isnan": lambda x: constant(False) if x.finite else None,
    "log": _log,
    "log1p": _log1p,
    "multiply": _multiply,
    "negative": lambda x: call("multiply", x, -np.ones((), x.probe.dtype).item()),
    "power": lambda x, p: call("square", x) if _is(p, 2) else x if _is(p, 1) else None,
    "reciprocal": lambda x: call("true_divide", 1.0, x),
    "sign": lambda x: constant(np.ones((), x.probe.dtype)) if x.positive else None,
    "square": _square,
    "subtract": _subtract,
    "true_divide": lambda a, b: a if _is(b, 1) else None,
    "where": _where,
}
