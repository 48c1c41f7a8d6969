"""Rows that are alike are computed once, and give the same sum."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from support import model_of

import bfcompare as bf
from bfcompare.model.density import Density


def densities(rows):
    """The cost of an ordinal and a zero-inflated likelihood, our value of them, and SciPy's."""
    rng = np.random.default_rng(0)
    x, group = rng.integers(2, size=(rows, 2)).astype(float), rng.integers(3, size=rows)
    ratings, counts, cuts = rng.integers(4, size=rows), rng.poisson(1, rows), np.array([-1.0, 0, 1])

    def build():
        b = pm.Normal("b", shape=5)
        eta = x @ b[:2] + b[2:][group]
        pm.OrderedLogistic("rating", eta, cuts, observed=ratings)
        pm.ZeroInflatedPoisson("count", pm.math.sigmoid(b[0]), pm.math.exp(eta), observed=counts)

    with np.errstate(all="ignore"):
        density, b = Density(bf.Hypothesis(model_of(build)).read()[0]), rng.normal(size=5)
    eta, edges, share = x @ b[:2] + b[2:][group], np.r_[-np.inf, cuts, np.inf], special.expit(b[0])
    expected = np.log(special.expit(edges[ratings + 1] - eta) - special.expit(edges[ratings] - eta))
    expected += np.log(share * stats.poisson.pmf(counts, np.exp(eta)) + (1 - share) * (counts == 0))
    return density.cost, density(b[:, None])[1][0], expected.sum()


def test_cost_does_not_grow_with_repeats():
    (few, *first), (many, *second) = densities(1000), densities(20_000)
    assert many < 1.5 * few
    for ours, expected in (first, second):
        assert ours == pytest.approx(expected, rel=1e-10)
