"""Each check fails on a case that is made for it, and says so in the result."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from scipy import stats
from support import X, assert_right, model_of, normal_mean, on_grid, status
from toy import Toy, poor_proposal, work_on

import bfcompare as bf
from bfcompare.compiler import lowering
from bfcompare.pipeline.checks import check, problems
from bfcompare.pipeline.effort import Effort
from bfcompare.pipeline.estimate import estimate
from bfcompare.pipeline.plan import plan
from bfcompare.smc import diagnostics, engine
from bfcompare.smc.importance import Sampler, importance_sample


@pytest.fixture(scope="module")
def healthy():
    return estimate(plan(bf.Hypothesis(normal_mean(X)[0])), Effort(), np.random.default_rng(1))


def failures(healthy, **changes):
    run = replace(healthy.posterior.run, **changes)
    checks = check(replace(healthy, posterior=replace(healthy.posterior, run=run)))
    return {c.name for c in checks if c.status == "failed"}


def weighed(toy, count=4096):
    with np.errstate(all="ignore"):
        sampler = Sampler(poor_proposal(toy.dimension, 1))
        return sampler, importance_sample(
            sampler, count, 64, work_on(toy), np.random.default_rng(0)
        )


def test_a_healthy_run_reports_every_check(healthy):
    checks = check(healthy)
    assert not problems(checks)
    assert {c.name: c.status for c in checks} == {
        **dict.fromkeys(
            ["tempering", "walls", "bridge", "mixing", "effective draws", "precision"], "passed"
        ),
        **dict.fromkeys(["translation", "mode search", "Pareto k", "R-hat"], "skipped"),
    }
    assert all((c.figure is None) == (c.status == "skipped") and c.message for c in checks)


def test_a_proposal_that_misses_the_posterior_fails_on_its_weights(healthy):
    _, weighted = weighed(Toy(dimension=4, observed=-4, noise=0.3))
    assert failures(healthy, weighted=weighted) == {"Pareto k", "R-hat", "effective draws"}
    assert replace(healthy.posterior.run, weighted=weighted).mcse == np.inf


def test_the_bridge_sees_particles_where_nothing_was_drawn(healthy):
    toy, rng = Toy(dimension=4, observed=-4, noise=0.3), np.random.default_rng(1)
    sampler, weighted = weighed(toy)
    with np.errstate(all="ignore"):
        bridge = diagnostics.bridge(
            weighted, toy.exact_particles(2000, rng), sampler, work_on(toy), rng
        )
    assert bridge.stray_share > 0.5
    assert failures(healthy, bridge=bridge) == {"bridge"}


def test_particles_that_hardly_moved_fail_only_with_annealing(healthy):
    run = healthy.posterior.run
    stuck = replace(run.tempering, refreshes=np.array([2, 0.01]))
    assert failures(healthy, tempering=stuck) == set()
    assert failures(healthy, tempering=stuck, sampler=replace(run.sampler, moves=4)) == {"mixing"}


def test_a_mode_that_is_found_but_never_covered_fails(monkeypatch):
    monkeypatch.setattr(engine.tuning, "ATTEMPTS", 1)
    monkeypatch.setattr(engine, "_is_outclimbed", lambda *_: False)
    y = np.random.default_rng(0).normal(37, 0.4, 200)
    x = np.random.default_rng(1).normal(size=(200, 12))

    def build():
        mean = pm.Normal("mu") + x @ pm.Normal("b", shape=12)
        pm.StudentT("y", 4, mu=mean, sigma=pm.HalfCauchy("sigma", 5), observed=y)

    with pytest.warns(bf.EvidenceWarning, match="mode was found"):
        found = bf.evidence(model_of(build), random_seed=1, progressbar=False)
    assert (status(found, "mode search"), found.mcse) == ("failed", np.inf)


def test_a_small_budget_is_not_blamed_on_the_units():
    x = np.random.default_rng(0).normal(size=(300, 20))
    model = model_of(
        lambda: pm.Cauchy("y", x @ pm.Normal("b", shape=20), 0.05, observed=x.sum(axis=1) / 2)
    )
    with pytest.warns(bf.EvidenceWarning, match="short of the posterior.*budget=4") as caught:
        found = bf.evidence(model, budget=0.01, random_seed=1, progressbar=False)
    assert "units" not in str(caught[0].message)
    assert (status(found, "tempering"), found.mcse) == ("failed", np.inf)


def test_a_larger_budget_buys_more_work_and_less_error():
    model, exact = normal_mean(X)
    usual, more = (bf.evidence(model, budget=budget, random_seed=1) for budget in (1, 8))
    assert more.diagnostics["evaluations"] > 5 * usual.diagnostics["evaluations"]
    assert_right(more, exact, cap=usual.mcse / 2)


@pytest.mark.parametrize("budget", [0, -1, np.inf, np.nan, "4", None])
def test_a_budget_must_be_a_positive_number(budget):
    with pytest.raises(bf.ModelError, match="budget must be a positive multiple"):
        bf.evidence(normal_mean(X)[0], budget=budget)


class TestTranslation:
    @staticmethod
    def through(function, sd=0.3):
        return model_of(lambda: pm.Normal("y", function(pm.Normal("t")), sd, observed=[1.0, 0.8]))

    def test_an_unusual_operation_is_checked_unasked(self, monkeypatch):
        model = self.through(pt.arcsinh)
        found = bf.evidence(model, random_seed=1)
        exact = on_grid(
            lambda t: (
                stats.norm.logpdf(t) + stats.norm.logpdf([[1], [0.8]], np.arcsinh(t), 0.3).sum(0)
            ),
            -8,
            8,
        )
        assert_right(found, exact, cap=0.001)
        assert status(found, "translation") == "passed"
        monkeypatch.setitem(lowering._SCALARS, ps.ArcSinh, "arctan")
        with pytest.warns(bf.EvidenceWarning, match='density of "y" differs from PyMC'):
            assert status(bf.evidence(model, random_seed=1), "translation") == "failed"

    def test_validate_does_not_pass_a_translation_that_its_quadrature_shares(self, monkeypatch):
        monkeypatch.setitem(lowering._SCALARS, ps.Tanh, "sin")
        with pytest.warns(bf.EvidenceWarning, match="differs from PyMC"):
            result = bf.validate(self.through(pt.tanh), random_seed=1)
        assert result.table["verdict"].tolist() == ["disagrees"]

    def test_a_fault_that_shows_only_in_the_tails_is_found(self, monkeypatch):
        monkeypatch.setitem(lowering._SCALARS, ps.Maximum, "add")
        model = self.through(lambda t: t + pt.switch(abs(t - 0.9) > 0.8, pt.maximum(t, 1), 0))
        with pytest.warns(bf.EvidenceWarning, match="differs from PyMC"):
            bf.evidence(model, random_seed=1)

    def test_single_precision_is_no_fault(self):
        with pytensor.config.change_flags(floatX="float32"):
            model = model_of(
                lambda: pm.Poisson("y", pt.exp(pm.Normal("b", 0, 10)), observed=[5000, 5030])
            )
            assert bf.validate(model, random_seed=1).passed

    def test_narrow_integers_that_wrap_around_are_found(self):
        model = self.through(lambda t: t + ((t > 0).astype("int8") * 100 + 100) / 100)
        with pytest.warns(bf.EvidenceWarning, match="differs from PyMC"):
            bf.evidence(model, random_seed=1)

    def test_a_wrong_prior_is_found(self, monkeypatch):
        monkeypatch.setitem(lowering._SCALARS, ps.ArcSinh, "arctan")
        model = self.through(lambda t: pm.Normal("u", pt.arcsinh(3 * t), pm.HalfNormal("s")))
        with pytest.warns(bf.EvidenceWarning, match='density of "u" differs'):
            bf.evidence(model, random_seed=1)
