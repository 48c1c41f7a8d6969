"""The one table of operations: each one's kernel, derivative, cost and algebraic properties.

Every array has a leading particle axis, of length one for a constant.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntFlag, auto
from typing import Any

import numpy as np
from scipy import special

from bfcompare.compiler import kernels
from bfcompare.compiler import pullbacks as back
from bfcompare.compiler.pullbacks import Pullback, each, slopes


class Trait(IntFlag):
    #: It works entry by entry, and its kernel can write into a given array.
    ELEMENTWISE = auto()
    #: Every entry of the result is an entry of its only argument.
    MOVE = auto()
    #: It combines the entries along the axes in its detail.
    REDUCTION = auto()
    #: The result may share memory with an argument.
    VIEW = auto()
    #: It is linear in all of its arguments together.
    LINEAR = auto()
    #: It is linear in each argument, while the others are fixed.
    PRODUCT = auto()
    CONVEX = auto()
    CONCAVE = auto()
    #: It jumps or has a corner by design, so a zero or an infinity after it is meant.
    PIECEWISE = auto()
    #: Finite arguments give a finite result, in exact arithmetic.
    FINITE = auto()
    #: Finite arguments give a positive result.
    POSITIVE = auto()
    #: Positive arguments give a positive result.
    KEEPS_POSITIVE = auto()
    #: The result lies between 0 and 1, and ``1 - f(x) = f(-x)``.
    PROBABILITY = auto()
    #: The result overflows or underflows long before its log does.
    EXPONENTIAL = auto()
    #: The log of the result can be had from the logs of its arguments.
    KEEPS_LOGS = auto()
    #: It calls Python code that holds the interpreter and may not be reentrant.
    FOREIGN = auto()
    #: It is an unbiased estimate of an integral, whose noise is small only near the posterior.
    NOISY = auto()
    #: It stands for many parameters that have been integrated out.
    MARGINAL = auto()


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    kernel: Callable[..., Any]
    #: None for a black box.
    pullback: Pullback | None
    #: Rough nanoseconds an entry, or a function from the expression to its total. Costs size the
    #: work, so they must not depend on the machine: a seed gives the same result everywhere.
    cost: float | Callable[[Any], float] = 0.4
    traits: frozenset[Trait] = frozenset()
    #: The arguments in which it is linear while the others are fixed, if that is not all of them.
    linear_in: tuple[int, ...] = ()
    #: For an operation with a body: its degree from those of its arguments, as in `forms.degrees`.
    degree: Callable[[Sequence[int]], int] | None = None
    #: For a recurrence of one series: from its arguments and that series to its start and steps.
    ahead: Callable[[Sequence[Any], Any], Any] | None = None
    #: How many NumPy calls one evaluation makes.
    calls: int = 1


def operation(
    name: str,
    kernel: Callable[..., Any],
    pullback: Pullback | None,
    cost: float | Callable[[Any], float] = 0.4,
    traits: int = 0,
    **more: Any,
) -> Operation:
    # Membership of a set is several times quicker than a test of a flag.
    found = frozenset(Trait(traits))
    return Operation(name, kernel, pullback, cost, found, **more)


def _entrywise(
    name: str,
    *derivatives: Callable[..., Any] | None,
    cost: float = 0.4,
    traits: int = 0,
    **more: Any,
) -> Operation:
    """A ufunc of NumPy or SciPy, unless `kernels` has its own. Derivatives take (y, *args)."""
    library = np if isinstance(getattr(np, name, None), np.ufunc) else special
    kernel = getattr(kernels, name, None) or getattr(library, name)
    return operation(
        name, kernel, slopes(kernel, derivatives), cost, traits | T.ELEMENTWISE, **more
    )


def _step(name: str) -> Operation:
    return operation(name, getattr(np, name), back.nothing, traits=T.ELEMENTWISE | T.PIECEWISE)


def _reduction(name: str, pullback: Pullback, traits: int) -> Operation:
    kernel = getattr(np.ndarray, name)
    return operation(name, kernel, pullback, traits=traits | T.REDUCTION | _KEEPS_RANGE)


def _move(name: str, kernel: Callable[..., Any], pullback: Any, cost: float = 0.0) -> Operation:
    traits = T.MOVE | T.VIEW | T.LINEAR | _KEEPS_RANGE | T.KEEPS_LOGS
    return operation(name, kernel, each(pullback), cost, traits)


def _matrix_cost(node: Any) -> float:
    return node.args[0].size * (20 + 0.1 * node.args[0].shape[-1])


T = Trait
_KEEPS_RANGE = T.FINITE | T.KEEPS_POSITIVE
_ARITHMETIC = _KEEPS_RANGE | T.KEEPS_LOGS
_CDF = T.POSITIVE | T.PROBABILITY | T.EXPONENTIAL
_CORNER = _KEEPS_RANGE | T.PIECEWISE
#: The costs of a quick function such as exp, of a few of those, and of a special function.
_QUICK, _SEVERAL, _SPECIAL, _ITERATIVE = 1.0, 3.0, 15.0, 200.0
_ERF_SLOPE = 2 / np.sqrt(np.pi)

_TABLE = [
    _entrywise("add", lambda *_: 1.0, lambda *_: 1.0, traits=_ARITHMETIC | T.LINEAR),
    _entrywise("subtract", lambda *_: 1.0, lambda *_: -1.0, traits=T.FINITE | T.LINEAR),
    _entrywise("multiply", lambda y, a, b: b, lambda y, a, b: a, traits=_ARITHMETIC | T.PRODUCT),
    _entrywise(
        "true_divide",
        lambda y, a, b: 1 / b,
        lambda y, a, b: -y / b,
        traits=T.KEEPS_POSITIVE | T.KEEPS_LOGS,
        linear_in=(0,),
    ),
    _entrywise("negative", lambda y, x: -1.0),
    _entrywise("reciprocal", lambda y, x: -y * y),
    _entrywise("square", lambda y, x: 2 * x, traits=_ARITHMETIC | T.CONVEX),
    _entrywise("sqrt", lambda y, x: 0.5 / y, cost=_QUICK, traits=T.KEEPS_POSITIVE | T.KEEPS_LOGS),
    _entrywise(
        "power",
        lambda y, x, p: p * x ** (p - 1.0),
        lambda y, x, p: special.xlogy(y, x),
        cost=_SEVERAL,
        traits=T.KEEPS_LOGS,
    ),
    _entrywise("exp", lambda y, x: y, cost=_QUICK, traits=T.POSITIVE | T.EXPONENTIAL | T.CONVEX),
    _entrywise("expm1", lambda y, x: np.exp(x), cost=_QUICK, traits=T.FINITE),
    _entrywise("log", lambda y, x: 1 / x, cost=_QUICK),
    _entrywise("log1p", lambda y, x: 1 / (1 + x), cost=_QUICK),
    _entrywise("log1mexp", lambda y, x: -1 / np.expm1(-x), cost=_SEVERAL),
    _entrywise(
        "logaddexp",
        lambda y, a, b: np.exp(a - y),
        lambda y, a, b: np.exp(b - y),
        cost=_SEVERAL,
        traits=T.FINITE,
    ),
    _entrywise("sigmoid", lambda y, x: y * kernels.sigmoid(-x), cost=_SEVERAL, traits=_CDF),
    _entrywise(
        "softplus", lambda y, x: kernels.sigmoid(x), cost=_SEVERAL, traits=T.POSITIVE | T.CONVEX
    ),
    _entrywise("ndtr", lambda y, x: np.exp(back.log_normal(x)), cost=_SPECIAL, traits=_CDF),
    _entrywise(
        "log_ndtr",
        lambda y, x: np.exp(back.log_normal(x) - y),
        cost=_SPECIAL,
        traits=T.FINITE | T.CONCAVE,
    ),
    _entrywise("erf", lambda y, x: _ERF_SLOPE * np.exp(-x * x), cost=_SPECIAL),
    _entrywise("erfc", lambda y, x: -_ERF_SLOPE * np.exp(-x * x), cost=_SPECIAL),
    _entrywise("erfcx", lambda y, x: 2 * x * y - _ERF_SLOPE, cost=_SPECIAL),
    _entrywise("gammaln", lambda y, x: special.psi(x), cost=_SPECIAL),
    _entrywise("gamma", lambda y, x: y * special.psi(x), cost=_SPECIAL),
    _entrywise("sin", lambda y, x: np.cos(x), cost=_SPECIAL, traits=T.FINITE),
    _entrywise("cos", lambda y, x: -np.sin(x), cost=_SPECIAL, traits=T.FINITE),
    _entrywise("tan", lambda y, x: 1 + y * y),
    _entrywise("sinh", lambda y, x: np.cosh(x), traits=T.FINITE),
    _entrywise("cosh", lambda y, x: np.sinh(x), traits=T.POSITIVE),
    _entrywise("tanh", lambda y, x: 1 - y * y, traits=T.FINITE),
    _entrywise("arctan", lambda y, x: 1 / (1 + x * x)),
    _entrywise("arcsinh", lambda y, x: 1 / np.hypot(1, x)),
    _entrywise("abs", lambda y, x: np.sign(x), traits=T.FINITE | T.PIECEWISE),
    _entrywise("maximum", lambda y, a, b: a >= b, lambda y, a, b: a < b, traits=_CORNER),
    _entrywise("minimum", lambda y, a, b: a <= b, lambda y, a, b: a > b, traits=_CORNER),
    _entrywise("mod", lambda *_: 1.0, lambda y, a, b: -(a // b), traits=T.PIECEWISE),
    operation(
        "where", kernels.where, back.where, _QUICK, T.ELEMENTWISE | _CORNER, linear_in=(1, 2)
    ),
    *map(_entrywise, ("exp2", "log2", "log10", "arcsin", "arccos", "arccosh", "arctanh")),
    *map(_entrywise, ("arctan2", "erfinv", "erfcinv", "ndtri_exp", "psi", "owens_t")),
    *map(_entrywise, ("j0", "j1", "jv", "i0", "i1", "i0e", "i1e")),
    *(
        _entrywise(name, cost=_ITERATIVE)
        for name in ("betainc", "gammainc", "gammaincc", "hyp2f1", "ive", "kve")
    ),
    *(_entrywise(name, cost=_ITERATIVE) for name in ("betaincinv", "gammaincinv", "gammainccinv")),
    *map(_step, ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")),
    *map(_step, ("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "isnan", "isinf")),
    *map(_step, ("sign", "floor", "ceil", "trunc", "rint", "floor_divide")),
    operation("cast", np.ndarray.astype, each(lambda g, *_: g), traits=T.FINITE | T.PIECEWISE),
    operation("check", kernels.check, each(back.check, None), traits=T.VIEW | T.PIECEWISE),
    _move("reshape", kernels.reshape, back.reshape),
    _move("transpose", np.transpose, lambda g, y, x, order: g.transpose(np.argsort(order))),
    _move("broadcast", kernels.broadcast, lambda g, *_: g),
    _move("take", kernels.take, back.take, _QUICK),
    operation("item", kernels.item, each(back.item), 0.0, T.VIEW | T.LINEAR),
    operation("concatenate", kernels.concatenate, back.concatenate, _QUICK, _ARITHMETIC | T.LINEAR),
    operation("gather", kernels.gather, back.gather, _SEVERAL, linear_in=(0,)),
    operation("scatter", kernels.scatter, each(back.scatter), traits=T.LINEAR),
    operation("segment_sums", kernels.segment_sums, each(back.segment_sums), _QUICK, T.LINEAR),
    _reduction("sum", each(back.spread), T.LINEAR | T.KEEPS_LOGS),
    _reduction("prod", each(back.prod), T.KEEPS_LOGS),
    *(_reduction(name, each(back.extreme), T.PIECEWISE) for name in ("max", "min")),
    *(_reduction(name, back.nothing, T.PIECEWISE) for name in ("all", "any")),
    operation(
        "logsumexp", kernels.logsumexp, each(back.logsumexp), _SEVERAL, T.REDUCTION | T.FINITE
    ),
    operation("cumsum", np.cumsum, each(back.cumsum), traits=_ARITHMETIC | T.LINEAR),
    operation("cumprod", np.cumprod, each(back.cumprod), traits=_ARITHMETIC),
    operation("logcumsumexp", kernels.logcumsumexp, each(back.logcumsumexp), _SEVERAL, T.FINITE),
    operation(
        "norm",
        kernels.sum_of_squares,
        each(lambda g, y, x: 2 * g[:, None] * x),
        traits=T.FINITE | T.CONVEX,
    ),
    operation(
        "linear",
        kernels.linear,
        each(lambda g, y, x, matrix: g @ matrix),
        lambda node: node.size * (0.2 + 0.04 * node.args[0].size),
        T.LINEAR | T.FINITE,
    ),
    operation(
        "matmul",
        np.matmul,
        each(lambda g, y, a, b: g @ b.mT, lambda g, y, a, b: a.mT @ g),
        traits=T.PRODUCT | T.FINITE,
    ),
    operation(
        "cholesky",
        kernels.cholesky,
        each(back.cholesky),
        lambda node: node.size * (3 + 0.02 * node.shape[-1]),
    ),
    operation("solve", kernels.solve, back.solve, _SEVERAL, linear_in=(1,)),
    operation("solve_lower", kernels.solve_lower, back.solve_lower, _SEVERAL, linear_in=(1,)),
    operation("inverse", kernels.inverse, each(lambda g, y, x: -y.mT @ g @ y.mT), _matrix_cost),
    operation("det", np.linalg.det, each(back.det), _matrix_cost),
]
OPERATIONS = {entry.name: entry for entry in _TABLE}

#: The leaves of an expression.
CONSTANT, INPUT = (operation(name, np.asarray, back.nothing, 0.0) for name in ("constant", "input"))
