"""Models with known answers. Each case returns ``(model, log_z)``; None means unknown."""

import argparse
import importlib.util
from functools import cache, partial
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from latent import LATENT
from scipy import special, stats

import bfcompare as bf


def load(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def study(name, hypothesis):
    found = load(Path(__file__).parent.parent / "models" / f"{name}.py").hypotheses()[hypothesis]
    return found, bf.closed_form(found).log_z


def regression_data(predictors, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, predictors)) + 0.7 * rng.normal(size=(rows, 1))
    return x, x @ rng.normal(size=predictors) * 0.5 + rng.normal(size=rows)


def regression(predictors, rows):
    x, y = regression_data(predictors, rows)
    with pm.Model() as model:
        sigma = pm.math.sqrt(pm.InverseGamma("variance", 3, 2))
        pm.Normal("y", x @ pm.Normal("beta", 0, 2 * sigma, shape=predictors), sigma, observed=y)
    precision = x.T @ x + np.eye(predictors) / 4
    scale = 2 + (y @ y - y @ x @ np.linalg.solve(precision, x.T @ y)) / 2
    log_z = special.gammaln(3 + rows / 2) - (3 + rows / 2) * np.log(scale) + np.log(4)
    return model, log_z - (rows * np.log(2 * np.pi) + np.linalg.slogdet(4 * precision)[1]) / 2


def rates(groups):
    counts = np.random.default_rng(0).poisson(1, groups)
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 1, shape=groups), observed=counts)
    return model, stats.nbinom.logpmf(counts, 1, 0.5).sum()


@cache
def _groups_data(groups):
    rng = np.random.default_rng(0)
    counts = rng.poisson(8 * np.exp(0.4 * rng.normal(size=groups)))
    z, scales = np.linspace(-8, 8, 1601), np.arange(0.0005, 3, 0.001)
    rates = 8 * np.exp(np.outer(scales, z))
    levels, copies = np.unique(counts, return_counts=True)
    each = [stats.poisson.pmf(count, rates) @ stats.norm.pdf(z) * 0.01 for count in levels]
    return counts, special.logsumexp(copies @ np.log(each) + stats.halfnorm.logpdf(scales), b=0.001)


def poisson_groups(groups):
    counts, log_z = _groups_data(groups)
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("scale"), shape=groups)
        pm.Poisson("y", 8 * pt.exp(effect), observed=counts)
    return model, log_z


def garch(steps):
    rng, returns, variance = np.random.default_rng(0), np.empty(steps), 1.0
    for step in range(steps):
        returns[step] = rng.normal(0, np.sqrt(variance))
        variance = 0.1 + 0.15 * returns[step] ** 2 + 0.75 * variance
    with pm.Model() as model:
        alpha = pm.Beta("alpha", 2, 8)
        beta = (1 - alpha) * pm.Beta("share", 5, 2)
        pm.GARCH11("y", pm.HalfNormal("omega"), alpha, beta, 1.0, observed=returns)
    return model, None


def logistic(rows, predictors=3):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, predictors))
    y = rng.random(rows) < special.expit(x @ rng.normal(size=predictors) / np.sqrt(predictors))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("beta", shape=predictors), observed=y)
    return model, None


def negative_binomial(rows):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(rows, 3))
    y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + x @ [0.5, -0.3, 0.0])))
    with pm.Model() as model:
        mean = pt.exp(pm.Normal("a", 0, 2) + x @ pm.Normal("b", shape=3))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 0.2), observed=y)
    return model, None


def survival(rows):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(rows, 2))
    time = np.minimum(rng.weibull(1.5, rows) * np.exp(x @ [0.4, -0.2]), 1.5)
    with pm.Model() as model:
        scale = pt.exp(pm.Normal("a") + x @ pm.Normal("b", shape=2))
        pm.Censored("y", pm.Weibull.dist(pm.Gamma("k", 2, 1), scale), None, 1.5, observed=time)
    return model, None


