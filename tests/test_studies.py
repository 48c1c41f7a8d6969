"""The worked studies give their published answers, by hand and through the families."""

import runpy

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp
from support import ROOT, X, assert_right, study

import bfcompare as bf
from bfcompare import families

CELLS = study("cell_counts")
UNIFORM = pm.Beta.dist(1, 1)
#: These are run in benchmarks/.
SLOW = {"heart_disease", "periodic_signals"}


def assert_log_z(hypotheses, expected, **options):
    result = bf.compare(hypotheses, random_seed=1, **options)
    exact = bf.compare(hypotheses, method="exact")
    for name, log_z in zip(hypotheses, expected, strict=True):
        assert_right(result[name], log_z, cap=0.0005, slack=5e-6)
        assert result[name].log_z == pytest.approx(log_z, abs=0.002)
        assert exact[name].log_z == pytest.approx(log_z, abs=5e-6)
    return result


@pytest.mark.parametrize(
    "build",
    [
        study("normal_mean").hypotheses,
        lambda: families.normal_mean(X, sigma=1, prior=pm.Normal.dist(0, 1)),
    ],
)
def test_normal_mean(build):
    result = assert_log_z(build(), [-9.701508, -9.724565])
    null, effect = result
    assert_right(result.bayes_factor(effect, over=null), np.log(0.977207), cap=0.001)
    assert result.posterior_probs[null] == pytest.approx(0.505764, abs=3e-4)


def test_normal_mean_with_a_cauchy_prior():
    swapped = families.normal_mean(X, sigma=1, prior=pm.Cauchy.dist(0, 0.707))
    result = bf.compare(swapped | {"by hand": study("normal_mean").cauchy_effect()}, random_seed=1)
    for name in ("alternative", "by hand"):
        assert result.bayes_factor(name, over="null").value == pytest.approx(0.847, abs=0.001)


@pytest.mark.parametrize(
    "build",
    [
        CELLS.hypotheses,
        lambda: families.poisson_rates(CELLS.CONTROL, CELLS.TREATED, prior=pm.Gamma.dist(4, 0.02)),
    ],
)
def test_cell_counts(build):
    result = assert_log_z(build(), [-103.211634, -98.119578], prior_probs=[0.75, 0.25])
    one, two = result
    assert_right(result.bayes_factor(two, over=one), np.log(162.724), cap=0.001)
    assert result.prior_odds(two, over=one) == pytest.approx(1 / 3)
    assert_right(result.posterior_odds(two, over=one), np.log(54.2414), cap=0.001)
    assert result.posterior_probs[two] == pytest.approx(0.981898, abs=3e-5)


def test_weighted_coin_as_a_sequence_and_as_a_count():
    sequence = np.log([0.015625, 0.0137174, 0.0095238])
    assert_log_z(study("weighted_coin").hypotheses(), sequence)
    for prior, other, p_fair in (({1 / 3: 0.5, 2 / 3: 0.5}, 1, 0.532505), (UNIFORM, 2, 0.621302)):
        result = assert_log_z(
            families.proportion(4, 6, prior=prior), sequence[[0, other]] + np.log(15)
        )
        assert result.posterior_probs["null"] == pytest.approx(p_fair, abs=5e-4)


@pytest.mark.parametrize(
    "build",
    [study("letter_sequence").hypotheses, lambda: families.markov_order("ABABBAAAAABBBABBBAAAA")],
)
def test_letter_sequence(build):
    result = assert_log_z(build(), np.log([1.546441e-7, 1.002084e-7]))
    assert_right(result.bayes_factor(*result), np.log(1.543225), cap=0.001)


@pytest.mark.parametrize(
    ("name", "log_factor"), [("mendel_peas", np.log(3245.6)), ("drug_and_stroke", 4.68367)]
)
def test_published_bayes_factors(name, log_factor):
    result = bf.compare(study(name).hypotheses(), random_seed=1)
    assert_right(result.bayes_factor(*result), log_factor, cap=0.001, slack=2e-5)


def test_diagnostic_test():
    module = study("diagnostic_test")
    result = bf.compare(module.hypotheses(), prior_probs=module.BASE_RATE)
    assert result.posterior_probs["ill"] == pytest.approx(0.00475 / (0.00475 + 0.0199))
    assert result.decide(module.LOSS).action == "test again"


def test_signal_peak_matches_a_grid():
    module = study("signal_peak")
    levels, decays = np.linspace(3.8, 4.4, 25), np.linspace(1.3, 2.0, 25)
    heights, positions = np.arange(1, 50, 2), np.arange(0.05, 10, 0.1)
    level, decay, height = (axis[..., None] for axis in np.ix_(levels, decays, heights))
    prior = stats.norm.logpdf(level, np.log(50)) + stats.norm.logpdf(decay, 1.5, 0.5)
    prior = (prior + stats.halfnorm.logpdf(height, 0, 20))[..., 0]
    rates = (
        np.exp(level - module.ENERGY / np.exp(decay)) + height * module.peak(at) for at in positions
    )
    terms = [np.log(rate) @ module.COUNTS - rate.sum(axis=-1) + prior for rate in rates]
    exact = (
        logsumexp(terms) + np.log(0.6 / 24 * 0.7 / 24 * 2 / 100) - gammaln(module.COUNTS + 1).sum()
    )
    assert_right(
        bf.evidence(module.hypotheses()["signal"], random_seed=1), exact, cap=0.003, slack=0.001
    )


def test_lindley_paradox():
    module = study("lindley_paradox")
    logs = module.by_sample_size().bayes_factor("effect", over="null")
    assert logs["value"].iloc[0] > 3
    assert logs["value"].iloc[-1] < 1 / 30
    ratio = 1 + logs.index.to_numpy()
    exact = module.Z**2 / 2 * (1 - 1 / ratio) - np.log(ratio) / 2
    assert (np.abs(logs["log"] - exact) < 1e-9).all()


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in (ROOT / "models").glob("*.py")} - SLOW)
)
def test_study_runs(name, capsys):
    runpy.run_path(str(ROOT / "models" / f"{name}.py"), run_name="__main__")
    assert "Bayes factor" in capsys.readouterr().out
