"""Regression, subsets and ANOVA against dense grids over the g of each term."""

from functools import reduce

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from exact_support import assert_exact, examples, log_quad, magnitudes, mp, seeds
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

import bfcompare as bf
from bfcompare import families
from bfcompare.exact.linear import mixed_g


def log_g_grid(shape, scale, step, high):
    """Values of g, and the log of the prior probability that each stands for."""
    log_g = np.arange(np.log(scale / (shape + 100)) - 2, high, step)
    return np.exp(log_g), stats.loggamma.logpdf(np.log(scale) - log_g, shape) + np.log(step)


@examples(50)
@given(
    magnitudes(0, 6),
    st.integers(1, 150),
    magnitudes(-19, 0),
    magnitudes(-6, 3),
    magnitudes(-12, 12),
)
@example(10, 1, 1.0, 0.01, 1e-12)
def test_mixed_g(df, columns, unexplained, shape, scale):
    rows, (g, weights) = int(df) + 1 + columns, log_g_grid(shape, scale, 0.01, 130)
    given_g = (rows - 1 - columns) * np.log1p(g) - (rows - 1) * np.log1p(g * unexplained)
    found = mixed_g(np.array([unexplained, 1]), rows, np.array([columns, 0]), shape, scale)
    assert_exact(found[0], logsumexp(given_g / 2 + weights))
    assert found[1] == 0


@examples(8)
@given(magnitudes(1, 6), magnitudes(-9, 0), magnitudes(6, 25), magnitudes(-3, 6))
def test_mixed_g_with_a_narrow_prior(rows, unexplained, shape, mode):
    rows, scale = int(rows), mp.mpf(shape * mode)

    def log_f(x):
        prior = shape * (mp.log(scale) - x) - scale * mp.exp(-x) - mp.loggamma(shape)
        fit = (rows - 3) * mp.log1p(mp.exp(x)) - (rows - 1) * mp.log1p(mp.exp(x) * unexplained)
        return prior + fit / 2

    found = mixed_g(np.array([unexplained]), rows, np.array([2]), shape, shape * mode)
    assert_exact(found[0], log_quad(log_f, -20, 30))


@examples(10)
@given(seeds, magnitudes(-8, 0), magnitudes(-6, 0))
@example(0, 1e-8, 1e-6)
def test_subsets_with_a_close_fit_and_close_predictors(seed, noise, difference):
    a, b, c, error = np.random.default_rng(seed).normal(size=(4, 30))
    table = pd.DataFrame({"a": a, "b": a + difference * b, "c": c, "y": a + c + noise * error})
    found = bf.subsets("y ~ a + b + c", table, g=1e20)
    regression = families.regression("y ~ a + b + c", table, g=1e20)["alternative"]
    y = mp.matrix(table["y"].tolist())
    total = mp.norm(y - sum(y) / 30) ** 2
    for mask, log_z in zip(found.masks[1:], found.log_z[1:], strict=True):
        columns = table.iloc[:, [bit for bit in range(3) if mask >> bit & 1]].assign(one=1.0)
        x = mp.matrix(columns.to_numpy().tolist())
        unexplained = mp.norm(y - x * mp.lu_solve(x.T * x, x.T * y)) ** 2 / total
        expected = ((30 - x.cols) * mp.log1p(1e20) - 29 * mp.log1p(1e20 * unexplained)) / 2
        assert_exact(log_z, expected)
    assert_exact(regression.exact_log_z, expected)


def balanced(y, effects, levels, shape, scale, step):
    """For orthogonal terms, from each one's fitted effects and its number of levels."""
    g, weights = log_g_grid(shape, scale, step, 85)
    left = np.square(y - y.mean() - sum(effects)).sum()
    inflations = [1 + g * len(y) / count for count in levels]
    squares = [np.square(e).sum() / i for e, i in zip(effects, inflations, strict=True)]
    logs = [weights - (k - 1) / 2 * np.log(i) for k, i in zip(levels, inflations, strict=True)]
    unexplained = (left + reduce(np.add.outer, squares)) / (len(y) * y.var())
    return logsumexp(reduce(np.add.outer, logs) - (len(y) - 1) / 2 * np.log(unexplained))


