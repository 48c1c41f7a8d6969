"""Closed forms that are read off models, against quadrature of PyMC's own density and by hand."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import X, gaussian_log_z, model_of, normal_pair, on_grid

import bfcompare as bf
from bfcompare.conjugacy.draws import p_value
from bfcompare.conjugacy.solution import solve

K, WAITS, GROUP = np.array([3, 0, 5, 2]), np.array([0.3, 1.2, 0.0, 2.5]), np.array([0, 1, 1, 0])
DESIGN = np.column_stack([np.ones(8), np.arange(8.0)])
#: A prior, with SciPy's form of it and a grid's range; and likelihoods, with SciPy's forms of them.
PROBABILITY = {
    "priors": [
        (lambda a, b: pm.Beta("t", a, b), lambda a, b: stats.beta(a, b)),
        (lambda a, b: pm.Beta("t", mu=a / (a + b), nu=a + b), lambda a, b: stats.beta(a, b)),
        (lambda a, b: pm.Uniform("t"), lambda a, b: stats.uniform()),
        (lambda a, b: pm.Uniform("t", 0.5, 1), lambda a, b: stats.uniform(0.5, 0.5)),
    ],
    "likelihoods": [
        (
            lambda t: pm.Bernoulli("y", t, observed=K > 2),
            lambda t: stats.bernoulli.logpmf(K > 2, t),
        ),
        (
            lambda t: pm.Binomial("y", K + 2, 1 - t, observed=K),
            lambda t: stats.binom.logpmf(K, K + 2, 1 - t),
        ),
        (lambda t: pm.Geometric("y", t, observed=K + 1), lambda t: stats.geom.logpmf(K + 1, t)),
        (
            lambda t: pm.NegativeBinomial("y", n=2.5, p=t, observed=K),
            lambda t: stats.nbinom.logpmf(K, 2.5, t),
        ),
        (
            lambda t: pm.Categorical("y", pt.stack([1 - t, t]), observed=GROUP),
            lambda t: stats.bernoulli.logpmf(GROUP, t),
        ),
        (
            lambda t: pm.Binomial("y", 6, pt.where(GROUP, t, 0.3), observed=K),
            lambda t: stats.binom.logpmf(K, 6, np.where(GROUP, t, 0.3)),
        ),
    ],
    "range": (0, 1),
}
RATE = {
    "priors": [
        (lambda a, b: pm.Gamma("t", a, b), lambda a, b: stats.gamma(a, scale=1 / b)),
        (
            lambda a, b: pm.Gamma("t", mu=a / b, sigma=a**0.5 / b),
            lambda a, b: stats.gamma(a, scale=1 / b),
        ),
        (lambda a, b: pm.Exponential("t", scale=1 / b), lambda a, b: stats.expon(scale=1 / b)),
        (lambda a, b: pm.ChiSquared("t", a), lambda a, b: stats.chi2(a)),
        (lambda a, b: 1 / pm.InverseGamma("t", a, b), lambda a, b: stats.gamma(a, scale=1 / b)),
    ],
    "likelihoods": [
        (
            lambda t: pm.Poisson("y", t * (WAITS + 1), observed=K),
            lambda t: stats.poisson.logpmf(K, t * (WAITS + 1)),
        ),
        (
            lambda t: pm.Exponential("y", t, observed=WAITS),
            lambda t: stats.expon.logpdf(WAITS, scale=1 / t),
        ),
        (
            lambda t: pm.Gamma("y", 3, t / 2, observed=K + 1),
            lambda t: stats.gamma.logpdf(K + 1, 3, scale=2 / t),
        ),
        (
            lambda t: pm.Normal("y", 1, tau=t, observed=X),
            lambda t: stats.norm.logpdf(X, 1, t**-0.5),
        ),
        (
            lambda t: pm.Normal("y", 0, pt.sqrt(2 / t), observed=X),
            lambda t: stats.norm.logpdf(X, 0, (2 / t) ** 0.5),
        ),
    ],
    "range": (0, 40),
}
MEAN = {
    "priors": [
        (lambda a, b: pm.Normal("t", a, b), lambda a, b: stats.norm(a, b)),
        (lambda a, b: a + pm.Normal("t", 0, tau=4) * b * 2, lambda a, b: stats.norm(a, b)),
        (lambda a, b: pm.HalfNormal("t", b), lambda a, b: stats.halfnorm(0, b)),
        (
            lambda a, b: pm.TruncatedNormal("t", 0, b, lower=-1, upper=2),
            lambda a, b: stats.truncnorm(-1 / b, 2 / b, 0, b),
        ),
    ],
    "likelihoods": [
        (lambda t: pm.Normal("y", t, 2, observed=X), lambda t: stats.norm.logpdf(X, t, 2)),
        (
            lambda t: pm.Normal("y", 1 - K * t, K + 1, observed=WAITS),
            lambda t: stats.norm.logpdf(WAITS, 1 - K * t, K + 1),
        ),
        (
            lambda t: pm.LogNormal("y", t, 1, observed=K + 1),
            lambda t: stats.lognorm.logpdf(K + 1, 1, scale=np.exp(t)),
        ),
    ],
    "range": (-10, 10),
}


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.sampled_from([PROBABILITY, RATE, MEAN]), st.floats(2, 5), st.floats(1, 3), st.data())
def test_one_parameter_against_quadrature(kind, a, b, data):
    (prior, known), (observe, log_f) = (
        data.draw(st.sampled_from(kind[x])) for x in ("priors", "likelihoods")
    )
    expected = on_grid(
        lambda t: log_f(t[:, None]).sum(axis=1) + known(a, b).logpdf(t), *kind["range"], 8000
    )
    assert bf.closed_form(model_of(lambda: observe(prior(a, b)))).log_z == pytest.approx(
        expected, abs=2e-4
    )


NEARLY = {
    "scaled": (PROBABILITY, lambda t: 0.9 * t),
    "squared": (PROBABILITY, lambda t: t**2),
    "guessing": (PROBABILITY, lambda t: 0.25 + 0.75 * t),
    "shifted": (RATE, lambda t: t + 1e-3),
    "rooted": (RATE, pt.sqrt),
    "inverted": (RATE, lambda t: 1 / t),
    "clipped": (MEAN, lambda t: pt.clip(t, -9, 9)),
    "bent": (MEAN, lambda t: t + 1e-6 * t * t),
}


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.sampled_from(list(NEARLY)), st.data())
def test_nearly_conjugate_is_refused(name, data):
    kind, spoil = NEARLY[name]
    (prior, _), (observe, _) = (
        data.draw(st.sampled_from(kind[x])) for x in ("priors", "likelihoods")
    )
    with pytest.raises(bf.ModelError, match='"t"'):
        bf.closed_form(model_of(lambda: observe(spoil(prior(2.0, 3.0)))))


def ordered():
    return pm.Normal("t", [0, 1], transform=pm.distributions.transforms.ordered)


REFUSED = {
    "mean in the noise": lambda: pm.Normal("y", t := pm.Gamma("t", 2, 1), t**-0.5, observed=X),
    "half normal in the noise": lambda: pm.Normal("y", t := pm.HalfNormal("t"), t, observed=X),
    "ordered": lambda: pm.Normal("y", ordered()[GROUP], observed=K),
    "potential": lambda: (
        pm.Normal("y", m := pm.Normal("m"), observed=X),
        pm.Potential("t", -(m**2)),
    ),
    "independent mean": lambda: pm.Normal("y", pm.Normal("m"), tau=pm.Gamma("t", 2, 1), observed=X),
    "gamma on sigma": lambda: pm.Normal("y", 0, pm.Gamma("t", 2, 1), observed=X),
    "hierarchy": lambda: pm.Poisson("y", pm.Gamma("r", 2, pm.Gamma("t", 2, 1)), observed=K),
    "two factors": lambda: pm.Poisson("y", pm.Gamma("r", 2, 1) * pm.Gamma("t", 2, 1), observed=K),
    "merged cells": lambda: pm.Binomial(
        "y", 6, pm.Dirichlet("t", np.ones(3))[:2].sum(), observed=K
    ),
    "product": lambda: pm.Normal("y", pm.Normal("m") * pm.Normal("t"), observed=X),
    "wide uniform": lambda: pm.Bernoulli("y", pm.Uniform("t", 0, 2), observed=GROUP),
    "logit": lambda: pm.Bernoulli("y", logit_p=pm.Normal("t"), observed=GROUP),
    "heavy tails": lambda: pm.StudentT("y", 3, mu=pm.Normal("t"), observed=X),
    "shape": lambda: pm.Gamma("y", pm.Gamma("t", 2, 1), 1, observed=K + 1),
    "flat and unused": lambda: (pm.Flat("t"), pm.Normal("y", pm.Normal("m"), observed=X)),
    "many states": lambda: pm.Normal("y", pm.Bernoulli("t", 0.5, shape=(8, 2)).sum(1), observed=X),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal_names_the_variable(name):
    with pytest.raises(bf.ModelError, match=r'No closed form is known, as .*"t"'):
        bf.closed_form(model_of(REFUSED[name]))


def student(y, covariance, shape=3, rate=2):
    return stats.multivariate_t.logpdf(y, shape=covariance * rate / shape, df=2 * shape)


def regression(style):
    variance = 1 / pm.Gamma("v", 3, 2) if style == "precision" else pm.InverseGamma("v", 3, 2)
    sigma = pt.sqrt(variance)
    b = {
        "precision": lambda: pm.Normal("b", 0, tau=0.25 / variance, shape=2),
        "non-centred": lambda: 2 * sigma * pm.Normal("b", shape=2),
        "covariance": lambda: pm.MvNormal("b", np.zeros(2), 4 * variance * np.eye(2)),
    }[style]()
    pm.Normal("y", pm.Data("x", DESIGN) @ b, sigma, observed=X)


def two_groups():
    precision, own = pm.Gamma("t", 3, 2, shape=2), np.arange(8) // 4
    pm.Normal("y", pm.Normal("m", 0, tau=precision)[own], tau=precision[own], observed=X)


def change_point():
    rates = pm.Gamma("r", 2, 1, shape=2)
    pm.Poisson(
        "y",
        pt.switch(np.arange(4) < pm.DiscreteUniform("at", 1, 3), rates[0], rates[1]),
        observed=K,
    )


def counts_log_z(counts):
    return on_grid(
        lambda r: stats.poisson.logpmf(counts, r[:, None]).sum(1) + stats.gamma.logpdf(r, 2), 0, 40
    )


STATES, LINE = np.array([0, 1, 1, 2, 0, 1, 2, 2]), np.eye(8) + 4 * DESIGN @ DESIGN.T
MOVES = np.array([[0, 2, 0], [0, 1, 2], [1, 0, 1]])
KNOWN = {
    **{
        x: (lambda x=x: regression(x), student(X, LINE))
        for x in ("precision", "non-centred", "covariance")
    },
    "two groups": (two_groups, sum(student(half, np.eye(4) + 1) for half in X.reshape(2, 4))),
    "hierarchy": (
        lambda: pm.Normal("y", pm.Normal("a", pm.Normal("m", 0, 3), 2, shape=2)[GROUP], observed=K),
        gaussian_log_z(K, 9 + 4 * (GROUP[:, None] == GROUP) + np.eye(4)),
    ),
    "walk": (
        lambda: pm.Normal(
            "y", pm.GaussianRandomWalk("w", init_dist=pm.Normal.dist(), shape=8), observed=X
        ),
        gaussian_log_z(X, np.minimum.outer(*[np.arange(1, 9)] * 2) + np.eye(8)),
    ),
    "zero sum": (
        lambda: pm.Normal("y", pm.ZeroSumNormal("w", shape=8), observed=X),
        gaussian_log_z(X, 2 * np.eye(8) - 1 / 8),
    ),
    "correlated": (
        lambda: pm.MvNormal(
            "y",
            pm.Normal("m", shape=2),
            chol=np.array([[1, 0], [1, 2.0]]),
            observed=X.reshape(4, 2),
        ),
        gaussian_log_z(
            X, np.kron(np.ones((4, 4)), np.eye(2)) + np.kron(np.eye(4), [[1, 1], [1, 5]])
        ),
    ),
    "transitions": (
        lambda: pm.Categorical(
            "y", pm.Dirichlet("p", np.ones((3, 3)))[STATES[:-1]], observed=STATES[1:]
        ),
        (special.gammaln(1 + MOVES).sum(1) + np.log(2) - special.gammaln(3 + MOVES.sum(1))).sum(),
    ),
    "multinomial": (
        lambda: pm.Multinomial("y", 10, pm.Dirichlet("p", K + 0.5), observed=K),
        stats.dirichlet_multinomial.logpmf(K, K + 0.5, 10),
    ),
    "change point": (
        change_point,
        special.logsumexp(
            [counts_log_z(K[:at]) + counts_log_z(K[at:]) for at in (1, 2, 3)], b=1 / 3
        ),
    ),
    "spike and slab": (
        lambda: pm.Normal("y", pm.Bernoulli("on", pm.Beta("p", 1, 3)) * pm.Normal("m"), observed=X),
        special.logsumexp([gaussian_log_z(X, np.eye(8) + on) for on in (0, 1)], b=[0.75, 0.25]),
    ),
    "parts": (
        lambda: (
            pm.Poisson("k", pm.Gamma("r", 2, 1), observed=K),
            pm.Laplace("y", 0, 1, observed=X),
            pm.Cauchy("idle", 0, 1),
        ),
        counts_log_z(K) + stats.laplace.logpdf(X).sum(),
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_values(name):
    build, expected = KNOWN[name]
    found = bf.closed_form(model_of(build))
    assert found.log_z == pytest.approx(expected, abs=1e-6)
    assert sum(step.log for step in found.steps) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["precision", "transitions", "spike and slab"])
def test_validate_checks_the_draws_too(name):
    (row,) = bf.validate(model_of(KNOWN[name][0]), random_seed=1).table.itertuples()
    assert (row.source, row.verdict) == ("closed form", "agrees")
    assert row.mcse > 0
    assert row.draws_p > 1e-3


def test_draws_from_another_posterior_are_caught():
    solved = solve(bf.Hypothesis(normal_pair()["effect"]))
    noise = np.random.default_rng(0).normal(size=(4, 1000))
    right, wide = (p_value(solved, {"mu": X.sum() / 9 + noise * sd}) for sd in (1 / 3, 0.42))
    assert wide < 1e-5 < 0.01 < right


CUTS = {
    "one-sided": (lambda v: v["mu"] > 0, lambda mu: mu > 0),
    "interval": (
        lambda v: (v["mu"] >= -0.2) & (2 * v["mu"] < 1),
        lambda mu: (mu > -0.2) & (mu < 0.5),
    ),
    "outside": (lambda v: abs(v["mu"] - 1) > 0.5, lambda mu: abs(mu - 1) > 0.5),
    "either": (lambda v: (v["mu"] < -1) | ~(v["mu"] < 2), lambda mu: (mu < -1) | (mu > 2)),
    "far tail": (lambda v: -v["mu"] > 6, lambda mu: mu < -6),
}


@pytest.mark.parametrize("name", CUTS)
def test_restrictions(name):
    condition, holds = CUTS[name]

    def log_integral(power):
        def log_f(mu):
            return np.where(
                holds(mu),
                stats.norm.logpdf(mu) + power * stats.norm.logpdf(X, mu[:, None]).sum(1),
                -np.inf,
            )

        return on_grid(log_f, -10, 10, 100_000)

    found = bf.closed_form(bf.restrict(normal_pair()["effect"], condition))
    assert found.log_z == pytest.approx(log_integral(1) - log_integral(0), abs=1e-4)


def test_a_restriction_of_two_scalars_is_refused():
    model = model_of(lambda: pm.Poisson("y", pm.Gamma("t", 2, 1, shape=2)[GROUP], observed=K))
    with pytest.raises(bf.ModelError, match=r'"t" is cut in a way that is not an interval'):
        bf.closed_form(bf.restrict(model, lambda v: v["t"][0] > v["t"][1]))


def test_a_restricted_slope_and_scale_agree_with_sampling():
    model = model_of(lambda: regression("precision"))
    cut = {"slope": lambda v: v["b"][1] > 0.1, "scale": lambda v: v["v"] ** -0.5 < 0.7}
    table = bf.validate(
        {name: bf.restrict(model, x) for name, x in cut.items()}, random_seed=1
    ).table
    assert table[["source", "verdict"]].values.tolist() == [["closed form", "agrees"]] * 2


def test_the_posterior_and_its_working():
    found = bf.closed_form(model_of(lambda: pm.Normal("x", pm.Normal("$a_b$"), observed=X)))
    assert (found.posterior["$a_b$"]["mu"], found.posterior["$a_b$"]["sigma"]) == pytest.approx(
        (X.sum() / 9, 1 / 3)
    )
    assert "2.19722 + 2.54889" in found.derivation
    assert r"\$a\_b\$" in found._repr_markdown_()


def test_new_data_give_a_new_value():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("r", 2, 1), observed=pm.Data("counts", K))
    hypothesis = bf.Hypothesis(model)
    for counts in (K, K + 4):
        pm.set_data({"counts": counts}, model=model)
        assert bf.closed_form(hypothesis).log_z == pytest.approx(counts_log_z(counts))


def test_nothing_is_compiled(monkeypatch):
    monkeypatch.setattr(pytensor, "function", None)
    assert bf.closed_form(model_of(lambda: regression("covariance"))).log_z == pytest.approx(
        student(X, LINE)
    )


def test_a_result_says_which_check_applies(tmp_path):
    swapped = {
        "Cauchy": model_of(lambda: pm.Normal("x", pm.Cauchy("mu", 0, 1), 1, observed=X)),
        "many": model_of(
            lambda: pm.Normal("x", pm.Laplace("mu", 0, 1, shape=3).sum(), 1, observed=X)
        ),
    }
    bf.compare(normal_pair() | swapped, random_seed=1).save(tmp_path / "saved.nc")
    result = bf.load(tmp_path / "saved.nc")
    assert {name: check.verdict for name, check in result.checks.items()} == {"effect": "agrees"}
    assert (
        'prior of "mu" is not conjugate. bf.validate can check it by quadrature'
        in result.unchecked["Cauchy"]
    )
    for text in (str(result), result.report()):
        assert "diagnostics alone" in " ".join(text.split())


def test_sweeps_use_it():
    found = bf.sensitivity(lambda sd: normal_pair(prior_sd=sd), sd=[0.5, 2.0])
    assert found.exact.all(axis=None)
    assert found.log_z["effect"].tolist() == pytest.approx(
        [gaussian_log_z(X, np.eye(8) + v) for v in (0.25, 4)]
    )
