"""Comparisons, decisions, validation and restriction."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from support import X, assert_right, log_quad, normal_log_b10, normal_mean, normal_pair

import bfcompare as bf


def exactly(prior_probs=None, **log_z):
    model, _ = normal_mean(X)
    hypotheses = {name: bf.Hypothesis(model, exact_log_z=value) for name, value in log_z.items()}
    return bf.compare(hypotheses, method="exact", prior_probs=prior_probs)


def test_enormous_bayes_factors_print_and_rank():
    result = exactly(worst=-2000.0, best=475 * math.log(10) + 1e-9, middle=0.0)
    factor = result.bayes_factor("best", over="middle")
    assert '"best" over "middle": 1e+475' in repr(factor)
    assert pickle.loads(pickle.dumps(factor)).log == factor.log
    rows = [line.split()[0] for line in repr(result).splitlines()[4:7]]
    assert rows == ["best", "middle", "worst"]
    assert result.summary()["log_posterior_prob"]["middle"] == pytest.approx(-factor.log)


def test_probability_errors_match_their_spread_over_seeds():
    hypotheses = normal_pair() | {"wide": normal_mean(X, 3.0)[0]}
    tables = [bf.compare(hypotheses, target_mcse=0.01, random_seed=s).summary() for s in range(30)]
    both = pd.concat(tables).groupby("hypothesis")
    ratio = both["posterior_prob"].std() / both["posterior_prob_mcse"].mean()
    assert ratio.between(0.65, 1.45).all()


def test_words_only_on_request():
    result = exactly(a=0.0, b=math.log(25))
    assert "strong" not in repr(result) + repr(result.bayes_factor("a", over="b"))
    assert (
        'heuristic, the evidence for "b" over "a" is strong'
        in result.bayes_factor("a", over="b").interpret()
    )
    assert (
        exactly(a=0.0, b=math.log(15))
        .bayes_factor("b", over="a")
        .interpret("kass-raftery")
        .endswith("positive.")
    )


@pytest.mark.parametrize(
    ("prior_probs", "message"),
    [
        ([0.7, 0.7], "sum to one"),
        ([-0.5, 1.5], "negative"),
        ({"a": 1.0}, "a number for each"),
        ({"a": 0.5, "c": 0.5}, 'no hypothesis "c". The hypotheses are "a", "b"'),
    ],
)
def test_bad_prior_probabilities(prior_probs, message):
    with pytest.raises(bf.ModelError, match=message):
        exactly(prior_probs, a=0.0, b=0.0)


def test_prior_needed():
    assert exactly(a=0.0, b=math.log(4)).prior_needed("b", 0.8) == pytest.approx(0.5)


def test_differing_priors_are_pointed_out():
    result = bf.compare(
        {"narrow": normal_mean(X)[0], "wide": normal_mean(X, 3.0)[0]}, random_seed=1
    )
    assert 'Normal(mu=0, sigma=3) in "wide"' in result.differing_priors[0]
    assert "different priors" in repr(result)
    assert not exactly(a=0.0, b=1.0).differing_priors


class TestDecide:
    def test_expected_loss_of_any_actions(self):
        loss = {"act": {"a": 10, "b": 0}, "wait": {"a": 1, "b": 2}}
        for table in (loss, pd.DataFrame(loss).T):
            decision = exactly(a=0.0, b=math.log(3)).decide(table)
            assert decision.action == "wait"
            assert decision.expected_loss.to_dict() == pytest.approx({"act": 2.5, "wait": 1.75})

    def test_tie(self):
        assert exactly(a=1.0, b=1.0).decide().tied == ("b",)

    def test_probabilities_that_underflow_still_decide(self):
        loss = {"x": {"a": 0, "b": 1, "c": 0}, "y": {"a": 0, "b": 0, "c": 1}}
        decision = exactly(a=0.0, b=-1000.0, c=-1010.0).decide(loss)
        assert (decision.action, decision.tied) == ("y", ())

    def test_choice_within_monte_carlo_error(self):
        twins = {"a": normal_mean(X)[0], "b": normal_mean(X)[0]}
        assert "could flip" in repr(bf.compare(twins, random_seed=1).decide())
        assert not bf.compare(normal_pair(), random_seed=1).decide().could_flip_to

    def test_incomplete_loss(self):
        with pytest.raises(bf.ModelError, match='"act" under hypothesis "b" is missing'):
            exactly(a=0.0, b=0.0).decide({"act": {"a": 1}})


class TestValidate:
    def test_catches_a_closed_form_that_is_off(self):
        model, exact = normal_mean(X)
        hypotheses = {str(off): bf.Hypothesis(model, exact_log_z=exact + off) for off in (0, 0.05)}
        checked = bf.validate(hypotheses, random_seed=1)
        assert checked.table["verdict"].tolist() == ["agrees", "disagrees"]
        assert not checked.passed
        with pytest.warns(bf.EvidenceWarning, match='"0.05".*exact value'):
            assert "disagrees" in repr(bf.compare(hypotheses, random_seed=1))

    def test_too_noisy_to_tell(self):
        from bfcompare.results.agreement import agreement

        assert agreement(bf.Evidence(0.01, mcse=0.03), 0.0).verdict == "too noisy to tell"

    def test_quadrature_in_two_dimensions(self):
        with pm.Model() as model:
            pm.Normal("x", pm.Normal("mu", 0, 1000), pm.HalfCauchy("s", 1), observed=X)

        def log_f(s):
            best = stats.norm.logpdf(X, X.mean(), s).sum() + np.log(2 * np.pi * s**2 / 8) / 2
            return (
                best
                + stats.norm.logpdf(X.mean(), 0, np.hypot(1000, s / 8**0.5))
                + stats.halfcauchy.logpdf(s)
            )

        row = bf.validate(model, random_seed=1).table.iloc[0]
        assert (row["source"], row["verdict"]) == ("quadrature", "agrees")
        assert row["exact_log_z"] == pytest.approx(log_quad(log_f, 0, 60), abs=1e-5)

    def test_quadrature_with_a_discrete_parameter_and_a_restriction(self):
        with pm.Model() as model:
            pm.Normal("x", pm.Bernoulli("z", 0.5) * pm.Normal("mu"), 1, observed=X)
        row = bf.validate(bf.restrict(model, lambda v: v["mu"] > 0.3), random_seed=1).table.iloc[0]
        slab = log_quad(lambda m: stats.norm.logpdf([m, *X - m]).sum(), 0.3, 8) - stats.norm.logsf(
            0.3
        )
        assert row["exact_log_z"] == pytest.approx(
            np.logaddexp(slab, stats.norm.logpdf(X).sum()) - math.log(2)
        )
        assert row["verdict"] == "agrees"

    def test_what_cannot_be_checked_does_not_pass(self):
        with pm.Model() as model:
            pm.Normal("x", pm.Laplace("mu", 0, 1, shape=3), 1, observed=X[:3])
        assert not bf.validate(model, random_seed=1).passed


class TestRestrict:
    @pytest.mark.parametrize(
        ("low", "high"), [(0, np.inf), (-5, 5), (4.7534, np.inf), (0.5, 0.5 + 2.8e-6)]
    )
    def test_intervals_and_their_complements(self, low, high):
        model, whole = normal_mean(X)
        prior, posterior = stats.norm(), stats.norm(X.sum() / 9, 1 / 3)
        inside = [d.sf(low) - d.sf(high) for d in (posterior, prior)]
        outside = [d.cdf(low) + d.sf(high) for d in (posterior, prior)]

        def within(v):
            return (v["mu"] > low) & (v["mu"] < high)

        for condition, (top, bottom) in ((within, inside), (lambda v: ~within(v), outside)):
            found = bf.evidence(bf.restrict(model, condition), random_seed=1, progressbar=False)
            assert_right(found, whole + math.log(top / bottom), cap=0.005)

    def test_each_ordering_of_three_groups_has_a_sixth_of_the_prior(self):
        with pm.Model() as model:
            pm.Normal("x", pm.Normal("mu", shape=3), 1, observed=[0.0, 0.5, 1.5])
        orderings = {
            str(order): bf.restrict(
                model,
                lambda v, o=order: (
                    (v["mu"][o[0]] < v["mu"][o[1]]) & (v["mu"][o[1]] < v["mu"][o[2]])
                ),
            )
            for order in itertools.permutations(range(3))
        }
        result = bf.compare(orderings | {"any": model}, random_seed=1)
        for name in orderings:
            figures = result[name].diagnostics
            assert (
                abs(figures["log_prior_mass"] + math.log(6))
                < 4 * figures["log_prior_mass_mcse"]
                < 0.02
            )
        assert result.posterior_probs["any"] == pytest.approx(1 / 7, abs=5e-4)

    def test_ordering_of_ten(self):
        with pm.Model() as model:
            pm.Normal("x", pm.Normal("mu", shape=10), 1, observed=np.zeros(10))
        rising = bf.restrict(model, lambda v: v["mu"][1:] > v["mu"][:-1])
        assert_right(
            bf.evidence(rising, random_seed=1, progressbar=False),
            -5 * math.log(4 * math.pi),
            cap=0.01,
        )

    @pytest.mark.parametrize(
        ("condition", "message"),
        [
            (lambda v: 0 < v["mu"] < 1, r"\(a < b\) & \(b < c\)"),
            (lambda v: v["nu"] > 0, 'the variables are "mu"'),
            (lambda v: v["mu"] == 0, "must be a comparison"),
            (lambda v: (v["mu"] > 1) & (v["mu"] < 0), "no mass"),
        ],
    )
    def test_bad_conditions(self, condition, message):
        with pytest.raises(bf.ModelError, match=message):
            bf.evidence(bf.restrict(normal_mean(X)[0], condition), random_seed=1, progressbar=False)


@pytest.mark.parametrize("shift", [0, 4])
def test_savage_dickey_even_far_out_in_a_tail(shift):
    ratio = bf.savage_dickey(normal_mean(X + shift)[0], "mu", 0, random_seed=1)
    assert_right(ratio, normal_log_b10(X + shift), cap=0.001)


def test_savage_dickey_for_tooth_growth():
    alternative = bf.families.t_test_from_stats(1.91526826869527, 30, 30)["alternative"]
    assert bf.savage_dickey(alternative, "delta", random_seed=1).value == pytest.approx(
        1.199, abs=0.002
    )