@examples(15)
@given(
    seeds,
    st.integers(2, 200),
    st.integers(2, 30),
    magnitudes(-2, 8),
    magnitudes(-3, 3),
    magnitudes(-8, 8),
)
@example(0, 200, 2, 0.01, 0.5, 0.125)
def test_one_way_anova(seed, groups, size, effect, shape, scale):
    rng, a = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    y = pd.Series(effect * rng.normal(size=groups)[a] + rng.normal(size=len(a)))
    found = families.anova("y ~ a", {"y": y, "a": a}, prior=pm.InverseGamma.dist(shape, scale))
    fitted = (y.groupby(a).transform("mean") - y.mean()).to_numpy()
    expected = balanced(y.to_numpy(), [fitted], [groups], shape, scale, 0.01)
    assert_exact(found["a"].exact_log_z, expected)


@examples(10)
@given(
    seeds,
    st.lists(st.tuples(st.integers(2, 4), magnitudes(-1, 8)), min_size=2, max_size=3),
    magnitudes(-2, 0),
    magnitudes(-3, 3),
)
def test_several_factors_with_effects_of_any_size(seed, factors, shape, scale):
    rng, levels = np.random.default_rng(seed), [count for count, _ in factors]
    codes = np.indices(levels).reshape(len(levels), -1)
    y = pd.Series(rng.normal(size=codes.shape[1]))
    for code, (count, effect) in zip(codes, factors, strict=True):
        y += effect * rng.normal(size=count)[code]
    table = dict(zip("abc", codes, strict=False))
    terms, prior = " + ".join(table), pm.InverseGamma.dist(shape, scale)
    found = families.anova(f"y ~ {terms}", table | {"y": y}, prior=prior)[terms]
    fitted = [(y.groupby(code).transform("mean") - y.mean()).to_numpy() for code in codes]
    assert_exact(found.exact_log_z, balanced(y.to_numpy(), fitted, levels, shape, scale, 0.5))


@examples(10)
@given(
    seeds, st.booleans(), magnitudes(-1, 3), magnitudes(-1, 3), magnitudes(-2, 1), magnitudes(-4, 5)
)
def test_unbalanced_anova_with_a_random_factor(seed, nested, effect, spread, shape, scale):
    rng = np.random.default_rng(seed)
    who = np.append(np.arange(5), rng.integers(5, size=6))
    a = who % 2 if nested else rng.permutation(np.arange(11) % 2)
    y = effect * a + spread * rng.normal(size=5)[who] + rng.normal(size=11)
    prior = pm.InverseGamma.dist(shape, scale)
    found = families.anova("y ~ a", {"y": y, "a": a, "who": who}, random="who", random_prior=prior)

    # The covariance of contrasts of the raw data, with the fixed term as a rank-one update.
    contrasts = np.linalg.svd(np.ones((11, 1))).U[:, 1:].T
    axes, lengths, _ = np.linalg.svd(contrasts @ np.eye(5)[who])
    g, weights = log_g_grid(shape, scale, 0.2, 60)
    variances = 1 + np.outer(g, np.append(lengths[:4], np.zeros(6)) ** 2)
    x, z = (axes.T @ contrasts @ column for column in (2**0.5 * a, y))
    if nested:
        x[4:] = 0
    xx, xz = (x * x / variances).sum(axis=1), (x * z / variances).sum(axis=1)
    left = (np.square(z - np.outer(xz / xx, x)) / variances).sum(axis=1)
    fixed_g, fixed_weights = log_g_grid(0.5, 0.125, 0.2, 80)
    inflation = 1 + np.outer(fixed_g, xx)
    logs = (
        fixed_weights[:, None] + weights - (np.log(variances).sum(axis=1) + np.log(inflation)) / 2
    )
    unexplained = (left + xz**2 / xx / inflation) / (z @ z)
    assert_exact(found["a"].exact_log_z, logsumexp(logs - 5 * np.log(unexplained)))


def test_sampling_agrees_where_the_tail_of_g_is_slow():
    models = families.anova("y ~ a", {"y": [1, 1.2, 5, 5.1, 9], "a": list("ppqqr")})
    assert models["a"].exact_log_z == pytest.approx(2.6878, abs=1e-4)
    assert bf.compare(models, random_seed=1).checks["a"].verdict == "agrees"


def test_an_unbalanced_model_with_too_many_terms_is_declined():
    table = dict(zip("abc", np.indices((2, 2, 2, 2)).reshape(4, -1)[:, 1:], strict=False))
    models = families.anova("y ~ a * b * c", table | {"y": np.sin(np.arange(15))})
    assert list(models.values())[-1].exact_log_z is None
