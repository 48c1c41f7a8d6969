"""Group effects that are integrated out one by one, against quadrature and closed forms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from scipy.special import logsumexp
from support import assert_right, gaussian_log_z, model_of

import bfcompare as bf
from bfcompare.reductions.group_integrals import hashed_shifts

Z, SCALES = np.linspace(-8, 8, 321), np.arange(0.001, 3, 0.002)


def evidence(model, **options):
    return bf.evidence(model, random_seed=1, progressbar=False, **options)


def poisson_groups(groups, spread=0.4, unit=1.0, width=1.0):
    """The model, the log integrand of its scale on a grid, and each group's posterior mean."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(8 * np.exp(spread * rng.normal(size=groups)))

    def build():
        effect = pm.Normal("effect", 0, pm.HalfNormal("scale", width * unit), shape=groups)
        pm.Poisson("y", 8 * pt.exp(effect / unit), observed=counts)

    levels, level_of, copies = np.unique(counts, return_inverse=True, return_counts=True)
    effects = np.outer(SCALES, Z)
    table = np.array([np.exp(k * effects - 8 * np.exp(effects)) for k in levels])
    table *= stats.norm.pdf(Z) * 0.05
    each = np.log(table.sum(2)).T + levels * np.log(8) - special.gammaln(levels + 1)
    logs = each @ copies + stats.halfnorm.logpdf(SCALES, 0, width) + np.log(0.002)
    means = ((table * effects).sum(2) / table.sum(2)) @ special.softmax(logs)
    return model_of(build), logs, means[level_of]


@pytest.mark.parametrize(
    ("groups", "spread", "unit"), [(40, 0.4, 1), (40, 0, 1), (60, 0.4, 1e6), (1500, 0.4, 1)]
)
def test_evidence_and_draws(groups, spread, unit):
    model, logs, means = poisson_groups(groups, spread, unit)
    found = evidence(model)
    assert_right(found, logsumexp(logs), cap=0.01)
    drawn = found.idata.posterior["effect"].values.reshape(-1, groups) / unit
    assert np.abs((drawn.mean(0) - means) / drawn.std(0)).max() < 0.15


def test_the_limit_applies_to_what_is_left():
    explanation = bf.explain(poisson_groups(1500)[0])
    assert (explanation.parameters, explanation.sampled) == (1501, 1)
    assert 'one group at a time: "effect"' in str(explanation)


def test_too_many_groups_are_refused():
    model = model_of(
        lambda: pm.Poisson(
            "y", pm.LogNormal("rate", pm.Normal("mean"), shape=250_000), observed=np.ones(250_000)
        )
    )
    with pytest.raises(bf.ModelError, match=r'limit is 250,000.*"rate" has 250,000'):
        bf.explain(model)


def test_from_given_draws():
    model, logs, _ = poisson_groups(40)
    assert_right(evidence(model, idata=evidence(model).idata), logsumexp(logs), cap=0.01)


def test_a_restricted_scale():
    model, logs, _ = poisson_groups(40)
    exact = logsumexp(logs[SCALES > 0.4]) - stats.halfnorm.logsf(0.4)
    assert_right(evidence(bf.restrict(model, lambda v: v["scale"] > 0.4)), exact, cap=0.01)


def test_a_sweep():
    cases = {width: poisson_groups(40, width=width) for width in (0.5, 1, 2)}
    swept = bf.sensitivity(
        lambda width: {"groups": cases[width][0], "first": cases[1][0]},
        width=list(cases),
        random_seed=1,
    )
    errors = swept.log_z["groups"] - [logsumexp(logs) for _, logs, _ in cases.values()]
    assert (np.abs(errors) < 4 * swept.mcse["groups"]).all()
    assert swept.mcse["groups"].max() < 0.01


def test_beta_binomial_groups_under_unknown_shapes():
    rng = np.random.default_rng(0)
    y = rng.binomial(20, rng.beta(2, 12, 70))

    def build():
        a, b = pm.LogNormal("a", 1, 1), pm.LogNormal("b", 2, 1)
        pm.Binomial("y", 20, pm.Beta("p", a, b, shape=70), observed=y)

    a, b = np.ix_(np.arange(-2, 6, 0.05), np.arange(-1, 8, 0.05))
    logs = stats.norm.logpdf(a, 1) + stats.norm.logpdf(b, 2)
    for k, copies in zip(*np.unique(y, return_counts=True), strict=True):
        logs = logs + copies * stats.betabinom.logpmf(k, 20, np.exp(a), np.exp(b))
    assert_right(evidence(model_of(build)), logsumexp(logs) + 2 * np.log(0.05), cap=0.01)


def test_a_spread_that_can_absorb_the_offset():
    """The groups' mean follows either the data or its prior, and both modes matter."""
    y = np.random.default_rng(0).normal(20.3, 0.14, 40)

    def build():
        effect = pm.Normal("effect", pm.Normal("mean"), pm.HalfCauchy("spread", 1), shape=40)
        pm.StudentT("y", nu=1e6, mu=effect, sigma=0.1, observed=y)

    spreads = np.exp(np.arange(-14, 6, 0.02))
    logs = [gaussian_log_z(y, 1 + (0.01 + s**2) * np.eye(40)) for s in spreads]
    exact = logsumexp(logs + stats.halfcauchy.logpdf(spreads), b=0.02 * spreads)
    assert_right(evidence(model_of(build)), exact, cap=0.01, slack=1e-4)


def test_groups_with_two_modes_are_not_integrated_around_one():
    y = np.abs(np.random.default_rng(0).normal(size=5100)) + 3

    def build():
        effect = pm.Normal("effect", 0, pm.HalfNormal("scale", 5), shape=len(y))
        pm.Normal("y", abs(effect), 0.05, observed=y)

    with pytest.raises(bf.ModelError, match="the limit is 5,000"):
        evidence(model_of(build))


def test_shifts_are_uniform_and_independent_for_neighbouring_points():
    shifts = hashed_shifts(1 + np.arange(4000) * np.finfo(float).eps, 8)
    assert stats.kstest(shifts.ravel(), "uniform").pvalue > 0.01
    together = np.corrcoef(np.hstack([shifts[1:], shifts[:-1]]).T)
    assert np.abs(together - np.eye(16)).max() < 4 / np.sqrt(4000)
