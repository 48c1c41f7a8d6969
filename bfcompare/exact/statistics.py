"""Likelihood ratios of classical statistics against their nulls, accurate far into the tails."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, hyp2f1

Array = NDArray[Any]

_STEPS = np.linspace(-3.0, 1.7, 32)
_NODES, _NODE_WEIGHTS = 3 * np.sinh(_STEPS), np.cosh(_STEPS)


def noncentral_t(t: float, df: float, noncentrality: Array) -> Array:
    """The log density of t at each noncentrality, less that at zero."""
    # With v the scaled root of the chi-square, the density is an integral of
    # v^df exp(-v^2 / 2 + tilt v), taken by the trapezoid rule around its mode in log v.
    shifts = np.append(noncentrality, 0.0)
    tilt = shifts * (t / np.sqrt(df + t**2))
    root = np.sqrt(np.square(tilt) + 4 * (df + 1))
    mode = np.where(tilt > 0, (tilt + root) / 2, 2 * (df + 1) / (root + np.abs(tilt)))
    width = (np.square(mode) + df + 1) ** -0.5
    offsets = width[:, None] * _NODES
    growth = np.expm1(offsets)
    falls = (df + 1) * (offsets - growth) - 0.5 * np.square(mode[:, None] * growth)
    area = np.exp(np.maximum(falls, -100)) @ _NODE_WEIGHTS * width
    height = (df + 1) * np.log(mode / mode[-1]) - 0.5 * np.square((df + 1) / mode)
    logs = height + np.log(area) - 0.5 * np.square(shifts) * (df / (df + t**2))
    return logs[:-1] - logs[-1]


def correlation(r: float, n: int, rho: Array) -> Array:
    """The log density of a sample correlation at each true one, less that at zero."""
    z = np.append((1 + rho * r) / 2, 0.5)
    if n < 40:
        series = hyp2f1(0.5, 0.5, n - 0.5, z)
    else:  # SciPy overflows near z = 1, and the series needs few terms
        k = np.arange(24)
        series = np.polynomial.polynomial.polyval(
            z, np.cumprod([1, *((k + 0.5) ** 2 / (k + n - 0.5) / (k + 1))])
        )
    powers = (n - 1) / 2 * np.log1p(-np.square(rho)) - (n - 1.5) * np.log1p(-rho * r)
    return powers + np.log(series[:-1] / series[-1])


def log_variance_ratio(ratio: float, df: tuple[int, int], true_ratio: Array) -> Array:
    """The log density of a ratio of sample variances."""
    x = np.log(ratio / true_ratio * df[0] / df[1])
    a, b = df[0] / 2, df[1] / 2
    return a * x - (a + b) * np.logaddexp(0, x) - betaln(a, b) - np.log(ratio)
