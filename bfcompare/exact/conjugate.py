"""Log marginal likelihoods of conjugate models, with every constant kept."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln, xlog1py, xlogy

Array = NDArray[Any]


def normal(x: Array, sigma: float, mean: float, sd: float = 0.0) -> float:
    """``x ~ Normal(mu, sigma)`` with ``mu ~ Normal(mean, sd)``."""
    n, average = len(x), x.mean()
    inflation = n * (sd / sigma) ** 2
    squares = np.square(x - average).sum() + n * (average - mean) ** 2 / (1 + inflation)
    return float(
        -0.5 * (n * np.log(2 * np.pi * sigma**2) + np.log1p(inflation) + squares / sigma**2)
    )


def poisson_gamma(counts: Array, exposure: Array | float, shape: float, rate: float) -> float:
    """``counts ~ Poisson(exposure * r)`` with one ``r ~ Gamma(shape, rate)``."""
    total, time = counts.sum(), np.broadcast_to(exposure, counts.shape).sum()
    data = (xlogy(counts, exposure) - gammaln(counts + 1)).sum()
    prior = shape * np.log(rate) - gammaln(shape)
    return float(data + prior + gammaln(shape + total) - (shape + total) * np.log(rate + time))


def categorical_dirichlet(counts: Array, concentration: ArrayLike) -> float:
    """A sequence with these counts. Each row has probabilities of its own, from a Dirichlet."""
    alpha = np.broadcast_to(concentration, counts.shape)
    rows = gammaln(alpha.sum(-1)) - gammaln((alpha + counts).sum(-1))
    return float(rows.sum() + (gammaln(alpha + counts) - gammaln(alpha)).sum())


def orderings(counts: Array) -> float:
    """The log of the number of sequences with these counts, row by row."""
    return float(gammaln(counts.sum(-1) + 1).sum() - gammaln(counts + 1).sum())


def bernoulli(successes: float, failures: float, p: ArrayLike) -> Array:
    """The log probability of one sequence, at each `p`."""
    return xlogy(successes, p) + xlog1py(failures, np.negative(p))
