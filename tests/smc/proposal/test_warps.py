"""Each warp's inverse and Jacobian, and what its fit finds."""

import numpy as np
import pytest
from scipy import stats
from toy import assert_mean, lopsided_mixture

from bfcompare.smc.proposal.fit import Proposal
from bfcompare.smc.proposal.warps.bend import Bend, fit_bend
from bfcompare.smc.proposal.warps.comb import Comb
from bfcompare.smc.proposal.warps.lattice import fit_lattice
from bfcompare.smc.proposal.warps.standardise import Standardise
from bfcompare.smc.proposal.warps.straighten import Curve, Straighten
from bfcompare.smc.proposal.warps.stretch import Stretch, fit_stretch
from bfcompare.smc.proposal.warps.turn import Turn
from bfcompare.smc.sample import evenly_weighted


def column(*values):
    return np.array(values, dtype=float)[:, None]


STANDARDISE = Standardise(column(1, -2, 0), column(0.5, 3, 2))
STRETCH = Stretch(
    np.array([0]), column(0.3), column(0, -0.5, 0.8), column(0, 0, 1), column(0, -0.4, -9)
)
KNOTS = np.array([-2.0, -1, 0.5, 3])
CURVES = (
    Curve(1, 0, KNOTS, np.array([0.3, 0.25, -0.2, 0.1])),
    Curve(2, 1, KNOTS, np.array([1, -0.1, 0.4, -0.3])),
)
BEND = Bend(np.array([0, 2]), column(0.4, -0.7), column(0.6, 1.3))
WARPS = {
    "standardise": (STANDARDISE,),
    "stretch": (STRETCH,),
    "bend": (BEND,),
    "turn": (Turn(np.array([0, 2]), np.array([[1.0, 0], [-1, 1]]), column(0.3, 0.1)),),
    "comb": (Comb({1: (KNOTS, np.array([-3, -0.2, 0, 1]))}),),
    "straighten": (Straighten(CURVES),),
    "all": (STRETCH, STANDARDISE, BEND),
}


@pytest.mark.parametrize("name", WARPS)
def test_a_warp_has_its_stated_inverse_and_jacobian(name):
    rng, proposal = np.random.default_rng(0), Proposal(WARPS[name], lopsided_mixture(3))
    x = 2 * rng.standard_normal((3, 50))
    y, log_jacobian = proposal.encode(x, rng)
    back, log_jacobian_back = proposal.decode(y)
    np.testing.assert_allclose(back, x, atol=1e-10)
    np.testing.assert_allclose(log_jacobian_back, log_jacobian, atol=1e-10)
    slopes = [
        (proposal.encode(x + h, rng)[0] - proposal.encode(x - h, rng)[0]) / 2e-6
        for h in 1e-6 * np.eye(3)[..., None]
    ]
    np.testing.assert_allclose(np.linalg.slogdet(np.transpose(slopes))[1], log_jacobian, atol=1e-6)


def lattice_for(values):
    return fit_lattice(evenly_weighted(values[None].astype(float), len(values)), np.array([True]))


@pytest.mark.parametrize("rate", [0.2, 4, 3000])
def test_the_lattice_returns_every_integer_even_one_never_seen(rate):
    rng = np.random.default_rng(0)
    lattice, x = lattice_for(rng.poisson(rate, 1000)), np.arange(-50.0, 5000)[None]
    y, log_jacobian = lattice.forward(x, rng)
    np.testing.assert_array_equal(lattice.backward(y)[0], x)
    cell = lattice.forward(np.repeat([[float(int(rate))]], 4000, axis=1), rng)
    # The mean slope over a cell of width one is the length of its image.
    assert np.exp(cell[1]).mean() == pytest.approx(np.ptp(cell[0]), rel=0.1)
    assert np.isfinite(log_jacobian).all()


@pytest.mark.parametrize("rate", [4, 3000], ids=["a bin a value", "shared bins"])
def test_weights_through_the_lattice_sum_a_mass_function_without_bias(rate):
    rng, draws = np.random.default_rng(0), stats.norm(0.1, 1.3)
    lattice = lattice_for(rng.poisson(rate + 0.3 * rate**0.5, 2000))
    y = draws.rvs((1, 100_000), random_state=rng)
    x, log_jacobian = lattice.backward(y)
    weights = np.exp(stats.poisson.logpmf(x[0], rate) - draws.logpdf(y[0]) - log_jacobian)
    assert_mean(weights, 1, cap=0.005)
    assert_mean(weights * (x[0] <= rate), stats.poisson.cdf(rate, rate), cap=0.005)


def test_a_stretch_opens_a_funnel():
    x = np.random.default_rng(0).standard_normal((4, 4000))
    x[1:3] *= np.exp(0.7 * x[0])
    stretch = fit_stretch(evenly_weighted(x, 4000))
    assert stretch.hubs.tolist() == [0]
    assert stretch.rates[:, 0] == pytest.approx([0, -0.7, -0.7, 0], abs=0.06)


def test_a_bend_removes_skew_from_the_coordinate_that_has_it():
    rng = np.random.default_rng(0)
    x = stats.zscore([rng.standard_normal(4000), np.log(rng.gamma(2, size=4000))], axis=1)
    bend = fit_bend(evenly_weighted(x, 4000), np.zeros(2, dtype=bool), map)
    assert bend.rows.tolist() == [1]
    assert abs(stats.skew(bend.forward(x, rng)[0][1])) < 0.15 < 0.6 < abs(stats.skew(x[1]))


def test_a_gaussian_sample_needs_no_warp():
    x = stats.zscore(np.random.default_rng(0).standard_normal((3, 4000)), axis=1)
    sample, discrete = evenly_weighted(x, 4000), np.zeros(3, dtype=bool)
    assert fit_lattice(sample, discrete) is None
    assert fit_stretch(sample) is None
    assert fit_bend(sample, discrete, map) is None
