"""Data far out in the prior: tempering follows the mode in which the noise absorbs the offset."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp
from support import assert_right, model_of, normal_mean, on_grid

import bfcompare as bf


def uncentred(predictors, mean=37, sd=0.4, rows=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, predictors))
    return x, mean + x @ rng.normal(size=predictors) * sd / 3 + rng.normal(0, sd, rows)


def normal_regression(x, y):
    def build():
        mean = pm.Normal("mu") + x @ pm.Normal("b", shape=x.shape[1])
        pm.Normal("y", mean, pm.HalfCauchy("sigma", 5), observed=y)

    axes, lengths, _ = np.linalg.svd(np.c_[np.ones(len(y)), x], full_matrices=False)
    along = axes.T @ y
    across = np.square(y - axes @ along).sum()

    def log_f(log_sigma):
        variances = np.exp(2 * log_sigma)[:, None] + lengths**2
        fitted = -(np.log(variances) + along**2 / variances).sum(axis=1) / 2
        rest = (1 + len(along) - len(y)) * log_sigma - across / 2 * np.exp(-2 * log_sigma)
        return stats.halfcauchy.logpdf(np.exp(log_sigma), scale=5) + fitted + rest

    return model_of(build), on_grid(log_f, -8, 16) - len(y) / 2 * np.log(2 * np.pi)


def robust_regression(x, y):
    """Its answer is by importance sampling at each of the two modes, which do not overlap."""

    def build():
        mean = pm.Normal("mu") + x @ pm.Normal("b", shape=x.shape[1])
        pm.StudentT("y", nu=4, mu=mean, sigma=pm.HalfCauchy("sigma", 5), observed=y)

    design = np.c_[np.ones(len(y)), x]

    def log_f(p):
        sigma = np.exp(p[:, -1])
        squares = np.square((y - p[:, :-1] @ design.T) / sigma[:, None])
        prior = stats.norm.logpdf(p[:, :-1]).sum(axis=1) + stats.halfcauchy.logpdf(sigma, scale=5)
        noise = len(y) * np.log(3 / 8) - 2.5 * np.log1p(squares / 4).sum(axis=1)
        return prior + (1 - len(y)) * p[:, -1] + noise

    def around(start):
        mode = optimize.minimize(lambda p: -log_f(p[None])[0], start).x
        steps = 2e-3 * np.eye(len(mode))
        slopes = [log_f(mode + s + steps) - log_f(mode + s - steps) for s in (*steps, *-steps)]
        hessian = np.subtract(*np.split(np.array(slopes), 2)) / 16e-6
        proposal = stats.multivariate_t(mode, np.linalg.inv(-(hessian + hessian.T) / 2), 30, seed=0)
        points = proposal.rvs(40_000)
        logs = np.concatenate(list(map(log_f, np.split(points, 40)))) - proposal.logpdf(points)
        return logsumexp(logs) - np.log(len(points))

    fit = np.linalg.lstsq(design, y)[0]
    starts = [*fit, np.log(np.std(y - design @ fit))], [*0 * fit, np.log(y.mean())]
    return model_of(build), [around(start) for start in starts]


@pytest.mark.parametrize("seed", range(4))
def test_regression_on_body_temperatures(seed):
    model, exact = normal_regression(*uncentred(2))
    found = bf.evidence(model, random_seed=seed)
    assert_right(found, exact, cap=0.002)
    assert found.idata["posterior"]["mu"].mean() == pytest.approx(37, abs=0.1)
    assert 'far out in the prior of "mu"' in found.notes[0]


def test_ordinary_data_get_no_note():
    assert bf.evidence(normal_mean([2.5, 3.0, 2.8])[0], random_seed=1).notes == ()


@pytest.mark.parametrize(("predictors", "mean"), [(11, 37), (11, 42.3), (55, 30)])
def test_robust_regression(predictors, mean):
    """At 42.3 the two modes have about the same mass."""
    model, modes = robust_regression(*uncentred(predictors, mean))
    found = bf.evidence(model, random_seed=1, progressbar=False)
    assert_right(found, logsumexp(modes), cap=0.01, slack=0.015)


def test_groups_that_each_prefer_another_mode():
    """At 18 a group follows its data, and at 26 its scale absorbs the offset."""
    y = np.tile([18, 26], 3)[:, None] + np.random.default_rng(0).normal(0, 0.3, (6, 60))

    def build():
        means = pm.Normal("mu", pm.Normal("centre", 0, 0.1), 1, shape=(6, 1))
        pm.StudentT("y", 4, mu=means, sigma=pm.LogNormal("s", 0, 1.5, shape=(6, 1)), observed=y)

    means, logs, centres = np.arange(-5, 28, 0.03), np.arange(-3, 5, 0.1), np.arange(-2, 3, 0.05)
    total = stats.norm.logpdf(centres, 0, 0.1)
    for group in y:
        squares = np.square(group - means[:, None]) / 4
        table = [-2.5 * np.log1p(squares / np.exp(2 * s)).sum(1) - 60 * s for s in logs]
        own = logsumexp(table + stats.norm.logpdf(logs, 0, 1.5)[:, None], axis=0)
        total += logsumexp(own + stats.norm.logpdf(means, centres[:, None]), axis=1)
    exact = logsumexp(total) + 6 * np.log(0.03 * 0.1) + np.log(0.05) + y.size * np.log(3 / 8)
    assert_right(bf.evidence(model_of(build), random_seed=1, progressbar=False), exact, cap=0.01)


def test_sequential_follows_a_burst_that_comes_and_goes():
    rng = np.random.default_rng(0)
    y = rng.normal(np.repeat([0, 12, 0], [8, 16, 22]), 0.5)

    def build(y):
        return {
            "located": model_of(
                lambda: pm.StudentT("y", 3, mu=pm.Normal("m", 0, 10), sigma=0.5, observed=y)
            ),
            "fixed": model_of(lambda: pm.StudentT("y", 3, sigma=0.5, observed=y)),
        }

    result = bf.sequential(build, y, method="smc", random_seed=1, progressbar=False)
    m = np.linspace(-30, 30, 30_001)
    logs = stats.t.logpdf(y[:, None], 3, m, 0.5).cumsum(axis=0) + stats.norm.logpdf(m, 0, 10)
    errors = result.log_z["located"] - logsumexp(logs, axis=1, b=m[1] - m[0])
    assert not result.alerts
    assert result.mcse["located"].max() < 0.01
    assert (errors.abs() < 4.5 * result.mcse["located"] + 1e-3).all()


def test_sensitivity_crosses_from_one_mode_to_the_other():
    x, y = uncentred(1, rows=60)

    def build(scale):
        return {
            "a": normal_regression(x, y * scale)[0],
            "b": normal_regression(0 * x, y * scale)[0],
        }

    scales = [1.2, 1.0, 0.8, 0.7, 0.6, 0.5, 0.6, 0.7, 0.8, 1.0, 1.2]
    result = bf.sensitivity(
        lambda step: build(scales[step]), step=range(11), method="smc", random_seed=1
    )
    exact = [normal_regression(x, y * scale)[1] for scale in scales]
    assert not result.alerts
    assert (abs(result.log_z["a"] - exact) < 4 * result.mcse["a"] + 1e-3).all()
