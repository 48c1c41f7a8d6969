"""Marginal likelihoods of t-tests, by quadrature over the effect size."""

import numpy as np
from scipy.special import log_expit, logsumexp

from bfcompare.exact.priors import Known, Region, log_expectation, log_student
from bfcompare.exact.statistics import log_variance_ratio, noncentral_t


def equal_variances(t: float, size: float, df: int, prior: Known, region: Region) -> float | None:
    """The log Bayes factor against no effect, where the noncentrality is ``delta * sqrt(size)``."""
    root = np.sqrt(size)
    peak = t / root, np.sqrt(1 + t**2 / (2 * df)) / root
    return log_expectation(lambda delta: noncentral_t(t, df, delta * root), prior, peak, region)


def unequal_variances(
    gap: float, ratio: float, sizes: tuple[int, int], prior: Known, region: Region | None
) -> float | None:
    """The log density of the difference of means and the ratio of variances; no region is the null.

    Given the true ratio of variances this is an ordinary t-test, so average those over it.
    """
    df = sizes[0] - 1, sizes[1] - 1
    steps = np.linspace(-4, 4, 65)
    width = np.sqrt(2 / df[0] + 2 / df[1])
    log_ratios = np.log(ratio) + width * np.sinh(steps)
    true_ratios = np.exp(log_ratios)
    variance = (df[0] * ratio / true_ratios + df[1]) / sum(df)
    spreads = true_ratios / sizes[0] + 1 / sizes[1]
    errors = np.sqrt(variance * spreads)
    terms = log_expit(log_ratios) + log_expit(-log_ratios) + np.log(width * np.cosh(steps) / 8)
    terms += (
        log_variance_ratio(ratio, df, true_ratios)
        + log_student(gap / errors, sum(df))
        - np.log(errors)
    )
    if region is not None:
        effective = (true_ratios + 1) / 2 / spreads
        given = [
            equal_variances(gap / e, n, sum(df), prior, region)
            for e, n in zip(errors, effective, strict=True)
        ]
        if None in given:
            return None
        terms += np.array(given)
    return float(logsumexp(terms))
