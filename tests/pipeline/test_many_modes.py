"""Angles, needles, lattices and nested peaks, against grids and closed forms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats
from support import assert_right, model_of, on_grid

import bfcompare as bf
from bfcompare.model.density import Density


def evidence(build):
    return bf.evidence(model_of(build), target_mcse=0.01, random_seed=1, progressbar=False)


def test_angles_are_found_in_any_units():
    def build():
        degrees, turns, plain = pm.Uniform("a", -180, 180), pm.Uniform("b"), pm.Uniform("c", 0, 3)
        mean = pt.sin(np.pi * degrees / 180 + 2 * np.pi * turns + plain + np.arange(3))
        pm.Normal("y", mean * pm.Normal("size"), observed=[0.1, 0.5, 2])

    with np.errstate(all="ignore"):
        assert Density(bf.Hypothesis(model_of(build)).read()[0]).angles.tolist() == [
            True,
            True,
            False,
            False,
        ]


def test_a_band_that_wraps_around_two_angles():
    def build():
        a, b = pm.Uniform("a", 0, 2 * np.pi), pm.Uniform("b", 0, 2 * np.pi)
        pm.Potential("y", 2000 * pt.cos(a + b) + pt.cos(a))

    assert_right(evidence(build), np.log(special.i0e([2000, 1])).sum() + 2001, cap=0.003)


def test_a_needle_in_a_period():
    rng = np.random.default_rng(0)
    times = rng.uniform(0, 3000, 30)
    y = np.sin(2.2 * times) + 0.3 * rng.normal(size=30)

    def build():
        pm.Normal("y", pt.sin(pm.Uniform("rate", 0, 10) * times), 0.3, observed=y)

    exact = on_grid(
        lambda rate: stats.norm.logpdf(y, np.sin(np.outer(rate, times)), 0.3).sum(1),
        2.199,
        2.201,
        2000,
    )
    assert_right(evidence(build), exact - np.log(10), cap=0.01)


def test_a_narrow_peak_on_a_broad_one():
    def build():
        x = pm.Uniform("x", -1, 1, shape=8)
        broad, narrow = (pm.logp(pm.Normal.dist(0, sd), x).sum() for sd in (0.15, 0.005))
        pm.Potential("y", pt.logaddexp(broad, np.log(3) + narrow))

    assert_right(evidence(build), np.log(4 / 2**8), cap=0.01)


def test_a_lattice_of_modes():
    def build():
        x = pm.Uniform("x", 0, 8 * np.pi, shape=2)
        pm.Potential("y", 300 * pt.sin(x[0]) + 200 * pt.sin(x[1] + 1))

    assert_right(evidence(build), np.log(special.i0e([300, 200])).sum() + 500, cap=0.01)


def test_a_curved_ridge_is_straightened():
    def build():
        x = pm.Normal("x", 0, [1, 10])
        pm.Potential("y", pm.logp(pm.Normal.dist(x[0] ** 2, 0.02), x[1]))

    found = evidence(build)
    exact = on_grid(
        lambda x: stats.norm.logpdf(x) + stats.norm.logpdf(x**2, 0, np.hypot(10, 0.02)), -8, 8
    )
    assert_right(found, exact, cap=0.005)
    assert found.diagnostics["evaluations"] < 1e6