def autoregression(steps):
    y = np.random.default_rng(4).normal(size=steps)
    for step in range(2, steps):
        y[step] += 0.6 * y[step - 1] - 0.2 * y[step - 2]
    with pm.Model() as model:
        rho, sigma = pm.Normal("rho", 0, 0.5, shape=3), pm.HalfNormal("sigma", 2)
        pm.AR("y", rho, sigma, constant=True, init_dist=pm.Normal.dist(0, 2), observed=y)
    return model, None


def gaussian_process(points):
    rng = np.random.default_rng(5)
    x = np.sort(rng.uniform(0, 10, (points, 1)), axis=0)
    y = np.sin(x[:, 0]) + 0.3 * rng.normal(size=points)
    with pm.Model() as model:
        kernel = pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("length", 3, 2))
        pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, sigma=pm.HalfNormal("noise"))
    return model, None


def varying_slopes(rows, groups=15):
    rng = np.random.default_rng(6)
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    true = rng.normal([1, 0.5], [0.8, 0.4], (groups, 2))
    y = true[group, 0] + true[group, 1] * x + rng.normal(size=rows)
    with pm.Model() as model:
        factor, _, _ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.HalfNormal.dist())
        line = pm.Normal("mean", 0, 2, shape=2) + pm.Normal("z", shape=(groups, 2)) @ factor.T
        pm.Normal("y", line[group, 0] + line[group, 1] * x, pm.HalfNormal("noise", 2), observed=y)
    return model, None


def black_box(rows):
    rng = np.random.default_rng(7)
    time = rng.uniform(0, 5, rows)
    y = 2 * np.exp(-0.7 * time) + 0.2 * rng.normal(size=rows)

    @pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dscalar])
    def log_likelihood(p):
        return np.asarray(-0.5 * np.sum(((y - p[0] * np.exp(-p[1] * time)) / 0.2) ** 2))

    with pm.Model() as model:
        pm.Potential("y", log_likelihood(pm.Gamma("p", 2, 1, shape=2)))
    return model, None


OWN = {
    "normal_mean": partial(study, "normal_mean", "effect"),
    "cell_counts": partial(study, "cell_counts", "two rates"),
    "regression_10": partial(regression, 10, 200),
    "regression_50": partial(regression, 50, 500),
    "rates_20": partial(rates, 20),
    "poisson_groups_20": partial(poisson_groups, 20),
    "poisson_groups_100": partial(poisson_groups, 100),
    **LATENT,
}
#: At a usual size and at ten times that.
UNTUNED = {
    f"{case.__name__}_{size * times}": partial(case, size * times)
    for case, size in [
        (negative_binomial, 200),
        (survival, 200),
        (autoregression, 200),
        (gaussian_process, 20),
        (varying_slopes, 150),
        (black_box, 100),
    ]
    for times in (1, 10)
}


def from_command_line(description, seeds):
    """The cases and the number of seeds that the command line asks for, and all its arguments."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--cases", help="a Python file of further cases, in dicts with upper-case names"
    )
    parser.add_argument("--untuned", action="store_true", help="use the twelve untuned models")
    parser.add_argument("--only", nargs="+", help="names of cases")
    parser.add_argument("--seeds", type=int, default=seeds, help="at least 2")
    parser.add_argument(
        "--peers", nargs="*", default=["sample_smc"], help="also dynesty, bridgesampling"
    )
    parser.add_argument("--peer-seeds", type=int, default=4)
    parser.add_argument("--plot", help="where to save a plot of error against time")
    arguments = parser.parse_args()
    cases = dict(UNTUNED if arguments.untuned else OWN)
    for name, value in vars(load(arguments.cases)).items() if arguments.cases else ():
        if name.isupper() and isinstance(value, dict) and all(map(callable, value.values())):
            cases |= value
    return {name: cases[name] for name in arguments.only or cases}, arguments
