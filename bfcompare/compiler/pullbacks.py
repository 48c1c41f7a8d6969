"""Derivatives for the reverse pass, on plain arrays with a leading particle axis.

A pullback takes `g`, the gradient with respect to an operation's result `y`, and gives that with
respect to its arguments. The reverse pass sums whatever an argument was broadcast over. The rules
for matrices are those of Giles (2008) and Murray (2016).
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bfcompare.compiler import kernels
from bfcompare.compiler.kernels import Array

#: Takes the positions of the wanted arguments, g, y, the arguments and the detail. None is zero.
type Pullback = Callable[..., Sequence[Array | None]]

#: The relative step that balances rounding against truncation in a central difference.
_STEP = 6e-6


def each(*rules: Callable[..., Array] | None) -> Pullback:
    """From a rule for each argument."""

    def pullback(wanted: Sequence[int], *values: Any) -> list[Array | None]:
        return [rule(*values) if (rule := rules[index]) else None for index in wanted]

    return pullback


def nothing(wanted: Sequence[int], *_: Any) -> list[None]:
    return [None] * len(wanted)


def slopes(kernel: Callable[..., Array], known: Sequence[Callable[..., Any] | None]) -> Pullback:
    """For an elementwise function, from its derivatives, or by differences if none are known."""

    def by_difference(index: int, args: Sequence[Array]) -> Array:
        step = _STEP * (np.abs(args[index]) + _STEP)
        up, down = ([*args[:index], args[index] + s, *args[index + 1 :]] for s in (step, -step))
        return (kernel(*up) - kernel(*down)) / (2 * step)

    def pullback(wanted: Sequence[int], g: Array, y: Array, *args: Array) -> list[Array]:
        return [
            _times(g, rule(y, *args) if known and (rule := known[i]) else by_difference(i, args))
            for i in wanted
        ]

    return pullback


def _times(g: Array, slope: Any) -> Array:
    if isinstance(slope, float):
        return g if slope == 1 else g * slope
    product = g * slope
    # A branch that was not taken has no say, even if its slope is infinite or undefined.
    return np.where(g == 0, 0, product) if np.isnan(product.sum()) else product


def by_differences(function: Callable[[Array], Array], points: Array) -> Array:
    """The gradient of a black box that takes rows, from two evaluations for each column."""
    gradient = np.empty(points.shape)
    for column, steps in enumerate(_STEP * (np.abs(points.T) + _STEP**0.5)):
        moved = np.tile(points, (2, 1))
        moved[:, column] += np.concatenate([steps, -steps])
        up, down = function(moved).reshape(2, -1)
        gradient[:, column] = (up - down) / (2 * steps)
    return gradient


def log_normal(x: Array) -> Array:
    return -0.5 * (np.square(x) + np.log(2 * np.pi))


def where(wanted: Sequence[int], g: Array, y: Array, condition: Array, *_: Array) -> list[Array]:
    return [np.where(condition, g, 0) if i == 1 else np.where(condition, 0, g) for i in wanted]


def check(g: Array, y: Array, x: Array, valid: Array, _message: str) -> Array:
    return np.where(valid.reshape(-1, *(1,) * (g.ndim - 1)), g, 0)


def reshape(g: Array, y: Array, x: Array, _shape: Any) -> Array:
    return g.reshape(len(g), *x.shape[1:])


def take(g: Array, y: Array, x: Array, index: Array) -> Array:
    return kernels.scatter(g.reshape(len(g), -1), index.ravel(), x.shape[1:])


def scatter(g: Array, y: Array, x: Array, index: Array, _shape: Any) -> Array:
    return kernels.take(g, index)


def segment_sums(g: Array, y: Array, x: Array, starts: Array) -> Array:
    return g.repeat(np.diff(starts, append=x.shape[-1]), axis=-1)


def item(g: Array, y: Array, joined: Array, start: int, *_: Any) -> Array:
    result = np.zeros_like(joined)
    result[:, start : start + g[0].size] = g.reshape(len(g), -1)
    return result


def concatenate(wanted: Sequence[int], g: Array, y: Array, *parts_and_axis: Any) -> list[Array]:
    *parts, axis = parts_and_axis
    pieces = np.split(g, np.cumsum([part.shape[axis + 1] for part in parts]), axis + 1)
    return [pieces[index] for index in wanted]


def gather(wanted: Sequence[int], g: Array, y: Array, x: Array, *indices: Array) -> list[Array]:
    result = np.zeros((len(g), *x.shape[1:]))
    np.add.at(result, kernels.gather_key(result, indices), g)
    return [result]


def spread(g: Array, y: Array, x: Array, axes: tuple[int, ...]) -> Array:
    return np.broadcast_to(np.expand_dims(g, axes), (len(g), *x.shape[1:]))


def prod(g: Array, y: Array, x: Array, axes: tuple[int, ...]) -> Array:
    zero = x == 0
    others = np.where(zero, 1, x).prod(axes, keepdims=True) / np.where(zero, 1, x)
    return np.expand_dims(g, axes) * others * (zero.sum(axes, keepdims=True) == zero)


def extreme(g: Array, y: Array, x: Array, axes: tuple[int, ...]) -> Array:
    chosen = x == np.expand_dims(y, axes)
    return np.expand_dims(g, axes) * chosen / chosen.sum(axes, keepdims=True)


def logsumexp(g: Array, y: Array, x: Array, axes: tuple[int, ...]) -> Array:
    return _times(np.expand_dims(g, axes), np.exp(x - np.expand_dims(y, axes)))


def cumsum(g: Array, y: Array, x: Array, axis: int) -> Array:
    return np.flip(np.flip(g, axis).cumsum(axis), axis)


def cumprod(g: Array, y: Array, x: Array, axis: int) -> Array:
    return cumsum(g * y, y, x, axis) / x


def logcumsumexp(g: Array, y: Array, x: Array, axis: int) -> Array:
    def of_one_sign(size: Array) -> Array:
        later = kernels.logcumsumexp(np.flip(np.log(size) - y, axis), axis)
        return np.exp(x + np.flip(later, axis))

    return of_one_sign(np.maximum(g, 0)) - of_one_sign(np.maximum(-g, 0))


def cholesky(g: Array, factor: Array, x: Array) -> Array:
    """The kernel reads only the lower triangle, so the whole derivative goes there."""
    lower = np.tril(np.ones(x.shape[-2:])) - np.eye(x.shape[-1]) / 2
    inner = _solve_transposed(factor, (factor.mT @ np.tril(g)) * lower)
    both = _solve_transposed(factor, inner.mT)
    return (both + both.mT) * lower


def _solve_transposed(lower: Array, b: Array) -> Array:
    return kernels.solve_lower(lower, b, transposed=True)


def solve(wanted: Sequence[int], g: Array, y: Array, matrix: Array, b: Array) -> list[Array]:
    of_b = kernels.solve(matrix.mT, g)
    return [of_b if index else -of_b @ y.mT for index in wanted]


def solve_lower(wanted: Sequence[int], g: Array, y: Array, matrix: Array, b: Array) -> list[Array]:
    of_b = _solve_transposed(matrix, g)
    return [of_b if index else -np.tril(of_b @ y.mT) for index in wanted]


def det(g: Array, y: Array, x: Array) -> Array:
    return (g * y)[..., None, None] * kernels.inverse(x).mT
