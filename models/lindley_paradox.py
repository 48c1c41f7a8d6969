"""Lindley's paradox: a result with p = 0.01 can be strong evidence for the null.

The sample mean always lies 2.58 standard errors from zero. As n grows, or the prior widens, that
mean becomes a smaller and smaller part of what the alternative predicted.
"""

import numpy as np
import pymc as pm
from scipy import stats

import bfcompare as bf

Z = stats.norm.isf(0.01 / 2)


def hypotheses(n=100, prior_sd=1.0):
    error = 1 / np.sqrt(n)
    with pm.Model() as null:
        pm.Normal("mean", 0, error, observed=Z * error)

    with pm.Model() as effect:
        pm.Normal("mean", pm.Normal("mu", 0, prior_sd), error, observed=Z * error)

    return {"null": null, "effect": effect}


def by_sample_size():
    return bf.sensitivity(hypotheses, n=10 ** np.arange(1, 8), random_seed=1)


def by_prior_width():
    return bf.sensitivity(hypotheses, prior_sd=[0.1, 0.3, 1, 3, 10, 30, 100], random_seed=1)


if __name__ == "__main__":
    print(by_sample_size(), by_prior_width(), sep="\n\n")
