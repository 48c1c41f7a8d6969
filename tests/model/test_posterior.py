"""The draws are right, and ArviZ and PyMC take them as they are."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from support import X, assert_right, gaussian_log_z, log_quad, normal_mean, normal_pair, study

import bfcompare as bf


def assert_moments(draws, mean, sd):
    assert abs(draws.mean() - mean) < 4 * sd / np.sqrt(draws.size)
    assert abs(draws.std() - sd) < 4 * sd / np.sqrt(draws.size)


@pytest.fixture(scope="module")
def cells():
    model = study("cell_counts").hypotheses()["two rates"]
    return model, bf.evidence(model, random_seed=1).idata


def test_moments_match_the_conjugate_ones(cells):
    module = study("cell_counts")
    for group, counts in (("control", module.CONTROL), ("treated", module.TREATED)):
        shape, rate = 4 + counts.sum(), 0.02 + len(counts)
        assert_moments(
            cells[1]["posterior"]["rates"].sel(group=group), shape / rate, shape**0.5 / rate
        )


def test_arviz_and_pymc_take_it_as_it_is(cells):
    model, idata = cells[0], cells[1].copy()
    summary = az.summary(idata, round_to="none")
    assert list(summary.index) == ["rates[control]", "rates[treated]", "ratio"]
    assert (summary["ess_bulk"] > 3000).all()
    assert (summary["r_hat"] < 1.01).all()
    assert all(statistic.dtype == float for statistic in idata["sample_stats"].data_vars.values())
    assert az.plot_dist(idata).viz is not None
    assert az.plot_trace(idata).viz is not None
    quick = {"model": model, "progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    pm.compute_log_likelihood(idata, **quick)
    expected = stats.poisson.logpmf(
        idata["observed_data"]["control"], idata["posterior"]["rates"][0, 0, 0]
    )
    np.testing.assert_allclose(idata["log_likelihood"]["control"][0, 0], expected)
    predicted = pm.sample_posterior_predictive(idata, random_seed=1, **quick)
    assert predicted["posterior_predictive"]["treated"].mean() == pytest.approx(
        2300 / 10.02, abs=0.5
    )


def test_variables_that_were_not_sampled_have_the_right_posterior():
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, 1, shape=8)
        pm.Normal("forecast", effect[0], 2)
        pm.Normal("x", effect, 1 + 1e-9 * pm.HalfNormal("s"), observed=X)
    posterior = bf.evidence(model, random_seed=1).idata["posterior"]
    assert_moments(posterior["effect"][..., 4], 0.6, 0.5**0.5)
    assert_moments(posterior["forecast"], 0.4, 4.5**0.5)


def test_mixture_draws_visit_every_labelling():
    with pm.Model() as model:
        pm.NormalMixture(
            "x", [0.5, 0.5], pm.Normal("mu", 0, 5, shape=2), 1, observed=[*X - 4, *X + 4]
        )
    mu = bf.evidence(model, random_seed=1).idata["posterior"]["mu"]
    assert (mu[..., 0] < mu[..., 1]).mean() == pytest.approx(0.5, abs=0.03)


def test_point_hypothesis_is_exact():
    found = bf.evidence(normal_pair()["null"])
    assert (found.log_z, found.mcse) == (pytest.approx(stats.norm.logpdf(X).sum()), 0)
    np.testing.assert_array_equal(found.idata["observed_data"]["x"], X)


def sticky_draws(mean, sd, name="mu"):
    """Autocorrelated chains with this normal distribution."""
    noise = np.random.default_rng(0).normal(size=(4, 1000))
    for step in range(1, 1000):
        noise[:, step] = 0.8 * noise[:, step - 1] + 0.6 * noise[:, step]
    return az.from_dict({"posterior": {name: mean + sd * noise}, "observed_data": {"x": X}})


def test_evidence_from_given_draws():
    model, exact = normal_mean(X)
    assert_right(
        bf.evidence(model, idata=sticky_draws(X.sum() / 9, 1 / 3), random_seed=1), exact, cap=0.001
    )


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        (normal_mean(X + 0.01)[0], "mu", 'other values of "x"'),
        (normal_mean(X, 0.2)[0], "mu", "do not follow this model's posterior"),
        (normal_mean(X)[0], "theta", 'no draws of "mu"'),
    ],
)
def test_draws_of_another_model_are_refused(model, name, message):
    with pytest.raises(bf.ModelError, match=message):
        bf.evidence(model, idata=sticky_draws(X.sum() / 9, 1 / 3, name), random_seed=1)


def test_unconverged_draws_are_flagged():
    with pytest.warns(bf.EvidenceWarning, match="R-hat"):
        bf.evidence(
            normal_mean(X)[0], idata=sticky_draws(np.arange(4)[:, None], 1 / 3), random_seed=1
        )


def test_five_hundred_parameters_from_given_draws():
    rng, size = np.random.default_rng(0), 498
    y = rng.normal(0.5, 1.5, size)
    with pm.Model() as model:
        pm.Normal(
            "y",
            pm.Normal("effect", pm.Normal("mu"), pm.HalfNormal("tau"), shape=size),
            1,
            observed=y,
        )

    def log_f(tau):
        variance = 1 + tau**2
        within = (
            stats.norm.logpdf(y, y.mean(), variance**0.5).sum()
            + np.log(2 * np.pi * variance / size) / 2
        )
        return (
            within
            + stats.norm.logpdf(y.mean(), 0, (1 + variance / size) ** 0.5)
            + stats.halfnorm.logpdf(tau)
        )

    grid = np.linspace(0.5, 2, 3000)
    chances = np.exp([log_f(tau) - log_f(1.1) for tau in grid])
    tau = rng.choice(grid, (4, 1000, 1), p=chances / chances.sum())
    precision = 1 + size / (1 + tau**2)
    mu = rng.normal(y.sum() / (1 + tau**2) / precision, precision**-0.5)
    effect = rng.normal((mu + tau**2 * y) / (1 + tau**2), tau / np.sqrt(1 + tau**2))
    idata = az.from_dict({"posterior": {"mu": mu[..., 0], "tau": tau[..., 0], "effect": effect}})
    found = bf.evidence(model, idata=idata, random_seed=1, progressbar=False)
    assert_right(found, log_quad(log_f, 0.5, 2), cap=0.01)


def test_average_includes_the_point_mass():
    result = bf.compare(normal_pair(), random_seed=1)
    with pytest.raises(bf.ModelError, match='"null" has no variable "mu"'):
        result.average("mu")
    mu = result.average("mu", fixed={"null": 7.0})["posterior"]["mu"]
    assert (mu == 7).mean() == pytest.approx(0.5058, abs=0.002)
    assert_moments(mu.values[mu != 7], X.sum() / 9, 1 / 3)
    predicted = result.average_predictions()["posterior_predictive"]["x"]
    assert predicted.mean() == pytest.approx(0.4942 * X.sum() / 9, abs=0.03)


@pytest.mark.filterwarnings("ignore:For backward compatibility")  # Bambi's use of pandas
class TestBambi:
    DATA = {"y": X, "dose": np.arange(8.0) + 2000, "site": list("abababab")}  # noqa: RUF012

    @pytest.fixture
    def bmb(self):
        return pytest.importorskip("bambi")

    def stated(self, bmb, data=None, **options):
        unit = bmb.Prior("Normal", mu=0, sigma=1)
        priors = {"Intercept": unit, "dose": unit, "site": unit, "sigma": 1.0}
        return bmb.Model(
            "y ~ dose + site", pd.DataFrame(data or self.DATA), priors=priors, **options
        )

    def test_right_answer_and_bambis_intercept(self, bmb):
        model = self.stated(bmb)
        found = bf.evidence(model, random_seed=1)
        raw = np.column_stack([self.DATA["dose"], np.arange(8) % 2])
        centred = raw - raw.mean(axis=0)
        assert_right(found, gaussian_log_z(X, np.eye(8) + 1 + centred @ centred.T), cap=0.001)
        draws = found.idata["posterior"]
        fitted = draws["Intercept"] + 2000 * draws["dose"]
        np.testing.assert_allclose(fitted, draws["mu"][..., 0], atol=1e-8)
        assert not model.built
        assert_right(
            bf.evidence(model, idata=found.idata, random_seed=2),
            found.log_z,
            cap=0.001,
            slack=0.002,
        )

    def test_automatic_priors_and_dropped_rows_are_refused(self, bmb):
        automatic, flat, patched = (
            bmb.Model("y ~ dose", pd.DataFrame(self.DATA), auto_scale=scale)
            for scale in (True, False, True)
        )
        patched.set_priors({"dose": bmb.Prior("Normal", mu=0, sigma=1)})
        for model in (automatic, flat, patched):
            with pytest.raises(bf.ModelError, match=r"Bambi chose.*Intercept.*bmb\.Prior"):
                bf.evidence(model)
        with pytest.raises(bf.ModelError, match="dropped 1 rows"):
            bf.evidence(self.stated(bmb, self.DATA | {"dose": [np.nan, *range(7)]}, dropna=True))
