"""Log marginal likelihoods of conjugate models, with every constant kept.

Those for counts are the likelihood times the prior over the posterior, all at the posterior mean.
Each of the three is a product of Poisson terms, which `kernels` evaluates without cancellation.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit

from bfcompare.exact.kernels import log_odds_fall, log_poisson, log_poisson_peak

Array = NDArray[Any]


def normal(x: Array, sigma: float, mean: float, sd: float = 0.0) -> float:
    """``x ~ Normal(mu, sigma)`` with ``mu ~ Normal(mean, sd)``."""
    # Measuring from one of the values keeps the digits that a large common offset would take.
    n, gaps = len(x), x - x[0]
    error = sigma / np.sqrt(n)
    spread = np.hypot(error, sd)
    z = np.append((gaps - gaps.mean()) / sigma, (x[0] - mean + gaps.mean()) / spread)
    with np.errstate(over="ignore"):
        squares = z @ z
    return float(
        np.log(error) - np.log(spread) - n * np.log(np.sqrt(2 * np.pi) * sigma) - squares / 2
    )


def poisson_gamma(counts: Array, exposure: Array | float, shape: float, rate: float) -> float:
    """``counts ~ Poisson(exposure * r)`` with one ``r ~ Gamma(shape, rate)``."""
    after = shape + counts.sum(dtype=float), rate + np.broadcast_to(exposure, counts.shape).sum()
    at_mean = log_poisson(counts, exposure * after[0] / after[1]).sum()
    return float(at_mean + gamma_prior_over_posterior(shape, rate, *after))


def gamma_prior_over_posterior(shape: Any, rate: Any, new_shape: Any, new_rate: Any) -> float:
    """The log ratio of two gamma densities at the second's mean, summed over entries."""
    prior = log_poisson(shape, rate * (new_shape / new_rate)) + np.log(shape)
    return float(np.sum(prior - log_poisson_peak(new_shape) - np.log(new_shape)))


def multinomial(counts: Array, p: ArrayLike) -> Array:
    """The log probability of each row of counts, given its total."""
    totals = counts.sum(-1, dtype=float, keepdims=True)
    return log_poisson(counts, totals * p).sum(-1) - log_poisson_peak(totals[..., 0])


def binomial(successes: float, failures: float, log_odds: Array) -> Array:
    """The log probability of these counts, at each log odds of success."""
    if not (successes and failures):
        return successes * log_expit(log_odds) + failures * log_expit(-log_odds)
    peak = log_poisson_peak([successes, failures, successes + failures]) @ [1, 1, -1]
    return peak + log_odds_fall(log_odds - np.log(successes / failures), successes, failures)


def hypergeometric(table: Array) -> float:
    """The log probability of a table given both margins, if its rows share their probabilities."""
    pooled = table.sum(axis=0, dtype=float)
    logs = multinomial(np.vstack([table, pooled]), pooled / pooled.sum())
    return float(logs[:-1].sum() - logs[-1])


def multinomial_dirichlet(counts: Array, concentration: ArrayLike) -> float:
    """Counts given their row's total. Each row has probabilities of its own, from a Dirichlet."""
    prior = np.broadcast_to(concentration, counts.shape).astype(float)
    posterior = prior + counts
    at_mean = multinomial(counts, posterior / posterior.sum(-1, keepdims=True)).sum()
    return float(at_mean + dirichlet_prior_over_posterior(prior, posterior))


def dirichlet_prior_over_posterior(prior: Array, posterior: Array) -> float:
    """The log ratio of two Dirichlet densities at the second's mean, summed over rows."""
    # A Dirichlet density is a multinomial probability of its weights, times their product over
    # their sum, over the product of p. The last is the same for the prior and the posterior.
    before, after = multinomial(
        np.array([prior, posterior]), posterior / posterior.sum(-1, keepdims=True)
    )
    growth = np.log(posterior / prior).sum(-1) - np.log(posterior.sum(-1) / prior.sum(-1))
    return float(np.sum(before - after - growth))


def categorical_dirichlet(counts: Array, concentration: ArrayLike) -> float:
    """As `multinomial_dirichlet`, for one sequence with these counts."""
    alpha, seen = np.broadcast_to(concentration, counts.shape), counts > 0
    cells = _log_rising_factorial(alpha[seen], counts[seen])
    return float(cells.sum() - _log_rising_factorial(alpha.sum(-1), counts.sum(-1)).sum())


def _log_rising_factorial(start: Array, length: Array) -> Array:
    """``gammaln(start + length) - gammaln(start)``, for a start of any size."""
    end = start + length
    powers = length * (np.log(end) - 1) + (start - 1) * np.log1p(length / start)
    return powers + log_poisson_peak(start) - log_poisson_peak(end)
